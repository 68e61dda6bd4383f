//! Flags that several commands share, and how they become the library's options.

mod model;
mod name;
mod sampling;
pub mod setting;
mod template;

pub use self::model::{BackendName, DeviceName, LoadFlags, ModelFlags, load, size};
pub use self::name::{ModelName, fetch, lookup, title};
pub use self::sampling::SamplingFlags;
pub use self::template::TemplateFlags;
