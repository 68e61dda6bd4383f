//! Asks which model to run, where none is named.

use std::cmp::Reverse;
use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail, ensure};
use indicatif::HumanBytes;
use llama_hip::{Diagnostic, Gpu, Installed, ModelInfo, ModelOptions, Source, SourceError};

use super::suggestions::{self, Memory};
use crate::flags::{DeviceName, lookup};
use crate::usage_error::UsageError;
use crate::{input, output};

struct Offer {
    source: Source,
    name: String,
    bytes: u64,
    note: String,
}

pub fn pick(device: DeviceName) -> Result<Source> {
    ensure!(
        io::stdin().is_terminal() && io::stderr().is_terminal(),
        UsageError(Diagnostic::new(
            "no model is named",
            "name one from `llama-hip list`, a file, or OWNER/REPO; in a terminal, `run` offers some"
        ))
    );
    let (heading, offers, usual) = match installed()? {
        offers if !offers.is_empty() => ("Installed models:", offers, 0),
        _ => {
            let (offers, usual) = suggested(memory(device)?)?;
            (
                "No chat model is installed. These fit this machine:",
                offers,
                usual,
            )
        }
    };
    let width = offers
        .iter()
        .map(|offer| offer.name.len())
        .max()
        .unwrap_or(0);
    let line = |(index, offer): (usize, &Offer)| {
        let (name, size) = (
            output::harmless(&offer.name),
            HumanBytes(offer.bytes).to_string(),
        );
        format!("{:3}  {name:width$}  {size:>10}  {}", index + 1, offer.note)
            .trim_end()
            .to_owned()
            + "\n"
    };
    say(&format!(
        "{heading}\n{}",
        String::from_iter(offers.iter().enumerate().map(line))
    ));
    loop {
        let typed = ask(&format!(
            "Which one? Type a number or a name [{}]: ",
            usual + 1
        ))?;
        let number = if typed.is_empty() {
            Ok(usual + 1)
        } else {
            typed.parse()
        };
        let offer = match number {
            Ok(number) => offers.get(number.wrapping_sub(1)),
            Err(_) => {
                let has_it =
                    |offer: &&Offer| offer.name.to_lowercase().contains(&typed.to_lowercase());
                let mut having = offers.iter().filter(has_it);
                having.next().filter(|_| having.next().is_none())
            }
        };
        match offer.map_or_else(|| lookup(typed.as_ref()), |offer| Ok(offer.source.clone())) {
            Ok(source) if may_fetch(&source, offer)? => return Ok(source),
            Ok(_) => {}
            Err(error) => tracing::error!("{error}"),
        }
    }
}

/// Those that can chat, the newest first.
fn installed() -> Result<Vec<Offer>> {
    let mut models = llama_hip::installed()?;
    let chats = |path| ModelInfo::read(path).is_ok_and(|info| !info.is_embedding_model());
    models.retain(|model| {
        model
            .path()
            .map(std::path::Path::to_owned)
            .is_some_and(chats)
    });
    models.sort_by_cached_key(|model| {
        Reverse(
            model
                .path()
                .and_then(|it| it.metadata().ok()?.modified().ok()),
        )
    });
    let offer = |model: &Installed| {
        Ok(Offer {
            source: Source::parse(model.source())?,
            name: model.name().into(),
            bytes: model.bytes() - model.source_bytes(),
            note: String::new(),
        })
    };
    models.iter().map(offer).collect()
}

/// With the place of the largest that lies wholly on the GPU, or else of the smallest.
fn suggested(memory: Memory) -> Result<(Vec<Offer>, usize)> {
    let models = suggestions::suiting(memory);
    let usual = models.iter().rposition(|model| model.fits_gpu(memory));
    let offer = |model: suggestions::Suggestion| {
        anyhow::Ok(Offer {
            source: Source::parse(&model.name)?,
            bytes: model.bytes(),
            name: model.name,
            note: model.about,
        })
    };
    Ok((
        models.into_iter().map(offer).collect::<Result<_>>()?,
        usual.unwrap_or(0),
    ))
}

fn memory(device: DeviceName) -> Result<Memory> {
    let gpus = match device {
        DeviceName::Cpu => Vec::new(),
        _ => llama_hip::gpus()?,
    };
    let usable = gpus.iter().filter(|gpu| gpu.problem().is_none());
    let best = usable.max_by_key(|gpu| (!gpu.is_integrated(), gpu.memory_free()));
    Ok(Memory {
        ram: ModelOptions::host_memory()?,
        gpu: best.and_then(Gpu::memory_free),
        is_unified: best.is_some_and(Gpu::is_integrated),
    })
}

fn may_fetch(source: &Source, offer: Option<&Offer>) -> Result<bool> {
    let is_remote = source.to_string().starts_with("hf:");
    if !(is_remote && matches!(source.find(), Err(SourceError::NotFetched { .. }))) {
        return Ok(true);
    }
    let size = offer.map_or(String::new(), |offer| {
        format!(", about {}", HumanBytes(offer.bytes))
    });
    let answer = ask(&format!("Download {source}{size}? [Y/n] "))?;
    Ok(["", "y", "yes"].contains(&&*answer.to_lowercase()))
}

fn ask(question: &str) -> Result<String> {
    say(question);
    let Some(line) = input::lines().next() else {
        say("\n");
        bail!(Diagnostic::new(
            "no model was chosen",
            "name one after `run`"
        ));
    };
    Ok(line?.trim().into())
}

fn say(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
