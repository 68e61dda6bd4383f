//! The failures that any step can have with a file.

use std::path::Path;
use std::{fmt, io};

use rocm_locate::Diagnostic;

pub fn cannot_read(path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    move |error| {
        let cause = format!("cannot read {}: {error}", path.display());
        Diagnostic::new(cause, "restore the file, or rebuild the program").with_source(error)
    }
}

pub fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Diagnostic {
    const FIX: &str = "check the disk's free space and the folder's permissions, and close programs that use the folder";
    move |error| {
        Diagnostic::new(format!("cannot write {}: {error}", path.display()), FIX).with_source(error)
    }
}

pub(crate) fn damaged(path: &Path, how: impl fmt::Display) -> Diagnostic {
    Diagnostic::new(
        format!("{} is damaged: {how}", path.display()),
        "rebuild the program, or reinstall ROCm if the file belongs to it",
    )
}

/// Makes a type display as the [`Diagnostic`] in its `$field`, and have the same source.
#[macro_export]
macro_rules! error_like_diagnostic {
    ($type:ty, $field:tt) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.$field, f)
            }
        }

        impl std::error::Error for $type {
            fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
                std::error::Error::source(&self.$field)
            }
        }
    };
}
