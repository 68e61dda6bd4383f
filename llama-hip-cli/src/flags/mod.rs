//! Flags that several commands share.

mod builder;
mod model;
mod name;
mod sampling;
mod template;

pub use self::builder::Builder;
pub use self::model::{BackendName, DeviceName, LoadFlags, ModelFlags, size};
pub use self::name::{ModelName, fetch, title};
pub use self::sampling::{SamplingFlags, one_or_more};
pub use self::template::{TemplateFlags, switch};
pub use crate::problem::WrongCall;
