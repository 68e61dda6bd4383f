//! Constrained output. llguidance matches JSON Schemas and regexes, and llama.cpp matches GBNF.

mod gbnf;
#[cfg(feature = "json")]
mod guided;
#[cfg(feature = "json")]
pub(crate) mod schema;

use std::sync::Arc;

#[cfg(feature = "json")]
pub(crate) use self::guided::Guidance;
use crate::native::Grammar;
use crate::sample::Sampler;
use crate::stack::on_deep_stack;
use crate::text::without_bom;
use crate::{Error, Model, Result, Token, json};

/// A form that the output must have, for [`GenerateOptions::constraint`](crate::GenerateOptions::constraint).
///
/// The model does not see the constraint, so say in the prompt what is wanted. Output that ends with
/// [`FinishReason::Stop`](crate::FinishReason::Stop) meets it, unless a stop string cut it short.
///
/// A constraint may have 256 KiB, nested 64 deep. Its syntax is checked when a generation starts.
#[derive(Clone, Debug)]
pub struct Constraint(Arc<Form>);

#[derive(Debug)]
enum Form {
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
        Ok(Self(Arc::new(Form::Gbnf(without_bom(grammar).to_owned()))))
    }

    pub(crate) fn start(&self, model: &Model) -> Result<Matcher> {
        on_deep_stack(|| match &*self.0 {
            Form::Gbnf(grammar) => Grammar::new(&model.loaded().native, grammar)
                .map(Matcher::Gbnf)
                .map_err(Error::constraint),
            #[cfg(feature = "json")]
            Form::Guided(grammar) => Ok(Matcher::Guided(Box::new(guided::Guided::new(
                model,
                grammar.clone(),
            )?))),
        })
    }
}

#[cfg(feature = "json")]
impl Constraint {
    /// JSON that deserializes into a `T`. See also [`Chat::ask`](crate::Chat::ask).
    pub fn of<T: schemars::JsonSchema>() -> Result<Self> {
        Self::guided_json(schema::of::<T>(), schema::Origin::Type)
    }

    /// JSON that a JSON Schema accepts. Properties come in the schema's order.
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
        Self::guided_json(schema.clone(), schema::Origin::User)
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
        Ok(Self(Arc::new(Form::Guided(
            llguidance::api::TopLevelGrammar::from_regex(pattern),
        ))))
    }

    fn guided_json(schema: serde_json::Value, origin: schema::Origin) -> Result<Self> {
        let schema = schema::for_generation(schema, origin)?;
        Ok(Self(Arc::new(Form::Guided(
            llguidance::api::TopLevelGrammar::from_json_schema(schema),
        ))))
    }
}

/// A constraint's state within one generation.
pub(crate) enum Matcher {
    Gbnf(Grammar),
    #[cfg(feature = "json")]
    Guided(Box<guided::Guided>),
}

impl Matcher {
    /// Does what `pick` can do without logits, while the GPU computes them.
    pub(crate) fn look_ahead(&mut self) {
        #[cfg(feature = "json")]
        if let Self::Guided(guided) = self {
            guided.look_ahead();
        }
    }

    /// Samples an allowed token, and advances over it.
    pub(crate) fn pick(&mut self, logits: &mut [f32], sampler: &mut Sampler) -> Result<Token> {
        match self {
            Self::Gbnf(grammar) => gbnf::pick(grammar, logits, sampler),
            #[cfg(feature = "json")]
            Self::Guided(guided) => guided.pick(logits, sampler),
        }
    }

    /// Advances over up to `limit` tokens to which there is no alternative.
    #[cfg_attr(not(feature = "json"), expect(unused_variables))]
    pub(crate) fn take_forced(&mut self, limit: usize) -> Result<Vec<Token>> {
        match self {
            Self::Gbnf(_) => Ok(Vec::new()),
            #[cfg(feature = "json")]
            Self::Guided(guided) => guided.take_forced(limit),
        }
    }

    /// Whether it is known that nothing more can follow.
    pub(crate) fn is_complete(&self) -> bool {
        match self {
            Self::Gbnf(_) => false,
            #[cfg(feature = "json")]
            Self::Guided(guided) => guided.is_complete(),
        }
    }
}

fn dead_end() -> Error {
    Error::Constraint {
        reason: "the model has no token that can come next".into(),
    }
}
