//! An install's two version numbers. Several files state each, and they should agree.

use std::path::PathBuf;

use super::{Install, InstallKind, advice};
use crate::probe::{Probe, file_name, value_of};
use crate::{Problem, ProblemKind, Version};

/// llama.cpp's minimum.
const OLDEST_HIP: Version = Version::new(6, 3, 0);

type Statement = (Version, PathBuf);

pub(super) fn read(probe: &Probe, install: &mut Install) {
    let (rocm, hip) = (
        rocm_statements(probe, install),
        hip_statements(probe, install),
    );
    let in_folder_name = || {
        file_name(&install.root)
            .rsplit('-')
            .next()
            .and_then(Version::parse)
    };
    let names_its_folder = matches!(
        install.kind,
        InstallKind::HipSdk
            | InstallKind::Classic
            | InstallKind::TheRockPackages
            | InstallKind::Nix
    );
    install.rocm_version = rocm
        .first()
        .map(|(version, _)| *version)
        .or_else(|| in_folder_name().filter(|_| names_its_folder));
    install.hip_version = hip.first().map(|(version, _)| *version);
    install.version_file = hip.iter().chain(&rocm).map(|(_, file)| file.clone()).next();

    if let Some(version) = install.hip_version.filter(|version| *version < OLDEST_HIP) {
        let message = format!(
            "HIP {version} in {} is too old: llama.cpp needs 6.3 or later",
            install.root.display()
        );
        install.problems.push(Problem::error(
            ProblemKind::HipTooOld,
            message,
            advice::upgrade(install.kind),
        ));
    }
    if !install.kind.is_distribution() {
        // Only the classic line keeps the two numbers in step.
        let both: Vec<Statement> = rocm
            .first()
            .into_iter()
            .chain(hip.first())
            .cloned()
            .collect();
        let in_step = install.kind == InstallKind::Classic
            && install
                .rocm_version
                .is_some_and(|version| version.release() <= (7, 2));
        let conflict = disagreement(&hip)
            .or_else(|| disagreement(&rocm))
            .or_else(|| disagreement(&both).filter(|_| in_step));
        if let Some(conflict) = conflict.or_else(|| foreign_runtime(probe, install)) {
            let message = format!(
                "parts of different ROCm releases are mixed in {}: {conflict}",
                install.root.display()
            );
            install.problems.push(Problem::warning(
                ProblemKind::MixedReleases,
                message,
                advice::reinstall(install.kind),
            ));
        }
    }
}

fn disagreement(statements: &[Statement]) -> Option<String> {
    let (first, first_file) = statements.first()?;
    let (other, other_file) = statements
        .iter()
        .find(|(version, _)| version.release() != first.release())?;
    Some(format!(
        "{} says {first}, but {} says {other}",
        first_file.display(),
        other_file.display()
    ))
}

/// The runtime's file name carries HIP's major number.
fn foreign_runtime(probe: &Probe, install: &Install) -> Option<String> {
    let hip = install.hip_version?;
    let major_in = |name: &str| {
        let rest = name
            .strip_prefix("libamdhip64.so.")
            .or(name.strip_prefix("amdhip64_"))?;
        rest.split('.').next()?.parse::<u32>().ok()
    };
    let listings: Vec<_> = install
        .library_dirs
        .iter()
        .map(|dir| probe.names(dir))
        .collect();
    let names = listings.iter().flat_map(|listing| listing.iter());
    let runtimes: Vec<(u32, &String)> = names
        .filter_map(|name| Some((major_in(name)?, name)))
        .collect();
    let (_, name) = runtimes
        .iter()
        .min()
        .filter(|_| runtimes.iter().all(|(major, _)| *major != hip.major()))?;
    Some(format!(
        "the headers are HIP {hip}, but the runtime is {name}"
    ))
}

fn three_keys(text: &str, prefix: &str) -> Option<Version> {
    let number = |suffix| {
        value_of(text, &format!("{prefix}_VERSION_{suffix}"))?
            .split('-')
            .next()?
            .parse()
            .ok()
    };
    Some(Version::new(
        number("MAJOR")?,
        number("MINOR")?,
        number("PATCH").unwrap_or(0),
    ))
}

fn statement(
    probe: &Probe,
    file: Option<PathBuf>,
    parse: impl FnOnce(&str) -> Option<Version>,
) -> Option<Statement> {
    let file = file?;
    Some((probe.parse(&file, "version number", parse)?, file))
}

fn file_in(probe: &Probe, install: &Install, name: &str) -> Option<PathBuf> {
    std::iter::once(&install.root)
        .chain(&install.prefixes)
        .find_map(|prefix| probe.first(prefix, &[name]))
}

fn rocm_statements(probe: &Probe, install: &Install) -> Vec<Statement> {
    let file = |name| file_in(probe, install, name);
    // The manifest's keys are optional, so one without a version is not garbled.
    let of_manifest = file("share/therock/therock_manifest.json").and_then(|file| {
        Some((
            Version::parse(value_of(&probe.read(&file)?, "rocm_version")?)?,
            file,
        ))
    });
    let of_header = statement(probe, file("include/rocm-core/rocm_version.h"), |text| {
        three_keys(text, "ROCM")
    });
    [
        statement(probe, file(".info/version"), Version::parse),
        of_header,
        of_manifest,
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn hip_statements(probe: &Probe, install: &Install) -> Vec<Statement> {
    let with_keys = [
        "share/hip/version",
        "bin/.hipVersion",
        "include/hip/hip_version.h",
    ]
    .map(|name| {
        statement(probe, file_in(probe, install, name), |text| {
            three_keys(text, "HIP")
        })
    });
    let cmake_file = install
        .cmake_packages
        .get("hip")
        .map(|dir| dir.join("hip-config-version.cmake"));
    let of_cmake = statement(probe, cmake_file, |text| {
        text.lines()
            .find_map(|line| Version::parse(value_of(line, "PACKAGE_VERSION")?))
    });
    with_keys.into_iter().chain([of_cmake]).flatten().collect()
}
