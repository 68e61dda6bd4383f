//! The JSON form. Fields may be added to it, but never renamed or removed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::{Gfx, Install, Origin, PciAddress, Report, Skipped, Version};

const FORMAT_VERSION: u32 = 1;

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )*};
}

macro_rules! as_object {
    ($type:ty, $this:ident => { $($key:ident: $value:expr,)* }) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let $this = self;
                let mut object = serializer.serialize_map(Some([$(stringify!($key)),*].len()))?;
                $(object.serialize_entry(stringify!($key), &$value)?;)*
                object.end()
            }
        }
    };
}

/// serde refuses a path that is not UTF-8, and one such name must not cost the whole report.
fn text(path: &Path) -> Cow<'_, str> {
    path.to_string_lossy()
}

fn texts(paths: &[PathBuf]) -> Vec<Cow<'_, str>> {
    paths.iter().map(|path| text(path)).collect()
}

as_text!(Gfx, Version, PciAddress, Origin);

as_object!(Report, report => {
    format_version: FORMAT_VERSION,
    chosen: report.install().ok().map(|install| text(install.root())),
    installs: report.installs(),
    gpus: &report.gpus()[..],
    targets: report.targets(),
    problems: report.problems(),
    skipped: report.skipped(),
});

as_object!(Install, install => {
    kind: install.kind(),
    root: text(install.root()),
    rocm_version: install.rocm_version(),
    hip_version: install.hip_version(),
    kernel_targets: install.kernel_targets(),
    usable: install.is_usable(),
    problems: install.problems(),
    found_by: install.origin(),
    version_file: install.version_file().map(text),
    compiler: install.compiler().map(text),
    bitcode_dir: install.bitcode_dir().map(text),
    cmake_packages: install.cmake_packages().map(|(name, dir)| (name, text(dir))).collect::<BTreeMap<_, _>>(),
    include_dirs: texts(install.include_dirs()),
    library_dirs: texts(install.library_dirs()),
    rocblas_kernel_dir: install.rocblas_kernel_dir().map(text),
    hipblaslt_kernel_dir: install.hipblaslt_kernel_dir().map(text),
    kernel_pack_dir: install.kernel_pack_dir().map(text),
});

as_object!(Skipped, skipped => {
    path: text(skipped.path()),
    reason: skipped.reason(),
});
