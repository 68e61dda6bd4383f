//! Reasoning levels, of which many templates take only a few.

use serde_json::{Map, Value};

use super::compiled::CompiledTemplate;
use super::request::RenderRequest;

const VARIABLE: &str = "reasoning_effort";
/// The levels that the APIs name, from the lowest.
const LEVELS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];

impl CompiledTemplate {
    /// Replaces a level that the template refuses with the nearest that it takes, the higher one of two.
    pub(crate) fn fit_effort(&self, variables: &mut Map<String, Value>, reasoning: bool) {
        let asked = variables.get(VARIABLE).and_then(Value::as_str);
        let Some(asked) = LEVELS.iter().position(|&level| Some(level) == asked) else {
            return;
        };
        let mut nearest = Vec::from_iter((0..LEVELS.len()).rev());
        nearest.sort_by_key(|level| level.abs_diff(asked));
        let is_taken = |&level: &usize| {
            variables[VARIABLE] = LEVELS[level].into();
            self.renders(RenderRequest {
                variables: Some(variables),
                reasoning,
                ..RenderRequest::default()
            })
        };
        let level = nearest.into_iter().find(is_taken).unwrap_or(asked);
        variables[VARIABLE] = LEVELS[level].into();
    }
}
