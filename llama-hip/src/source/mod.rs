//! Turns the name of a model into the path of a GGUF file.

mod choice;
mod fetching;
mod folder;
#[cfg(feature = "hub")]
mod hub;
mod hub_name;
mod importer;
#[cfg(all(feature = "hub", feature = "import"))]
mod installed;
mod name;
mod ollama;
mod projector;
mod settings;
mod word;

pub use self::fetching::{Found, Source, ToSource};
#[cfg(all(feature = "hub", feature = "import"))]
pub use self::installed::{Installed, Origin, Removal, installed};
