//! The importer, or the error of a build that has none.

use super::settings::Settings;
use crate::SourceError;
#[cfg(feature = "import")]
pub(super) use crate::import::Importer;

#[cfg(feature = "import")]
pub(super) fn new(
    _name: &str,
    title: &str,
    quantization: Option<&str>,
    settings: &Settings,
) -> Result<Importer, SourceError> {
    let mut importer = Importer::new(title, quantization, settings.import_cache()?)?;
    importer.upgrades = !settings.only_looks;
    importer.quantize = settings.quantize;
    Ok(importer)
}

#[cfg(not(feature = "import"))]
pub(super) fn new(
    name: &str,
    _title: &str,
    _quantization: Option<&str>,
    _settings: &Settings,
) -> Result<Importer, SourceError> {
    Err(SourceError::FeatureDisabled {
        name: name.to_owned(),
        feature: "import",
    })
}

#[cfg(not(feature = "import"))]
pub(super) use absent::Importer;

#[cfg(not(feature = "import"))]
mod absent {
    use std::path::{Path, PathBuf};

    use crate::SourceError;
    use crate::store::Reporter;

    /// It has no values, so none of its methods is ever called.
    pub enum Importer {}

    impl Importer {
        pub fn find(&self, _: &Path) -> Option<PathBuf> {
            match *self {}
        }

        pub fn import(&self, _: &Path, _: &mut Reporter<'_>) -> Result<PathBuf, SourceError> {
            match *self {}
        }
    }

    #[cfg(feature = "hub")]
    impl Importer {
        pub fn check_config(&self, _: &Path) -> Result<(), SourceError> {
            match *self {}
        }

        pub fn check_settings(&self, _: &Path) -> Result<(), SourceError> {
            match *self {}
        }

        pub fn guesses_pooling(&self, _: &Path) -> bool {
            match *self {}
        }

        pub fn stems_under(&self, _: &str) -> Vec<String> {
            match *self {}
        }

        pub fn fetched_earlier<'a>(&self, _: &[&'a str]) -> [Vec<&'a str>; 2] {
            match *self {}
        }

        pub fn is_checked(&self, _: &Path) -> bool {
            match *self {}
        }

        pub fn upgrade(
            &self,
            _: PathBuf,
            _: &Path,
            _: &mut Reporter<'_>,
        ) -> Result<PathBuf, SourceError> {
            match *self {}
        }

        pub fn recall(&self, _: &str) -> Option<PathBuf> {
            match *self {}
        }

        pub fn remember(&self, _: &str, _: &Path) {
            match *self {}
        }
    }
}
