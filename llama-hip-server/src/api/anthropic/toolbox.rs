//! From Anthropic's forms of a tool to functions.

use llama_hip::Message;
use serde::Deserialize;
use serde_json::Value;

use crate::api::content::json::{elements, parse, text};
use crate::api::tools::Definition;
use crate::api::tools::{Availability, Catalog, builtin};
use crate::error::ApiError;

#[derive(Deserialize)]
#[serde(expecting = "a tool")]
struct Tool {
    r#type: Option<String>,
    #[serde(default)]
    name: String,
    description: Option<String>,
    input_schema: Option<Value>,
    input_examples: Option<Vec<Value>>,
    defer_loading: Option<bool>,
}

#[derive(Default)]
pub struct Toolbox {
    catalog: Catalog,
    /// The client leaves the search for deferred tools to Anthropic.
    has_hosted_search: bool,
}

impl Toolbox {
    pub fn read(tools: &Value) -> Result<Self, ApiError> {
        let mut toolbox = Self::default();
        for (tool, param) in elements(tools, "tools") {
            toolbox.define(parse(tool, &param)?, false, &param)?;
        }
        Ok(toolbox)
    }

    fn define(&mut self, tool: Tool, is_added: bool, param: &str) -> Result<(), ApiError> {
        let mut definition = match tool.r#type.as_deref() {
            Some(kind) if kind != "custom" && tool.input_schema.is_none() => {
                let Some(definition) = builtin::anthropic(kind, &tool.name) else {
                    self.has_hosted_search |= kind.starts_with("tool_search");
                    self.catalog.omit(kind);
                    return Ok(());
                };
                definition
            }
            _ => Definition {
                name: tool.name,
                description: tool.description,
                parameters: tool.input_schema,
            },
        };
        for example in tool.input_examples.into_iter().flatten() {
            *definition.description.get_or_insert_default() += &format!("\nExample: {example}");
        }
        let availability = Availability::deferred_if(tool.defer_loading.filter(|_| !is_added));
        (self.catalog).define(definition, availability, is_added, param)
    }

    /// Follows a `tool_addition` or `tool_removal` block.
    pub fn change(&mut self, block: &Value, param: &str) -> Result<(), ApiError> {
        let tool = &block["tool"];
        if let Some(definition) = tool.get("definition") {
            let param = format!("{param}.tool.definition");
            return self.define(parse(definition, &param)?, true, &param);
        }
        let availability = match text(block, "type") {
            "tool_removal" => Availability::Withdrawn,
            _ => Availability::Offered,
        };
        // Other references are to the tools of MCP servers that Anthropic connects to.
        if tool["type"] == "tool_reference" {
            self.catalog.set(text(tool, "name"), availability);
        }
        Ok(())
    }

    pub fn load(&mut self, name: &str) {
        self.catalog.load(name);
    }

    pub fn is_empty(&self) -> bool {
        self.catalog.is_empty()
    }

    /// Also gives the types of the tools that cannot be offered.
    pub fn offer(self, messages: &mut Vec<Message>) -> (Vec<Definition>, Vec<String>) {
        // A client's own search is one of its plain tools.
        let can_search = !self.has_hosted_search && self.catalog.offers_any();
        self.catalog.offer(messages, can_search)
    }
}
