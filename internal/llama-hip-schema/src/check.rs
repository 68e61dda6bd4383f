//! Holds finished output to the keywords that no grammar enforced.

use std::sync::Arc;

use serde_json::Value;

use super::document::{Document, ROOT};
use super::validate::Validator;
use crate::stack::on_deep_stack;
use crate::{Error, Result, json};

const FIX: &str = "generate again, and say in the prompt what the schema asks for there";

/// A test of finished output against its whole schema.
#[derive(Clone, Debug)]
pub struct Check(Arc<Document>);

impl Check {
    pub(super) fn new(document: Document) -> Self {
        Self(Arc::new(document))
    }

    /// Fails with [`Error::Output`], which names the field and the keyword.
    pub fn verify(&self, json_text: &str) -> Result<()> {
        let value: Value = json::parse_output(json_text, FIX)?;
        let reason = on_deep_stack(|| Ok::<_, Error>(self.objection(&value)))?;
        reason.map_or(Ok(()), |reason| {
            Err(Error::Output {
                text: json_text.to_owned(),
                reason,
                fix: FIX,
            })
        })
    }

    fn objection(&self, value: &Value) -> Option<String> {
        let mut validator = Validator::new(&self.0);
        let outcome = validator.validate(ROOT, value);
        if validator.gave_up() {
            return Some("checking it against the schema takes too long".into());
        }
        let miss = outcome.err()?;
        let field: String = miss.way.iter().rev().flat_map(|step| ["/", step]).collect();
        let field = if field.is_empty() {
            "the value"
        } else {
            &field
        };
        Some(format!(
            "{field} does not meet the schema's `{}`",
            miss.keyword
        ))
    }
}
