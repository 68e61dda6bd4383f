//! Turns the name of a model into the path of a GGUF file.

pub mod bundled;
mod choice;
mod companion;
mod draft_head;
mod folder;
#[cfg(feature = "hub")]
mod hub;
mod hub_name;
mod importer;
#[cfg(all(feature = "hub", feature = "import"))]
mod installed;
mod name;
mod ollama;
mod resolver;
mod settings;
mod word;

pub use self::draft_head::{draft_head_of, is_draft_head};
#[cfg(all(feature = "hub", feature = "import"))]
pub use self::hub::Variant;
#[cfg(all(feature = "hub", feature = "import"))]
pub use self::installed::{Installed, Origin, Removal, installed};
pub use self::resolver::{Found, Resolver};
pub use self::settings::{Settings, Token};
