//! Chooses between rocBLAS and the built-in BLAS.

use ggml_hip_layout::manifest::{Blas, BlasKind};
use rocm_locate::{Gfx, Install, Problem, ProblemKind};

use crate::settings::BlasMode;

pub fn choose(mode: BlasMode, install: &Install, targets: &[Gfx]) -> Blas {
    let (kind, reason) = match mode {
        BlasMode::Rocblas => (BlasKind::Rocblas, "GGML_HIP_BLAS=rocblas".to_owned()),
        BlasMode::Builtin => (BlasKind::Builtin, "GGML_HIP_BLAS=builtin".to_owned()),
        BlasMode::Auto => match obstacle(install, targets) {
            Some(obstacle) => (BlasKind::Builtin, obstacle),
            None => (
                BlasKind::Rocblas,
                "it has kernels for every target".to_owned(),
            ),
        },
    };
    Blas::new(kind, reason)
}

/// Whether a problem ends once the module does without rocBLAS.
pub fn is_about_rocblas(problem: &Problem) -> bool {
    matches!(problem.kind(), ProblemKind::NoBlas | ProblemKind::NoKernels)
}

/// Why rocBLAS cannot serve every target.
fn obstacle(install: &Install, targets: &[Gfx]) -> Option<String> {
    let problem = (install.problems().iter()).find(|problem| is_about_rocblas(problem))?;
    let unserved: Vec<_> = (targets.iter())
        .filter(|target| !install.serves(target))
        .map(Gfx::as_str)
        .collect();
    Some(
        if problem.kind() == ProblemKind::NoKernels && !unserved.is_empty() {
            format!("rocBLAS has no kernels for {}", unserved.join(", "))
        } else {
            problem.message().to_owned()
        },
    )
}
