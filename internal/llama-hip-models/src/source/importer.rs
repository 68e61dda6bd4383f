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

    macro_rules! methods {
        ($($name:ident($($type:ty),*) -> $result:ty;)*) => {
            #[allow(dead_code, clippy::extra_unused_lifetimes, reason = "some serve only the hub")]
            impl Importer {$(
                pub fn $name<'a>(&self, $(_: $type),*) -> $result {
                    match *self {}
                }
            )*}
        };
    }

    methods! {
        find(&Path) -> Option<PathBuf>;
        import(&Path, &mut Reporter<'_>) -> Result<PathBuf, SourceError>;
        quantize_gguf(&Path, &mut Reporter<'_>) -> Result<PathBuf, SourceError>;
        upgrade(PathBuf, &Path, &mut Reporter<'_>) -> Result<PathBuf, SourceError>;
        check_config(&Path) -> Result<(), SourceError>;
        check_settings(&Path) -> Result<(), SourceError>;
        guesses_pooling(&Path) -> bool;
        stems_under(&str) -> Vec<String>;
        fetched_earlier(&[&'a str]) -> [Vec<&'a str>; 2];
        is_checked(&Path) -> bool;
        recall(&str) -> Option<PathBuf>;
        remember(&str, &Path) -> ();
    }
}
