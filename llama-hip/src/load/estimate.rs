//! The plan for a model that has not been downloaded.

use llama_hip_models::Variant;

use super::loader;
use crate::device::Host;
use crate::native::{Native, finish_teardown};
use crate::{Error, ModelOptions, Placement, Result, Source};

impl ModelOptions {
    /// Where [`load`](Self::load) would put this variant now, and with what context. Only its header is
    /// read from the hub. [`Error::OutOfMemory`] means that it would not fit.
    ///
    /// ```no_run
    /// use llama_hip::{ModelOptions, Source};
    ///
    /// for variant in Source::parse("hf:Qwen/Qwen3-8B-GGUF")?.variants()? {
    ///     let plan = ModelOptions::new().estimate(&variant)?;
    ///     println!("{}: {plan}, {} tokens", variant.label(), plan.context_size());
    /// }
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn estimate(&self, variant: &Variant) -> Result<Placement> {
        let outline = variant.outline(&mut |progress| self.report(progress));
        let outline = outline.map_err(|error| match self.cancel.is_cancelled() {
            true => Error::Cancelled,
            false => error.into(),
        })?;
        finish_teardown();
        loader::placement(Source::parse(&outline.path)?, self)
    }

    /// The most RAM that a plan counts on, for the command's first suggestions.
    #[doc(hidden)]
    pub fn host_memory() -> Result<u64> {
        Ok(Host::current(Native::get()?)?.size())
    }
}
