//! Calling a method of a model that is in a worker.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cancel, Error, Result};

/// A method of `Model`. Its arguments go as a tuple.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Method {
    Tokenize,
    TokenizeMarkup,
    Detokenize,
    /// The bytes of every token.
    Pieces,
    CountTokens,
    ApplyTemplate,
    Embed,
    EmbedTokens,
    RerankPairs,
}

pub(crate) trait Proxy: Send + Sync {
    /// Blocks until it has the result, as JSON.
    fn forward(&self, method: Method, arguments: Value, cancel: &Cancel) -> Result<String>;

    /// Ends the worker, also under a call that is running.
    fn shut_down(&self);

    /// From now on, dropping it does not block.
    fn mark_async(&self);
}

impl dyn Proxy {
    pub(crate) fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        arguments: impl Serialize,
        cancel: &Cancel,
    ) -> Result<T> {
        let arguments = serde_json::to_value(arguments).map_err(Error::garbled)?;
        serde_json::from_str(&self.forward(method, arguments, cancel)?).map_err(Error::garbled)
    }
}
