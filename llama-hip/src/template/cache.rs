//! A model's compiled templates.

use std::sync::{Arc, Mutex};

use llama_hip_schema::json::check_size;
use llama_hip_schema::on_deep_stack;

use super::amend;
use super::compiled::{CompiledTemplate, MessagePattern};
use crate::lock::lock;
use crate::native::{self, Budget, Template};
use crate::weights::Weights;
use crate::{Error, Result};

const MAX_TEMPLATE: usize = 1 << 20;

/// The template last used, by its source. Compiling one probes it with dozens of renderings.
#[derive(Default)]
struct LastTemplate(Mutex<Option<(String, Arc<CompiledTemplate>)>>);

impl LastTemplate {
    fn get_or(
        &self,
        source: &str,
        compile: impl FnOnce() -> Result<Arc<CompiledTemplate>>,
    ) -> Result<Arc<CompiledTemplate>> {
        let mut last = lock(&self.0);
        if let Some((_, template)) = last.as_ref().filter(|(cached, _)| cached == source) {
            return Ok(Arc::clone(template));
        }
        check_size("the chat template", source.len(), MAX_TEMPLATE)?;
        let template = compile()?;
        *last = Some((source.to_owned(), Arc::clone(&template)));
        Ok(template)
    }
}

pub(crate) struct Templates {
    model: Arc<native::Model>,
    own: Option<String>,
    /// Some models have another for chats with tools.
    own_for_tools: Option<String>,
    last: LastTemplate,
    last_for_tools: LastTemplate,
}

impl Templates {
    pub(crate) fn new(weights: &Weights) -> Self {
        let for_tools = weights.info.get("tokenizer.chat_template.tool_use");
        Self {
            model: Arc::clone(&weights.native),
            own: weights.info.chat_template().map(str::to_owned),
            own_for_tools: for_tools.map(|text| text.to_string()),
            last: LastTemplate::default(),
            last_for_tools: LastTemplate::default(),
        }
    }

    /// No `source` means the model's own.
    pub(crate) fn get(&self, source: Option<&str>) -> Result<Arc<CompiledTemplate>> {
        let source = self.or_own(source)?;
        self.last.get_or(source, || self.compile(source))
    }

    /// The same for a chat that offers tools.
    pub(crate) fn get_for_tools(&self, source: Option<&str>) -> Result<Arc<CompiledTemplate>> {
        let source = self.or_own(source.or(self.own_for_tools.as_deref()))?;
        self.last_for_tools.get_or(source, || {
            let compiled = self.get(Some(source))?;
            if compiled
                .template
                .supports_tools()
                .map_err(Error::template)?
            {
                Ok(compiled)
            } else if compiled.shows(MessagePattern::ToolList) {
                self.compile(&amend::with_calls(source))
            } else {
                Err(Error::Unsupported {
                    action: "call tools: its chat template has no place for them",
                    fix: "use a model trained for tools, or give a template that has",
                })
            }
        })
    }

    fn or_own<'a>(&'a self, source: Option<&'a str>) -> Result<&'a str> {
        let text = source.or(self.own.as_deref());
        let text = text.filter(|text| !text.trim().is_empty());
        text.ok_or_else(|| Error::Template {
            reason: "there is none".into(),
        })
    }

    fn compile(&self, source: &str) -> Result<Arc<CompiledTemplate>> {
        let source = amend::for_llama_cpp(source);
        let budget = Budget::to_prepare(None);
        let compile = || {
            let template = Template::new(&self.model, &source).map_err(Error::template)?;
            // llama.cpp tries the template out, and hides a failure of that.
            (!budget.is_spent())
                .then_some(template)
                .ok_or(Error::Cancelled)
        };
        let template = on_deep_stack(|| budget.spend("the chat template", compile))?;
        Ok(Arc::new(CompiledTemplate::new(template)))
    }
}
