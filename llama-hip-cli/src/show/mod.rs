//! `llama-hip show`: what a model is, and how it would fit, before or after its download.

mod fit;

use std::time::SystemTime;

use anyhow::Result;
use indicatif::HumanBytes;
use llama_hip::{ModelOptions, Source, SourceError};
use llama_hip_models::{Description, Variant};
use serde_json::{Value, json};

use self::fit::Fit;
use crate::flags::{ModelFlags, lookup};
use crate::output;

/// Describe a model and how it would fit this machine, without downloading or loading it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON, with the chat template.
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    model: ModelFlags,
}

pub fn run(args: Args) -> Result<()> {
    let (options, source) = (
        args.model.loading.options()?,
        lookup(&args.model.name.name)?,
    );
    let (subject, variants) = match source.find() {
        Ok(found) => {
            let fit = Fit(options.placement(source.clone().offline(true)));
            (
                Some((Description::of(found)?, fit, true)),
                alternatives(&source),
            )
        }
        Err(missing @ SourceError::NotFetched { .. }) => match source.variants() {
            Ok(variants) if !variants.is_empty() => (remote(&variants, &options)?, variants),
            Ok(_) | Err(SourceError::Offline { .. }) => return Err(missing.into()),
            Err(error) => return Err(error.into()),
        },
        Err(error) => return Err(error.into()),
    };
    let mut facts = subject
        .as_ref()
        .map_or(json!({}), |(model, _, is_local)| facts(model, *is_local));
    if args.json {
        if let Some((model, fit, _)) = &subject {
            facts["template"] = model.info.chat_template().into();
            facts["fit"] = fit.json();
        }
        let describe = |variant: &Variant| {
            json!({
                "name": variant.name(),
                "label": variant.label(),
                "bytes": variant.bytes(),
                "is_default": variant.is_default(),
                "is_downloaded": variant.is_downloaded(),
                "fit": Fit(options.estimate(variant)).json(),
            })
        };
        facts["quantizations"] = variants.iter().map(describe).collect();
        return output::json(&facts);
    }
    if let Some((model, fit, _)) = &subject {
        facts["parameters"] = model.parameter_size().into();
        facts["abilities"] = model.capabilities().join(", ").into();
        facts["bytes"] = HumanBytes(model.bytes).to_string().into();
        output::write(lines(&facts) + &output::fields(fit.fields()))?;
        if variants.len() < 2 {
            return Ok(());
        }
        output::write("\n")?;
    }
    write_table(&variants, &options)
}

/// What the hub has beside a model that is here, which is shown even if the hub cannot be asked.
fn alternatives(source: &Source) -> Vec<Variant> {
    let name = source.to_string();
    let is_repository = (name.strip_prefix("hf:")).is_some_and(|rest| !rest.contains(':'));
    let variants =
        is_repository.then(|| source.variants().inspect_err(|it| tracing::debug!("{it}")));
    variants.and_then(Result::ok).unwrap_or_default()
}

/// The variant that the name loads, if that is a GGUF.
fn remote(
    variants: &[Variant],
    options: &ModelOptions,
) -> Result<Option<(Description, Fit, bool)>> {
    let Some(variant) = variants.iter().find(|variant| variant.is_default()) else {
        return Ok(None);
    };
    let info = match variant.info() {
        Err(SourceError::NotFetched { .. }) => return Ok(None),
        info => info?,
    };
    let description = Description {
        path: variant.name().into(),
        projector: variant.projector().map(Into::into),
        bytes: variant.bytes(),
        modified: SystemTime::now(),
        template: info.chat_template().map(Into::into),
        info,
    };
    Ok(Some((description, Fit(options.estimate(variant)), false)))
}

fn facts(model: &Description, is_local: bool) -> Value {
    let info = &model.info;
    json!({
        "name": info.name(),
        "architecture": info.architecture(),
        "parameters": info.parameter_count(),
        "quantization": model.quantization(),
        "context_length": info.context_length(),
        "layers": info.layer_count(),
        "embedding_length": info.embedding_length(),
        "vocabulary_size": info.vocabulary_size(),
        "abilities": model.capabilities(),
        "bytes": model.bytes,
        "path": is_local.then(|| model.path.to_string_lossy()),
        "projector": model.projector.as_ref().map(|path| path.to_string_lossy()),
    })
}

fn lines(facts: &Value) -> String {
    let line = |(name, value): (&String, &Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        output::fields([(&*name.replace('_', " ").replace("bytes", "size"), text)])
    };
    let all = facts.as_object().into_iter().flatten();
    all.filter(|(_, value)| !value.is_null())
        .map(line)
        .collect()
}

/// Each line as soon as it is known, since each takes requests to the hub.
fn write_table(variants: &[Variant], options: &ModelOptions) -> Result<()> {
    const HEADING: &str = "quantization";
    let label = |variant: &Variant| {
        let note = match (variant.is_downloaded(), variant.is_default()) {
            (true, _) => " (here)",
            (_, true) => " (default)",
            _ => "",
        };
        format!("{}{note}", variant.label())
    };
    let width = (variants.iter().map(|it| label(it).len())).fold(HEADING.len(), usize::max);
    output::write(format!(
        "{HEADING:width$}  {:>10}  {}\n",
        "download",
        fit::COLUMNS
    ))?;
    variants.iter().try_for_each(|variant| {
        let (size, fit) = (
            HumanBytes(variant.bytes()).to_string(),
            Fit(options.estimate(variant)),
        );
        let line = format!("{:width$}  {size:>10}  {}", label(variant), fit.cells());
        output::write(output::harmless(&line) + "\n")
    })
}
