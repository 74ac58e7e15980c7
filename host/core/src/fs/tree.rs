//! Visits everything beneath a folder, without following links.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Dir, FileType, Mode, OFlags, openat};
use rustix::io::Errno;

use super::target::{Target, resolve};

pub(super) const LIST: OFlags = OFlags::DIRECTORY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::CLOEXEC);

pub(super) struct Entry<'a> {
    pub(super) folder: &'a Path,
    pub(super) name: &'a OsStr,
    pub(super) inode: u64,
    open: &'a Arc<OwnedFd>,
}

impl Entry<'_> {
    pub(super) fn target(&self) -> Target {
        Target::child(self.folder, self.open, self.name)
    }
}

/// A walk, one folder a step, so that its caller can be timed out between steps. It holds no folder open.
pub(super) struct Tree {
    unvisited: Vec<PathBuf>,
}

impl Tree {
    pub(super) fn beneath(folder: &Path) -> Self {
        Self {
            unvisited: vec![folder.to_owned()],
        }
    }

    /// Visits the entries of the next folder, if it is on `device`. Returns false when there are no more folders.
    pub(super) async fn step<E: From<Errno>>(
        &mut self,
        device: Option<u64>,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        tokio::task::coop::consume_budget().await;
        let Some(path) = self.unvisited.pop() else {
            return Ok(false);
        };
        let target = resolve(&path, false);
        if target.path != path {
            return Err(Errno::AGAIN.into());
        }
        if device.is_some() && device != target.id().map(|(device, _)| device) {
            return Ok(true);
        }
        let (parent, name) = target.place()?;
        let open = Arc::new(openat(parent, name, LIST, Mode::empty())?);
        for found in Dir::read_from(&open)? {
            let found = found?;
            let entry = Entry {
                folder: &path,
                name: OsStr::from_bytes(found.file_name().to_bytes()),
                inode: found.ino(),
                open: &open,
            };
            if entry.name == "." || entry.name == ".." {
                continue;
            }
            if found.file_type() == FileType::Directory
                || (found.file_type() == FileType::Unknown && entry.target().is_folder())
            {
                self.unvisited.push(path.join(entry.name));
            }
            visit(entry)?;
        }
        Ok(true)
    }
}
