//! A model's compiled template.

use std::sync::{Arc, Mutex, PoisonError};

use super::compiled::Compiled;
use crate::model::Weights;
use crate::native::{self, Budget, Template};
use crate::stack::on_deep_stack;
use crate::{Error, Result};

const MAX_TEMPLATE: usize = 1 << 20;

pub(crate) struct Templates {
    model: Arc<native::Model>,
    own: Option<String>,
    /// The one last used, by its source. Compiling one probes it with dozens of renderings.
    last: Mutex<Option<(Option<String>, Arc<Compiled>)>>,
}

impl Templates {
    pub(crate) fn new(weights: &Weights) -> Self {
        Self {
            model: Arc::clone(&weights.native),
            own: weights.info.chat_template().map(str::to_owned),
            last: Mutex::default(),
        }
    }

    /// No `source` means the model's own.
    pub(crate) fn get(&self, source: &Option<String>) -> Result<Arc<Compiled>> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, template)) = last.as_ref().filter(|(cached, _)| cached == source) {
            return Ok(Arc::clone(template));
        }
        // llama.cpp would fall back to ChatML without a word.
        let text = source.as_deref().or(self.own.as_deref());
        let text = text.filter(|text| !text.trim().is_empty());
        let text = text.ok_or_else(|| Error::Template {
            reason: "there is none".into(),
        })?;
        Error::check_size("the chat template", text.len(), MAX_TEMPLATE)?;
        let budget = Budget::to_prepare(None);
        let compile = || {
            let template = Template::new(&self.model, source.as_deref().unwrap_or(""))
                .map_err(Error::template)?;
            // llama.cpp tries the template out, and hides a failure of that.
            (!budget.is_spent())
                .then_some(template)
                .ok_or(Error::Cancelled)
        };
        let template = on_deep_stack(|| budget.spend("the chat template", compile))?;
        let template = Arc::new(Compiled::new(template));
        *last = Some((source.clone(), Arc::clone(&template)));
        Ok(template)
    }
}
