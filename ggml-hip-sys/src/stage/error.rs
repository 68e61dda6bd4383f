use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot read {path}: {cause}\nfix: restore the file, or rebuild the program")]
    Read { path: PathBuf, cause: io::Error },

    #[error(
        "cannot write {path}: {cause}\n\
         fix: check the disk's free space and the folder's permissions, and close programs that use the folder"
    )]
    Write { path: PathBuf, cause: io::Error },

    #[error(
        "{path} is damaged: {cause}\n\
         fix: rebuild the program, or reinstall ROCm if the file belongs to it"
    )]
    Damaged { path: PathBuf, cause: String },

    #[error(
        "{needed_by} needs {name}, which was not found\n\
         fix: install the package that holds {name}; ROCm's libraries must all come from one release"
    )]
    Missing { name: String, needed_by: PathBuf },

    #[error(
        "LLAMA_HIP_LIB_DIR is {dir}, which does not hold {name}\n\
         fix: unset it, or set it to the folder of a bundle or of another build's libraries"
    )]
    NotALibraryFolder { dir: PathBuf, name: String },
}

impl Error {
    pub fn read(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Read {
            path: path.into(),
            cause,
        }
    }

    pub fn write(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Write {
            path: path.into(),
            cause,
        }
    }
}
