//! The forms that output can be held to.

use std::sync::Arc;

use super::gbnf;
#[cfg(feature = "json")]
use super::schema;
use super::schema::Check;
use crate::text::without_bom;
use crate::{Error, Result, json};

/// A form that the output must have, for [`GenerateOptions::constraint`](crate::GenerateOptions::constraint).
///
/// The model does not see the constraint, so say in the prompt what is wanted. Output that ends with
/// [`FinishReason::Stop`](crate::FinishReason::Stop) meets it, unless a stop string cut it short.
///
/// A constraint may have 256 KiB, nested 64 deep. A schema is checked at once, and the syntax of a
/// grammar or a regex when a generation starts.
#[derive(Clone, Debug)]
pub struct Constraint(pub(super) Arc<Form>, Option<Check>);

#[derive(Debug)]
pub(super) enum Form {
    Gbnf(String),
    #[cfg(feature = "json")]
    Guided(llguidance::api::TopLevelGrammar),
}

impl Constraint {
    /// A grammar in llama.cpp's GBNF, which starts at the rule `root`.
    ///
    /// ```
    /// # use llama_hip::{Constraint, GenerateOptions};
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let options = GenerateOptions::new().constraint(Constraint::gbnf(r#"root ::= "yes" | "no""#)?);
    /// let answer = model.complete("Is water wet? ", &options)?.finish()?.text;
    /// assert!(answer == "yes" || answer == "no");
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn gbnf(grammar: &str) -> Result<Self> {
        Error::check_size("the grammar", grammar.len(), json::MAX_BYTES)?;
        gbnf::check_limits(grammar)?;
        Ok(Self(
            Arc::new(Form::Gbnf(without_bom(grammar).to_owned())),
            None,
        ))
    }

    /// What finished output must pass, if the matcher cannot enforce all of the constraint.
    pub(crate) fn check(&self) -> Option<Check> {
        self.1.clone()
    }
}

#[cfg(feature = "json")]
impl Constraint {
    /// JSON that deserializes into a `T`. See also [`Chat::ask`](crate::Chat::ask).
    pub fn of<T: schemars::JsonSchema>() -> Result<Self> {
        schema::for_type::<T>().map(Self::from_lark)
    }

    /// JSON that a JSON Schema accepts. Properties come in the schema's order.
    ///
    /// An object has only the properties that it lists, unless it sets `additionalProperties`. What
    /// cannot be enforced token by token, such as `uniqueItems`, is checked at the end, and output
    /// that fails is an [`Error::Output`]. The schema may come in OpenAI's `{"name", "schema"}` wrapper.
    ///
    /// ```
    /// # use llama_hip::{Constraint, GenerateOptions};
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let schema = serde_json::json!({"type": "integer", "minimum": 1, "maximum": 5});
    /// let options = GenerateOptions::new().constraint(Constraint::json_schema(&schema)?);
    /// let stars: u8 = model.complete("Stars: ", &options)?.finish()?.parse()?;
    /// assert!((1..=5).contains(&stars));
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn json_schema(schema: &serde_json::Value) -> Result<Self> {
        json::check_limits("the schema", schema)?;
        schema::for_answer(schema).map(Self::from_lark)
    }

    /// A JSON Schema as text, such as a file's.
    pub fn parse_json_schema(text: &str) -> Result<Self> {
        Error::check_size("the schema", text.len(), json::MAX_BYTES)?;
        let schema = serde_json::from_str(without_bom(text)).map_err(|error| {
            Error::invalid(
                "the schema",
                format!("it is not JSON: {error}"),
                "correct it there",
            )
        })?;
        Self::json_schema(&schema)
    }

    /// Text that a regular expression matches whole, in the syntax of the `regex` crate.
    ///
    /// ```
    /// # use llama_hip::{Constraint, GenerateOptions};
    /// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
    /// let options = GenerateOptions::new().constraint(Constraint::regex("[0-9]{4}-[0-9]{2}")?);
    /// assert_eq!(model.complete("Month: ", &options)?.finish()?.text.len(), 7);
    /// # Ok::<(), llama_hip::Error>(())
    /// ```
    pub fn regex(pattern: &str) -> Result<Self> {
        Error::check_size("the regex", pattern.len(), json::MAX_BYTES)?;
        schema::check_regex(pattern)?;
        let grammar = llguidance::api::TopLevelGrammar::from_regex(pattern);
        Ok(Self(Arc::new(Form::Guided(grammar)), None))
    }

    fn from_lark((grammar, check): (String, Option<Check>)) -> Self {
        let grammar = llguidance::api::TopLevelGrammar::from_lark(grammar);
        Self(Arc::new(Form::Guided(grammar)), check)
    }
}
