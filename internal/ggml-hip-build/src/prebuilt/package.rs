//! Finds a ready-built package, checks it against its hashes, and unpacks it into the cache.
//!
//! It is taken from `LLAMA_HIP_VENDOR`, else from beside ggml-hip-sys, where `cargo vendor` and
//! `cargo fetch` put it, else from Cargo's other downloads, else it is downloaded.

use std::fs;
use std::path::{Path, PathBuf};

use ggml_hip_layout::pack::{self, Pack};
use ggml_hip_layout::unpack;

use super::index::Package;
use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Diagnostic, Result};
use crate::{fetch, tree};

impl Package {
    /// The unpacked crate, or else why it cannot be had.
    pub(super) fn locate(&self, env: &Env, crate_dir: &Path) -> Result<Result<PathBuf, String>> {
        let Self { name, version, .. } = self;
        let vendored = env.folder_setting("LLAMA_HIP_VENDOR")?;
        let holds_packs = |folder: &PathBuf| {
            (self.packs.keys()).any(|pack| folder.join(self.file_name(pack)).is_file())
        };
        let in_registry = || {
            let downloads = fetch::downloaded(env, name, version).into_iter();
            downloads.map(|download| download.folder).find(holds_packs)
        };
        let present = (vendored.as_deref().into_iter().chain(crate_dir.parent()))
            .flat_map(|crates| [crates.join(format!("{name}-{version}")), crates.join(name)])
            .find(holds_packs)
            .or_else(in_registry);
        if let Some(folder) = present {
            return Ok(Ok(folder));
        }
        let from = Path::new(env.get("OUT_DIR").unwrap_or_default());
        let said = match fetch::download(env, name, version, from) {
            Ok(()) => match in_registry() {
                Some(folder) => return Ok(Ok(folder)),
                None => "it is not among Cargo's downloads".to_owned(),
            },
            // Cargo has compared the archive with the registry's own hash.
            Err(said) if said.contains("failed to verify the checksum") => {
                return Err(self.refusal(&said));
            }
            Err(said) => said,
        };
        Ok(Err(format!(
            "Cargo could not download {name} {version}:\n{said}"
        )))
    }

    /// The bytes of one pack of the crate in `folder`, and its files in the cache.
    pub(super) fn unpack(
        &self,
        name: &str,
        folder: &Path,
        cache: &Cache,
    ) -> Result<(Vec<u8>, Vec<PathBuf>)> {
        let path = folder.join(self.file_name(name));
        let bytes = fs::read(&path).unwrap_or_default();
        let hash = tree::sha256(&bytes);
        if self.packs.get(name) != Some(&hash) {
            return Err(self.refusal(&format!("{} has the SHA-256 {hash}", path.display())));
        }
        let entry = cache.hold("lib", &format!("{name}-{}", &hash[..16]));
        let unpacked = Pack::parse_all(&bytes).and_then(|packs| {
            unpack::restore(&entry, &packs)?;
            let files = packs.iter().flat_map(|pack| &pack.files);
            Ok(files.map(|file| entry.join(&file.name)).collect())
        });
        match unpacked {
            Ok(files) => Ok((bytes, files)),
            Err(pack::Error::Damaged(how)) => Err(self.refusal(&how)),
            Err(pack::Error::Unwritable(why)) => Err(why),
        }
    }

    fn refusal(&self, sign: &str) -> Diagnostic {
        let Self { name, version, .. } = self;
        Diagnostic::new(
            format!("{name} {version} does not match its published hash: {sign}"),
            "delete that crate from Cargo's registry/cache and registry/src folders, or vendor it again; \
             if it still differs, distrust its source, and build with GGML_PREBUILT=off",
        )
    }
}
