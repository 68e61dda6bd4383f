//! The forms that output can be held to.

use std::sync::{Arc, OnceLock};

use ggml_hip_layout::text::without_bom;
#[cfg(feature = "json")]
use llama_hip_schema as schema;
use llama_hip_schema::Check;
use llama_hip_schema::json;
use serde::{Deserialize, Serialize};

use super::gbnf;
use crate::Result;

/// A form that the output must have, for [`GenerateOptions::constraint`](crate::GenerateOptions::constraint).
///
/// The model does not see the constraint, so say in the prompt what is wanted. Output that ends with
/// [`FinishReason::Stop`](crate::FinishReason::Stop) meets it, unless a stop string cut it short.
///
/// A constraint may have 256 KiB, nested 64 deep. A schema is checked at once, and the syntax of a
/// grammar or a regex when a generation starts. So is all of a constraint that was deserialised.
///
/// llguidance matches a type, a schema or a regex, and tokens that have no alternative share one batch. JSON
/// comes on one line. llama.cpp matches GBNF, which is slower where the model often wants a forbidden token,
/// and writes the place of a syntax error to standard error.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "ConstraintSpec", into = "ConstraintSpec")]
pub struct Constraint(Arc<(ConstraintSpec, OnceLock<Compiled>)>);

/// A constraint as it was given. One that is made from this is not checked until a generation starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "internal")]
pub enum ConstraintSpec {
    Gbnf(String),
    #[cfg(feature = "json")]
    JsonSchema(serde_json::Value),
    #[cfg(feature = "json")]
    JsonSchemaText(String),
    /// The schema of a Rust type, whose variants may overlap.
    #[cfg(feature = "json")]
    TypeSchema(serde_json::Value),
    #[cfg(feature = "json")]
    Regex(String),
}

#[derive(Debug)]
pub(crate) enum Compiled {
    Gbnf(String),
    /// With what finished output must pass, if the matcher cannot enforce all of the schema.
    #[cfg(feature = "json")]
    Guided(llguidance::api::TopLevelGrammar, Option<Check>),
}

impl ConstraintSpec {
    fn compile(&self) -> Result<Compiled> {
        #[cfg(feature = "json")]
        let guided = |(lark, check)| {
            Compiled::Guided(llguidance::api::TopLevelGrammar::from_lark(lark), check)
        };
        Ok(match self {
            Self::Gbnf(grammar) => {
                json::check_size("the grammar", grammar.len(), json::MAX_BYTES)?;
                gbnf::check_limits(grammar)?;
                Compiled::Gbnf(without_bom(grammar).to_owned())
            }
            #[cfg(feature = "json")]
            Self::JsonSchema(value) => guided(schema::for_answer(value)?),
            #[cfg(feature = "json")]
            Self::JsonSchemaText(text) => {
                guided(schema::for_answer(&schema::parse(without_bom(text))?)?)
            }
            #[cfg(feature = "json")]
            Self::TypeSchema(value) => guided(schema::for_type(value)?),
            #[cfg(feature = "json")]
            Self::Regex(pattern) => {
                json::check_size("the regex", pattern.len(), json::MAX_BYTES)?;
                schema::check_regex(pattern)?;
                Compiled::Guided(llguidance::api::TopLevelGrammar::from_regex(pattern), None)
            }
        })
    }
}

impl From<ConstraintSpec> for Constraint {
    fn from(spec: ConstraintSpec) -> Self {
        Self(Arc::new((spec, OnceLock::new())))
    }
}

impl From<Constraint> for ConstraintSpec {
    fn from(constraint: Constraint) -> Self {
        constraint.0.0.clone()
    }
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
        Self::checked(ConstraintSpec::Gbnf(grammar.into()))
    }

    fn checked(spec: ConstraintSpec) -> Result<Self> {
        let compiled = spec.compile()?;
        Ok(Self(Arc::new((spec, compiled.into()))))
    }

    pub(crate) fn compiled(&self) -> Result<&Compiled> {
        let (spec, compiled) = &*self.0;
        match compiled.get() {
            Some(compiled) => Ok(compiled),
            None => spec.compile().map(|new| compiled.get_or_init(|| new)),
        }
    }

    /// What finished output must pass. A generation that has started has compiled its constraint.
    pub(crate) fn check(&self) -> Option<Check> {
        match self.compiled().ok()? {
            Compiled::Gbnf(_) => None,
            #[cfg(feature = "json")]
            Compiled::Guided(_, check) => check.clone(),
        }
    }
}

#[cfg(feature = "json")]
impl Constraint {
    /// JSON that deserializes into a `T`. See also [`Chat::ask`](crate::Chat::ask).
    pub fn of<T: schemars::JsonSchema>() -> Result<Self> {
        Self::checked(ConstraintSpec::TypeSchema(
            schemars::schema_for!(T).to_value(),
        ))
    }

    /// JSON that a JSON Schema accepts. Properties come in the schema's order.
    ///
    /// An object has only the properties that it lists, unless it sets `additionalProperties`. What
    /// cannot be enforced token by token, such as `uniqueItems`, is checked at the end, and output
    /// that fails is an [`Error::Output`](crate::Error::Output). The schema may come in OpenAI's `{"name", "schema"}` wrapper.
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
        // First, since a copy recurses as deep as the schema does.
        json::check_limits("the schema", schema)?;
        Self::checked(ConstraintSpec::JsonSchema(schema.clone()))
    }

    /// A JSON Schema as text, such as a file's.
    pub fn parse_json_schema(text: &str) -> Result<Self> {
        Self::checked(ConstraintSpec::JsonSchemaText(text.into()))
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
        Self::checked(ConstraintSpec::Regex(pattern.into()))
    }
}
