//! Tells other processes what is running. Each mark is a locked file, so it goes when its process dies.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use crate::call::new_id;
use crate::{Error, Home, Result};

const FOLDER: &str = "running";

/// A mark that lasts until it is dropped, or its process ends.
pub struct Presence {
    path: PathBuf,
    _locked: File,
}

impl Presence {
    /// Says that an approvals app is showing questions, so that callers wait for its answers.
    pub fn app(home: &Home) -> Result<Self> {
        Self::mark(home, "app")
    }

    /// Says that the host listens on this port, which puts it under the floor.
    pub fn port(home: &Home, port: u16) -> Result<Self> {
        Self::mark(home, &format!("port{port}"))
    }

    pub(crate) fn has_app(home: &Home) -> bool {
        Self::is_marked(home, "app")
    }

    pub(crate) fn has_port(home: &Home, port: u16) -> bool {
        Self::is_marked(home, &format!("port{port}"))
    }

    fn mark(home: &Home, what: &str) -> Result<Self> {
        let folder = home.folder(FOLDER)?;
        let path = folder.join(format!("{what}-{}", new_id()));
        // Locked before it has its name, or it could be taken for a dead one.
        let mark = tempfile::NamedTempFile::new_in(&folder).and_then(|draft| {
            draft.as_file().lock()?;
            Ok(draft.persist(&path)?)
        });
        Ok(Self {
            _locked: mark.map_err(Error::at("write", &path))?,
            path,
        })
    }

    fn is_marked(home: &Home, what: &str) -> bool {
        let marks = fs::read_dir(home.join(FOLDER))
            .into_iter()
            .flatten()
            .flatten();
        let mut marks =
            marks.filter(|mark| mark.file_name().to_string_lossy().split('-').next() == Some(what));
        marks.any(|mark| {
            let alive = File::open(mark.path())
                .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
            if !alive {
                let _ = fs::remove_file(mark.path());
            }
            alive
        })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
