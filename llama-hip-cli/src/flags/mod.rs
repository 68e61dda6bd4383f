//! Flags that several commands share.

mod builder;
mod model;
mod sampling;
mod template;
mod wrong_call;

pub use self::builder::Builder;
pub use self::model::{ModelFlags, ModelName};
pub use self::sampling::{SamplingFlags, one_or_more};
pub use self::template::{TemplateFlags, switch};
pub use self::wrong_call::WrongCall;
