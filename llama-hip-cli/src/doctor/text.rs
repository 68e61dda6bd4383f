//! The findings for a terminal, laid out to follow rocm-locate's report.

use std::fmt::{self, Display, Formatter};

use indicatif::BinaryBytes;
use llama_hip::Diagnostic;

use super::findings::{Backend, Build, Device, Failure, Findings, SelfTest, Speed, Verdict};
use super::settings;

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
        if !self.vulkan_drivers.is_empty() {
            writeln!(f, "\nVulkan drivers")?;
        }
        for driver in &self.vulkan_drivers {
            writeln!(f, "  {driver}")?;
        }
        write!(f, "{}", Results(self))
    }
}

/// The GPUs, and what will run where.
pub struct Results<'a>(pub &'a Findings);

impl Display for Results<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Findings {
            devices,
            failure,
            cpu_reason,
            ..
        } = self.0;
        if !devices.is_empty() {
            writeln!(f, "\nGPUs that llama.cpp lists")?;
        }
        for device in devices {
            write!(f, "{device}")?;
        }
        settings::write(f, "Set for the drivers", &self.0.driver_settings)?;
        writeln!(f, "\nResult")?;
        if let Some(failure) = failure {
            write_failure(f, "  ", "error", failure)?;
        }
        let is_proven = |device: &Device| {
            let has_passed = |backend: &Backend| {
                matches!(
                    backend.verdict,
                    Verdict::Passed | Verdict::NoFlashAttention(_)
                )
            };
            matches!(device.self_test, SelfTest::Passed) || device.backends.iter().any(has_passed)
        };
        match cpu_reason {
            Some(reason) => write_problem(f, "  ", "models run on the CPU", reason),
            None if devices.iter().any(is_proven) => writeln!(f, "  models run on a GPU"),
            None if failure.is_none() => writeln!(f, "  a GPU failed its self-test"),
            None => Ok(()),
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
        (self.blas.iter()).try_for_each(|blas| writeln!(f, "  BLAS       {blas}"))?;
        let has_vulkan = self.modules.iter().any(|module| module.name == "vulkan");
        writeln!(
            f,
            "  Vulkan     {}",
            if has_vulkan { "built" } else { "not built" }
        )?;
        for module in &self.modules {
            let label = format!("{} is not loaded", module.name);
            (module.problem.iter())
                .try_for_each(|problem| write_problem(f, "  ", &label, problem))?;
        }
        Ok(())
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
        for backend in &self.backends {
            write!(f, "{backend}")?;
        }
        match (&self.problem, &self.self_test) {
            (Some(_), _) if !self.backends.is_empty() => Ok(()),
            (Some(problem), _) => write_problem(f, "    ", "unusable", problem),
            (None, SelfTest::Failed(why)) => write_failure(f, "    ", "self-test failed", why),
            (None, SelfTest::Passed) => writeln!(f, "    self-test passed"),
            (None, SelfTest::Skipped) => Ok(()),
        }
    }
}

impl Display for Backend {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut write =
            |label, why| write_problem(f, "    ", &format!("{}: {label}", self.name), why);
        match &self.verdict {
            Verdict::NoFlashAttention(why) => write("passed in part", why),
            Verdict::Failed(why) => write("unusable", why),
            Verdict::Unknown(why) => write("not checked", why),
            Verdict::Passed => writeln!(f, "    {}: passed", self.name),
        }?;
        match &self.speed {
            Some(Speed::Measured {
                bytes_per_second,
                operations_per_second,
            }) => writeln!(
                f,
                "      Q4_K products: {:.1} GB/s with 1 token, {:.0} GFLOPS with 512",
                bytes_per_second / 1e9,
                operations_per_second / 1e9
            ),
            Some(Speed::Unmeasured { message }) => writeln!(f, "      not measured: {message}"),
            None => Ok(()),
        }
    }
}

fn write_failure(f: &mut Formatter<'_>, indent: &str, label: &str, why: &Failure) -> fmt::Result {
    write_problem(f, indent, label, &why.problem)?;
    why.output
        .iter()
        .try_for_each(|line| writeln!(f, "{indent}| {line}"))
}

fn write_problem(
    f: &mut Formatter<'_>,
    indent: &str,
    label: &str,
    why: &Diagnostic,
) -> fmt::Result {
    format!("{label}: {why}")
        .lines()
        .try_for_each(|line| writeln!(f, "{indent}{line}"))
}
