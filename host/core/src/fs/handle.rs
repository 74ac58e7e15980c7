//! What a guest's descriptors stand for, and how its paths are read.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An open file or folder. While it lives it counts against its instance's limit.
pub(super) struct Open {
    pub(super) file: File,
    /// Its size when it was opened.
    pub(super) size: u64,
    pub(super) _counted: Arc<()>,
}

pub(crate) struct Handle {
    /// Where it is. Paths from a folder are resolved afresh from here, so a handle carries no authority over them.
    pub(super) path: PathBuf,
    /// The spellings that it was reached by.
    pub(super) aliases: Vec<PathBuf>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// `/`, or the caller's folder. Having one grants nothing.
    Preopen {
        /// Whether a path from here may really be absolute.
        guess: bool,
    },
    Folder {
        open: Arc<Open>,
        listed: bool,
    },
    File {
        open: Arc<Open>,
        read: bool,
        write: bool,
    },
}

impl Handle {
    /// The folder, if it has been removed. It holds nothing, whatever has taken its name since.
    pub(super) fn removed_folder(&self) -> Option<&File> {
        let Kind::Folder { open, .. } = &self.kind else {
            return None;
        };
        let is_removed = rustix::fs::fstat(&open.file).is_ok_and(|stat| stat.st_nlink == 0);
        is_removed.then_some(&open.file)
    }

    /// The absolute path that the guest means by `path` from this folder.
    pub(super) fn join(&self, path: &str, project: &Path) -> PathBuf {
        match self.kind {
            Kind::Preopen { guess: true } if is_absolute(path, &self.path, project) => {
                Path::new("/").join(path)
            }
            _ => self.path.join(path),
        }
    }
}

/// wasi-libc drops the leading `/` of an absolute path, and without a working directory it leaves a relative one
/// as it is, so the two arrive alike. Either reading is judged in full, so a wrong guess can open no door.
fn is_absolute(path: &str, cwd: &Path, project: &Path) -> bool {
    let mut names = Path::new(path).components();
    let Some(first @ std::path::Component::Normal(_)) = names.next() else {
        return false;
    };
    let exists = |folder: &Path| folder.join(first).symlink_metadata().is_ok();
    Path::new("/").join(path).starts_with(project)
        || (names.next().is_some() && !exists(cwd) && exists(Path::new("/")))
}
