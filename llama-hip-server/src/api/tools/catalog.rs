//! The tools of a request, which its history can load, change and withdraw.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use llama_hip::{Message, Role};

use super::definition::Definition;
use crate::error::ApiError;

/// With the deferred ones. The library has a lower limit for those that are offered.
const MAX_TOOLS: usize = 4096;
/// Clients choose the types, so the list of those that were logged needs a bound.
const MAX_LOGGED: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Availability {
    Offered,
    /// Not shown to the model until a search finds it.
    Deferred,
    Withdrawn,
}

#[derive(Default)]
pub struct Catalog {
    /// In the order of their first mention, so that the prompt's start changes little.
    tools: Vec<(Definition, Availability)>,
    places: HashMap<String, usize>,
    /// The types of those that only the API's maker can run.
    omitted: BTreeSet<String>,
}

impl Availability {
    pub fn deferred_if(is_deferred: Option<bool>) -> Self {
        match is_deferred {
            Some(true) => Self::Deferred,
            _ => Self::Offered,
        }
    }
}

impl Catalog {
    /// Only a tool that the history defines may replace one of its name.
    pub fn define(
        &mut self,
        tool: Definition,
        availability: Availability,
        may_replace: bool,
        param: &str,
    ) -> Result<(), ApiError> {
        match self.places.get(&tool.name) {
            Some(&place) if may_replace => self.tools[place] = (tool, availability),
            Some(_) => {
                let cause = format!("two tools are named {:?}", tool.name);
                return Err(ApiError::invalid(param, cause, "rename one of them"));
            }
            None if self.tools.len() == MAX_TOOLS => {
                let cause = format!("there are more than {MAX_TOOLS} tools");
                return Err(ApiError::invalid(param, cause, "send fewer"));
            }
            None => {
                self.places.insert(tool.name.clone(), self.tools.len());
                self.tools.push((tool, availability));
            }
        }
        Ok(())
    }

    pub fn omit(&mut self, kind: &str) {
        if self.omitted.len() < MAX_LOGGED {
            self.omitted.insert(kind.chars().take(64).collect());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    pub fn offers_any(&self) -> bool {
        (self.tools.iter()).any(|(_, availability)| *availability == Availability::Offered)
    }

    pub fn set(&mut self, name: &str, availability: Availability) {
        if let Some(&place) = self.places.get(name) {
            self.tools[place].1 = availability;
        }
    }

    /// For a tool that the history calls or the request demands, which must have been found.
    pub fn load(&mut self, name: &str) {
        if self.availability(name) == Some(Availability::Deferred) {
            self.set(name, Availability::Offered);
        }
    }

    pub fn availability(&self, name: &str) -> Option<Availability> {
        Some(self.tools[*self.places.get(name)?].1)
    }

    pub fn withdraw_all(&mut self) {
        for (_, availability) in &mut self.tools {
            *availability = Availability::Withdrawn;
        }
    }

    /// Gives the tools, with the deferred ones unless the model `can_search` for them, and the types
    /// that were omitted.
    pub fn offer(
        self,
        messages: &mut Vec<Message>,
        can_search: bool,
    ) -> (Vec<Definition>, Vec<String>) {
        let is_offered = |&(_, availability): &(_, Availability)| match availability {
            Availability::Offered => true,
            Availability::Deferred => !can_search,
            Availability::Withdrawn => false,
        };
        let offered = self.tools.into_iter().filter(is_offered);
        let tools = Vec::from_iter(offered.map(|(tool, _)| tool));
        let omitted = Vec::from_iter(self.omitted);
        omitted.iter().for_each(|kind| log_once(kind));
        // Asked to search the web, and with no tool at all, a model would make the results up.
        if tools.is_empty() && !omitted.is_empty() {
            let note = format!(
                "These tools cannot be used here: {}. If you need one, say so.",
                omitted.join(", ")
            );
            match messages.first_mut() {
                Some(first) if first.role == Role::System => {
                    first.content += &format!("\n\n{note}")
                }
                Some(_) => messages.insert(0, Message::system(note)),
                None => {}
            }
        }
        (tools, omitted)
    }
}

/// Agents list such tools in every request.
fn log_once(kind: &str) {
    static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut logged = LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
    if logged.len() < MAX_LOGGED && logged.insert(kind.into()) {
        tracing::warn!("a client lists the tool {kind:?}, which this server cannot offer");
    }
}
