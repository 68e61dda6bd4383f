//! A model knows only functions. This gives each of a response's tools a function, and finds the tool again in a call.

use std::collections::HashMap;

use llama_hip::Message;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::custom;
use crate::api::content::json::{elements, parse, text};
use crate::api::tools::Definition;
use crate::api::tools::{Availability, Catalog, builtin};
use crate::error::ApiError;

/// Where a tool with no namespace is.
const DEFAULT_NAMESPACE: &str = "functions";
/// Leaves room for a digest within the library's limit.
const MAX_NAME: usize = 112;
/// Each of its tools repeats it.
const MAX_NAMESPACE: usize = 256;
/// A few bytes can refer to a whole namespace, or to all tools.
const MAX_REFERENCES: usize = 1 << 18;

/// The type of item that calls a tool.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Function,
    Custom,
    Search,
    Shell,
    LocalShell,
    Patch,
}

/// A tool as its client knows it.
pub struct Target {
    pub namespace: Option<String>,
    pub name: String,
    pub style: Style,
}

/// By the function's name.
pub type Targets = HashMap<String, Target>;

#[derive(Deserialize)]
#[serde(expecting = "a tool with a type")]
struct Tool<'a> {
    r#type: &'a str,
    defer_loading: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Request,
    History,
    /// A search has found it, so it is no longer deferred.
    Search,
}

#[derive(Default)]
pub struct Toolbox {
    catalog: Catalog,
    targets: Targets,
    /// The functions of each namespace.
    members: HashMap<String, Vec<String>>,
    /// How many tools the references so far have stood for.
    references: usize,
}

impl Toolbox {
    pub fn define_all(
        &mut self,
        tools: &Value,
        origin: Origin,
        param: &str,
    ) -> Result<(), ApiError> {
        for (tool, param) in elements(tools, param) {
            if tool["type"] != "namespace" {
                self.define(tool, None, "", origin, &param)?;
                continue;
            }
            let namespace = parse::<Definition>(tool, &param)?;
            if namespace.name.len() > MAX_NAMESPACE {
                let cause = format!("its name is longer than {MAX_NAMESPACE} bytes");
                return Err(ApiError::invalid(param, cause, "shorten it"));
            }
            let about = namespace.description.filter(|about| !about.is_empty());
            // Once is enough, as an MCP server's instructions can be long.
            let mut about = about.map(|about| format!("\n\nAbout {}: {about}", namespace.name));
            for (tool, param) in elements(&tool["tools"], &format!("{param}.tools")) {
                let about = about.take().unwrap_or_default();
                self.define(tool, Some(&namespace.name), &about, origin, &param)?;
            }
        }
        Ok(())
    }

    fn define(
        &mut self,
        tool: &Value,
        namespace: Option<&str>,
        about: &str,
        origin: Origin,
        param: &str,
    ) -> Result<(), ApiError> {
        let Tool {
            r#type: kind,
            defer_loading,
        } = parse(tool, param)?;
        let runs_here = ["", "local"].contains(&text(&tool["environment"], "type"));
        let (style, mut definition) = match kind {
            "function" => (Style::Function, parse(tool, param)?),
            "custom" => (Style::Custom, custom_definition(tool, param)?),
            "tool_search" if tool["execution"] == "client" => {
                (Style::Search, search_definition(tool))
            }
            "shell" if runs_here => (Style::Shell, builtin::shell()),
            "local_shell" => (Style::LocalShell, builtin::local_shell()),
            "apply_patch" => (Style::Patch, builtin::apply_patch()),
            _ => {
                self.catalog.omit(kind);
                return Ok(());
            }
        };
        *definition.description.get_or_insert_default() += about;
        let function = self.function(namespace, &definition.name);
        let target = Target {
            namespace: namespace.map(String::from),
            name: std::mem::replace(&mut definition.name, function.clone()),
            style,
        };
        let availability =
            Availability::deferred_if(defer_loading.filter(|_| origin != Origin::Search));
        (self.catalog).define(definition, availability, origin != Origin::Request, param)?;
        if self.targets.insert(function.clone(), target).is_none() {
            let namespace = namespace.unwrap_or(DEFAULT_NAMESPACE).into();
            self.members.entry(namespace).or_default().push(function);
        }
        Ok(())
    }

