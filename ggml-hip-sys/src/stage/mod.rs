//! Folders of native libraries: what they need, and how they are filled. The build script, the
//! loader and the bundler share this module, and each uses a part of it.

pub(crate) mod binary;
mod error;
pub(crate) mod files;
pub(crate) mod folder;
pub(crate) mod imports;
pub(crate) mod kernels;
pub(crate) mod os;
pub(crate) mod record;

pub(crate) use self::error::Error;
pub(crate) use self::os::Os;

pub(crate) fn file_name(path: &std::path::Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
