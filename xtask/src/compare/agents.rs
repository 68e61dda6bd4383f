//! One turn of each server at an agent's cases.

use std::process::Command;

use anyhow::Result;

use super::args::{Args, Case};
use super::programs::Programs;
use super::results::{Results, Side};
use super::workloads::SLOTS;
use crate::server::Server;

/// Beyond a conversation, for its later turns.
const SPARE_TOKENS: usize = 1024;

pub fn round(number: usize, programs: &Programs, args: &Args, results: &mut Results) -> Result<()> {
    results.note("model_filename", args.model.to_string_lossy());
    results.note("llama-server's flags", args.llama_server_flags.join(" "));
    results.note("our flags", args.llama_hip_flags.join(" "));
    for &case in &args.agents {
        // Random weights repeat themselves, which would flatter the drafts.
        let speculate = if matches!(case, Case::Generate | Case::Depth) {
            "off"
        } else {
            "auto"
        };
        let mut sides = vec![(Side::Ours, ours(programs, args, case, speculate))];
        if matches!(case, Case::Edit | Case::Prose | Case::Draft)
            || case == Case::Prompt && args.also_without_drafts
        {
            sides.push((
                Side::Other("--speculate off"),
                ours(programs, args, case, "off"),
            ));
        }
        sides.push((Side::Other("llama-server"), upstream(programs, args, case)));
        // A machine's speed drifts, so the sides take turns to go first.
        let first = (number - 1) % sides.len();
        sides.rotate_left(first);
        for (side, mut command) in sides {
            for figure in case.run(&Server::start(&mut command)?, args)? {
                results.extend(side, &figure.test, [figure.value]);
                if let Some((name, value)) = figure.against.filter(|_| side == Side::Ours) {
                    results.extend(Side::Other(name), &figure.test, [value]);
                }
            }
        }
    }
    Ok(())
}

fn slots(args: &Args, case: Case) -> usize {
    let streams = args
        .streams
        .iter()
        .copied()
        .filter(|_| matches!(case, Case::Generate | Case::Draft));
    streams.fold(SLOTS, usize::max)
}

fn context(args: &Args, case: Case) -> usize {
    match case {
        Case::Turns | Case::Revise | Case::Prompt | Case::Depth | Case::Switch => {
            args.conversation_tokens + SPARE_TOKENS
        }
        Case::Edit | Case::Prose | Case::Generate | Case::Draft => SPARE_TOKENS,
        Case::Embed => 256,
    }
}

fn ours(programs: &Programs, args: &Args, case: Case, speculate: &str) -> Command {
    let mut command = Command::new(&programs.server);
    (command.arg("serve").arg(&args.model))
        .args(["--speculate", speculate])
        .arg(format!("--parallel={}", slots(args, case)))
        .args(&args.llama_hip_flags);
    command
}

/// Its context is for all slots together.
fn upstream(programs: &Programs, args: &Args, case: Case) -> Command {
    let mut command = programs.upstream(&programs.llama_server, &args.model);
    command
        .args([
            "-np",
            &slots(args, case).to_string(),
            "-c",
            &(slots(args, case) * context(args, case)).to_string(),
        ])
        .args((case == Case::Embed).then_some("--embeddings"))
        .args(&args.llama_server_flags);
    command
}
