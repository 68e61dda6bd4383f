//! The vectors of single tokens.

use super::{Context, Failure};

impl Context {
    /// Waits for the last batch, and gives the vector of its token at `index`. The context must not pool.
    pub(crate) fn token_embedding(&mut self, index: usize) -> Result<&[f32], Failure> {
        let (native, context) = (self.native(), self.raw());
        let index = (index.try_into().ok())
            .filter(|_| self.pooling().is_none())
            .ok_or_else(|| Failure::new("the token has no vector of its own"))?;
        // SAFETY: the context is live, and the shim fails on an index that has no output.
        let vector =
            native.pointer(|shim| unsafe { shim.lh_token_embedding(context, index).cast_mut() })?;
        let llama = native.llama();
        // SAFETY: the context is live, and holds its model.
        let width = unsafe { llama.llama_model_n_embd_out(llama.llama_get_model(context)) };
        // SAFETY: a token's vector has this width, and lives until the next `decode`.
        Ok(unsafe { std::slice::from_raw_parts(vector.as_ptr(), width.try_into().unwrap_or(0)) })
    }
}
