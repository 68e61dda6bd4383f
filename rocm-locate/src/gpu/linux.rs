//! Linux's GPUs: which of them the runtime can reach, and why not.

use std::io::ErrorKind;
use std::path::Path;

use super::sysfs::{Node, kfd_nodes, pci_gpus, topology};
use super::{Gpu, Gpus, PciAddress, meminfo};
use crate::probe::Probe;
use crate::{Problem, ProblemKind, Severity};

const PASS_DEVICES: &str = "start the container with `--device /dev/kfd --device /dev/dri`";

pub(super) fn discover(probe: &Probe) -> Gpus {
    let mut found = reachable_gpus(probe, kfd_nodes(probe), pci_gpus(probe));
    found.is_complete = probe.exists(&probe.path("/sys/bus"));
    meminfo::add_system_memory(probe, &mut found.gpus);
    found
}

/// Joins the two lists, and numbers the nodes as the runtime does: without those it cannot open.
fn reachable_gpus(probe: &Probe, nodes: Vec<Node>, on_pci_bus: Vec<Gpu>) -> Gpus {
    let obstacles: Vec<_> = nodes
        .iter()
        .map(|node| obstacle(probe, node.render_device.as_ref()?))
        .collect();
    let any_listed = nodes.iter().any(|node| node.gpu.is_some());
    // With none in reach, all stay visible, so that a build in a container still finds its targets.
    let any_reachable = nodes
        .iter()
        .zip(&obstacles)
        .any(|(node, obstacle)| node.gpu.is_some() && obstacle.is_none());
    let severity = if any_reachable {
        Severity::Warning
    } else {
        Severity::Error
    };

    let mut found = Gpus::default();
    let kfd_obstacle = obstacle(probe, &probe.path("/dev/kfd")).filter(|_| any_listed);
    found.problems.extend(kfd_obstacle.clone());
    let mut numbers = 0..;
    for (node, obstacle) in nodes.into_iter().zip(obstacles) {
        let visible = obstacle.is_none() || !any_reachable;
        let number = if visible { numbers.next() } else { None };
        let Some(gpu) = node.gpu else { continue };
        let has_own_fix = |problem: &Problem| {
            kfd_obstacle
                .as_ref()
                .is_none_or(|kfd| kfd.diagnostic.fix != problem.diagnostic.fix)
        };
        if let Some(mut problem) = obstacle.filter(has_own_fix) {
            problem.diagnostic.cause =
                format!("{gpu} is out of reach: {}", problem.diagnostic.cause);
            found.problems.push(problem.with_severity(severity));
        }
        found.gpus.push(Gpu {
            visible,
            node: number,
            ..gpu
        });
    }
    for gpu in on_pci_bus {
        let same_card = |listed: &Gpu| match listed.pci_address {
            Some(address) => Some(address.card()) == gpu.pci_address.map(PciAddress::card),
            None => listed.gfx == gpu.gfx,
        };
        if !found.gpus.iter().any(same_card) {
            found
                .problems
                .push(not_listed(probe, &gpu).with_severity(severity));
            found.gpus.push(Gpu {
                visible: !any_listed,
                ..gpu
            });
        }
    }
    if found.gpus.is_empty() {
        found.problems.push(Problem::error(
            ProblemKind::NoGpu,
            "no AMD GPU was found, in the KFD topology or on the PCI bus",
            "if this machine has one, enable it in the firmware, or pass it into the virtual machine; \
             to build for another machine's GPU, set GGML_GPU_TARGETS",
        ));
    }
    found
}

fn in_container(probe: &Probe) -> bool {
    probe
        .first(&probe.path("/"), &[".dockerenv", "run/.containerenv"])
        .is_some()
        || ["container", "KUBERNETES_SERVICE_HOST"]
            .iter()
            .any(|name| probe.host.unwatched_var(name).is_some())
}

fn obstacle(probe: &Probe, device: &Path) -> Option<Problem> {
    let error = probe.try_device(device).err()?;
    let (state, fix) = match (error.kind(), in_container(probe)) {
        (ErrorKind::ReadOnlyFilesystem, _) => return None,
        (ErrorKind::NotFound, true) => (
            "was not passed into this container".to_owned(),
            PASS_DEVICES.to_owned(),
        ),
        (ErrorKind::NotFound, false) => (
            "does not exist".to_owned(),
            format!("load the driver with `sudo modprobe amdgpu`; in a container, {PASS_DEVICES}"),
        ),
        (ErrorKind::PermissionDenied, true) => (
            "cannot be opened in this container: permission denied".to_owned(),
            format!(
                "{PASS_DEVICES} and `--group-add $(stat -c %g /dev/kfd)` (Podman: `--group-add keep-groups`); \
                 it is the host's group number that counts, not the name"
            ),
        ),
        (ErrorKind::PermissionDenied, false) => (
            "cannot be opened: permission denied".to_owned(),
            "run `sudo usermod -aG render,video $USER`, then log out and in again".to_owned(),
        ),
        _ => (
            format!("cannot be opened: {error}"),
            "see what the driver reports: `sudo dmesg | grep -i -e kfd -e amdgpu`".to_owned(),
        ),
    };
    Some(Problem::error(
        ProblemKind::NoDeviceAccess,
        format!("{} {state}", device.display()),
        fix,
    ))
}

fn not_listed(probe: &Probe, gpu: &Gpu) -> Problem {
    let (state, fix) = if in_container(probe) {
        (
            "this container cannot reach it through /dev/kfd",
            PASS_DEVICES,
        )
    } else if topology(probe).is_none() {
        (
            "the amdgpu driver, which provides /dev/kfd, is not loaded",
            "run `sudo modprobe amdgpu`, and remove any `nomodeset` or blacklisting of amdgpu from the boot options",
        )
    } else {
        (
            "the compute driver behind /dev/kfd does not list it",
            "see why with `sudo dmesg | grep -i -e kfd -e amdgpu`; a new GPU needs a recent kernel and firmware",
        )
    };
    Problem::error(
        ProblemKind::NoDeviceAccess,
        format!("{gpu} is on the PCI bus, but {state}"),
        fix,
    )
}