    /// The name that the model knows a tool by. It is joined as Codex does in its own instructions.
    pub fn function(&self, namespace: Option<&str>, name: &str) -> String {
        let namespace = explicit(namespace);
        let joined = match namespace {
            Some(namespace) => format!("{}__{name}", namespace.trim_end_matches('_')),
            None => name.into(),
        };
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
        let is_usable =
            namespace.is_none() || (joined.len() <= MAX_NAME && joined.chars().all(is_plain));
        let is_another =
            |it: &Target| (explicit(it.namespace.as_deref()), &*it.name) != (namespace, name);
        if is_usable && !self.targets.get(&joined).is_some_and(is_another) {
            return joined;
        }
        let start = String::from_iter(joined.chars().filter(|&it| is_plain(it)).take(MAX_NAME));
        let digest = Sha256::digest(format!("{namespace:?}{name}"));
        let digits = digest[..4].iter().map(|byte| format!("{byte:02x}"));
        format!("{start}_{}", String::from_iter(digits))
    }

    /// The function of an item that calls a tool, which must have been found if it was deferred.
    pub fn called(&mut self, namespace: Option<&str>, name: &str) -> String {
        let function = self.function(namespace, name);
        self.catalog.load(&function);
        function
    }

    /// The functions that a reference to a tool or a namespace stands for.
    fn referenced(&mut self, reference: &Value, param: &str) -> Result<Vec<String>, ApiError> {
        let name = text(reference, "name");
        let functions = match text(reference, "type") {
            "namespace" => self.members.get(name).cloned().unwrap_or_default(),
            "function" | "custom" | "" => {
                vec![self.function(reference["namespace"].as_str(), name)]
            }
            kind => vec![kind.into()],
        };
        self.count_references(functions.len(), param)?;
        Ok(functions)
    }

    fn count_references(&mut self, count: usize, param: &str) -> Result<(), ApiError> {
        self.references += count;
        if self.references <= MAX_REFERENCES {
            return Ok(());
        }
        let cause = format!("the request refers to tools more than {MAX_REFERENCES} times");
        Err(ApiError::invalid(
            param,
            cause,
            "send fewer changes of tools",
        ))
    }

    /// The same for `tool_choice`, which may name a deferred tool.
    pub fn chosen(&mut self, reference: &Value) -> Result<Vec<String>, ApiError> {
        let functions = self.referenced(reference, "tool_choice")?;
        functions
            .iter()
            .for_each(|function| self.catalog.load(function));
        Ok(functions)
    }

    /// Follows the `tools` of a `configuration_update`.
    pub fn update(&mut self, update: &Value, param: &str) -> Result<(), ApiError> {
        if update["replace"].is_array() {
            self.count_references(self.targets.len(), param)?;
            self.catalog.withdraw_all();
        }
        for (reference, _) in elements(&update["remove"], param) {
            self.set(reference, Availability::Withdrawn, param)?;
        }
        for field in ["replace", "add"] {
            for (entry, param) in elements(&update[field], &format!("{param}.{field}")) {
                match entry.get("reference") {
                    Some(reference) => self.set(reference, Availability::Offered, &param)?,
                    None => self.define_all(&entry["definition"], Origin::History, &param)?,
                }
            }
        }
        Ok(())
    }

    fn set(
        &mut self,
        reference: &Value,
        availability: Availability,
        param: &str,
    ) -> Result<(), ApiError> {
        for function in self.referenced(reference, param)? {
            self.catalog.set(&function, availability);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.catalog.is_empty()
    }

    /// Also returns the types of the tools that cannot be offered.
    pub fn offer(self, messages: &mut Vec<Message>) -> (Targets, (Vec<Definition>, Vec<String>)) {
        let can_search = self.targets.iter().any(|(function, target)| {
            target.style == Style::Search
                && self.catalog.availability(function) == Some(Availability::Offered)
        });
        (self.targets, self.catalog.offer(messages, can_search))
    }
}

fn explicit(namespace: Option<&str>) -> Option<&str> {
    namespace.filter(|namespace| !["", DEFAULT_NAMESPACE].contains(namespace))
}

fn custom_definition(tool: &Value, param: &str) -> Result<Definition, ApiError> {
    let mut definition: Definition = parse(tool, param)?;
    definition.parameters = Some(custom::parameters());
    let description = definition.description.get_or_insert_default();
    // Such a tool's own description often says not to write JSON.
    *description += "\n\nGive that raw text as the argument `input`.";
    let format = &tool["format"];
    if let Some(grammar) = format["definition"].as_str() {
        *description += &format!(
            " It must match this {} grammar:\n{grammar}",
            text(format, "syntax")
        );
    }
    Ok(definition)
}

fn search_definition(tool: &Value) -> Definition {
    Definition {
        name: "tool_search".into(),
        description: Some(
            tool["description"]
                .as_str()
                .unwrap_or("Finds more tools.")
                .into(),
        ),
        parameters: tool.get("parameters").filter(|it| !it.is_null()).cloned(),
    }
}
