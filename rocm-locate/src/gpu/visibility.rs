//! The variables that hide and reorder GPUs, with the runtime's own rules.

use super::{Gpu, GpuSource, Gpus};
use crate::problem::{list, unset};
use crate::{Host, Os, Problem, ProblemKind, Severity};

const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const CUDA: &str = "CUDA_VISIBLE_DEVICES";

pub(super) fn apply(host: &Host, found: &mut Gpus) {
    let with_value = |name| Some((name, host.var(name)?));
    let rocr = with_value(ROCR).filter(|_| host.os == Os::Linux);
    let hip = with_value(HIP).or_else(|| with_value(CUDA));

    let mut order: Vec<usize> = (0..found.gpus.len())
        .filter(|&index| found.gpus[index].visible)
        .collect();
    let mut problems = Vec::new();
    for (name, value) in rocr.into_iter().chain(hip) {
        let offered: Vec<&Gpu> = order.iter().map(|&index| &found.gpus[index]).collect();
        let kept = if name == ROCR {
            rocr_filter(value, &offered)
        } else {
            hip_filter(host.os, value, &offered)
        };
        let hidden: Vec<_> = (0..offered.len())
            .filter(|at| !kept.contains(at))
            .map(|at| offered[at])
            .collect();
        if !hidden.is_empty() {
            let remark = match name {
                CUDA => ": HIP obeys it too, when HIP_VISIBLE_DEVICES is unset",
                HIP if rocr.is_some() => {
                    ": it numbers the GPUs that ROCR_VISIBLE_DEVICES leaves, from 0"
                }
                _ => "",
            };
            let message = format!(
                "{name}=\"{}\" hides {}{remark}",
                value.escape_debug(),
                list(hidden)
            );
            let all = (0..offered.len())
                .map(|at| at.to_string())
                .collect::<Vec<_>>()
                .join(",");
            let setter = if name == CUDA { HIP } else { name };
            let fix = format!(
                "unless that is meant, {} or set {setter}={all}",
                unset(host.os, name)
            );
            let severity = if kept.is_empty() {
                Severity::Error
            } else {
                Severity::Warning
            };
            problems
                .push(Problem::error(ProblemKind::HiddenGpu, message, fix).with_severity(severity));
        }
        order = kept.into_iter().map(|at| order[at]).collect();
    }
    found.problems.extend(problems);
    for (index, gpu) in found.gpus.iter_mut().enumerate() {
        let position = order.iter().position(|&kept| kept == index);
        gpu.visible = position.is_some();
        gpu.hip_index =
            position.filter(|_| !matches!(gpu.source, GpuSource::Pci | GpuSource::DeviceList));
    }
}

/// The first entry that is bad, out of range or repeated ends the list.
fn rocr_filter(value: &str, gpus: &[&Gpu]) -> Vec<usize> {
    let mut kept = Vec::new();
    for entry in value.split(',').map(str::trim) {
        match by_uuid(entry, gpus).or_else(|| entry.parse().ok()) {
            Some(index) if index < gpus.len() && !kept.contains(&index) => kept.push(index),
            _ => break,
        }
    }
    kept
}

/// The first bad entry ends the list, and repeats are skipped. Windows never reorders.
fn hip_filter(os: Os, value: &str, gpus: &[&Gpu]) -> Vec<usize> {
    let mut kept = Vec::new();
    for entry in value.split(',') {
        let number = entry
            .trim()
            .parse::<usize>()
            .ok()
            .filter(|index| os == Os::Windows || index.to_string() == entry);
        let Some(index) = by_uuid(entry, gpus)
            .or(number)
            .filter(|index| *index < gpus.len())
        else {
            break;
        };
        if !kept.contains(&index) {
            kept.push(index);
        }
    }
    if os == Os::Windows {
        kept.sort_unstable();
    }
    kept
}

/// The one GPU whose UUID starts with `entry`.
fn by_uuid(entry: &str, gpus: &[&Gpu]) -> Option<usize> {
    let starts_with_entry = |gpu: &Gpu| {
        let start = gpu.uuid.as_ref().and_then(|uuid| uuid.get(..entry.len()));
        entry.len() > "GPU-".len() && start.is_some_and(|start| start.eq_ignore_ascii_case(entry))
    };
    let mut matches = (0..gpus.len()).filter(|&index| starts_with_entry(gpus[index]));
    matches.next().filter(|_| matches.next().is_none())
}
