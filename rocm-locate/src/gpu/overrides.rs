//! `HSA_OVERRIDE_GFX_VERSION`, which makes Linux's runtime take a GPU for another.

use super::{Gpu, Gpus};
use crate::problem::{list, unset};
use crate::{Gfx, Host, Os, Problem, ProblemKind};

pub(super) const VARIABLE: &str = "HSA_OVERRIDE_GFX_VERSION";

pub(super) fn apply(host: &Host, found: &mut Gpus) {
    let is_override = |name: &&String| name.to_ascii_uppercase().starts_with(VARIABLE);
    for name in host.variables.keys().filter(is_override) {
        found
            .problems
            .extend(check_variable(host, name, &found.gpus));
    }
    if host.os == Os::Windows {
        return;
    }
    for gpu in &mut found.gpus {
        let names = gpu
            .node
            .map(per_node)
            .into_iter()
            .chain([VARIABLE.to_owned()]);
        let set = names
            .filter_map(|name| Some((host.var(&name)?, name)))
            .next();
        let Some((value, name)) = set else { continue };
        let Some(pretended) = Gfx::from_dotted(value) else {
            continue;
        };
        if gpu.visible
            && gpu
                .gfx
                .as_ref()
                .is_some_and(|real| generation(real) != generation(&pretended))
        {
            let message = format!(
                "{name}={value} makes {gpu} run code for {pretended}, which is of another generation and can crash or hang it"
            );
            let mut fix = unset(host.os, &name);
            if name == VARIABLE {
                fix += &format!(
                    "; to override one GPU of several, use {VARIABLE}_<node> with that GPU's KFD node number"
                );
            }
            found
                .problems
                .push(Problem::warning(ProblemKind::BadOverride, message, fix));
        }
        gpu.effective_gfx = Some(pretended);
    }
}

fn per_node(node: usize) -> String {
    format!("{VARIABLE}_{node}")
}

/// RDNA1 and RDNA2 share a major number but no code, and so do GCN5 and each CDNA.
fn generation(gfx: &Gfx) -> (u32, Option<&'static str>) {
    (
        gfx.major(),
        gfx.architecture().filter(|_| gfx.major() <= 10),
    )
}

fn check_variable(host: &Host, name: &str, gpus: &[Gpu]) -> Option<Problem> {
    let value = host.var(name)?;
    let remove = unset(host.os, name);
    if host.os == Os::Windows {
        return Some(Problem::warning(
            ProblemKind::BadOverride,
            format!("{name} is set, but has no effect on Windows"),
            format!(
                "{remove}, and build for the GPU's own target; TheRock's wheels have kernels for GPUs that the HIP SDK lacks"
            ),
        ));
    }
    let node_names: Vec<String> = gpus
        .iter()
        .filter_map(|gpu| gpu.node.map(per_node))
        .collect();
    if name != VARIABLE && !node_names.iter().any(|known| known == name) {
        let message =
            format!("{name} applies to no GPU: its number is a KFD node's, and CPUs are nodes too");
        let fix = format!("{remove}; the GPUs here take {}", list(&node_names));
        return (!node_names.is_empty())
            .then(|| Problem::warning(ProblemKind::BadOverride, message, fix));
    }
    if Gfx::from_dotted(value).is_some() {
        return None;
    }
    let bare = value.trim().trim_matches(['"', '\'']);
    let spellings = [
        Gfx::from_dotted(bare),
        Gfx::from_dotted(&format!("{bare}.0")),
        Gfx::parse(bare),
        Gfx::parse(&format!("gfx{bare}")),
    ];
    let fix = match spellings.into_iter().flatten().find_map(|gfx| gfx.dotted()) {
        Some(meant) => format!("set {name}={meant}, or {remove}"),
        None => format!("{remove}, or give three decimal numbers, such as 10.3.0 for gfx1030"),
    };
    let message = format!(
        "{name}=\"{}\" is malformed, and the runtime rejects it",
        value.escape_debug()
    );
    Some(Problem::error(ProblemKind::BadOverride, message, fix))
}
