//! The findings for a terminal, laid out to follow rocm-locate's report.

use std::fmt::{self, Display, Formatter};

use indicatif::BinaryBytes;

use super::findings::{Build, Device, Failure, Findings, SelfTest};
use crate::problem::Problem;

impl Display for Findings {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "\nThis build")?;
        writeln!(f, "  llama-hip  {}", env!("CARGO_PKG_VERSION"))?;
        if let Some(build) = &self.build {
            write!(f, "{build}")?;
        }
        if !self.rocm_libraries.is_empty() {
            writeln!(f, "\nROCm libraries loaded")?;
        }
        for library in &self.rocm_libraries {
            let version = library.version.as_deref().unwrap_or("no version");
            writeln!(f, "  {} ({version})", library.path)?;
        }
        if !self.devices.is_empty() {
            writeln!(f, "\nGPUs that llama.cpp lists")?;
        }
        for device in &self.devices {
            write!(f, "{device}")?;
        }
        writeln!(f, "\nResult")?;
        let is_failed = |device: &Device| matches!(device.self_test, SelfTest::Failed(_));
        match (&self.failure, &self.cpu_reason) {
            (Some(failure), _) => write_failure(f, "  ", "error", failure),
            (None, Some(reason)) => write_problem(f, "  ", "models run on the CPU", reason),
            _ if self.devices.iter().any(is_failed) => writeln!(f, "  a GPU failed its self-test"),
            _ => writeln!(f, "  models run on a GPU"),
        }
    }
}

impl Display for Build {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut hip = match self.hip_targets.as_deref() {
            None => "unknown targets".into(),
            Some([]) => "not built".into(),
            Some(targets) => targets.join(", "),
        };
        if let Some(version) = &self.rocm_version {
            hip += &format!(" (ROCm: {version})");
        }
        let cpu = format!("{} {}", self.cpu, self.cpu_features.join(" "));
        writeln!(f, "  llama.cpp  {}", self.llama_cpp)?;
        writeln!(f, "  libraries  {}", self.folder)?;
        writeln!(f, "  CPU        {}", cpu.trim_end())?;
        writeln!(f, "  HIP        {hip}")?;
        (self.blas.iter()).try_for_each(|blas| writeln!(f, "  BLAS       {blas}"))
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let memory = self.memory_free.zip(self.memory_total);
        let details = [
            Some(self.backend.clone()),
            self.gfx.clone(),
            self.integrated.then(|| "integrated".into()),
            memory.map(|(free, all)| format!("{} of {} free", BinaryBytes(free), BinaryBytes(all))),
        ];
        let details: Vec<_> = details.into_iter().flatten().collect();
        writeln!(
            f,
            "  {}: {} ({})",
            self.index,
            self.name,
            details.join(", ")
        )?;
        match (&self.problem, &self.self_test) {
            (Some(problem), _) => write_problem(f, "    ", "unusable", problem),
            (None, SelfTest::Failed(why)) => write_failure(f, "    ", "self-test failed", why),
            (None, SelfTest::Passed) => writeln!(f, "    self-test passed"),
            (None, SelfTest::Skipped) => Ok(()),
        }
    }
}

fn write_failure(f: &mut Formatter<'_>, indent: &str, label: &str, why: &Failure) -> fmt::Result {
    write_problem(f, indent, label, &why.problem)?;
    why.output
        .iter()
        .try_for_each(|line| writeln!(f, "{indent}| {line}"))
}

fn write_problem(f: &mut Formatter<'_>, indent: &str, label: &str, why: &Problem) -> fmt::Result {
    format!("{label}: {why}")
        .lines()
        .try_for_each(|line| writeln!(f, "{indent}{line}"))
}
