//! Remembers which files a snapshot was made from, so that each call can tell cheaply whether one changed.

#[cfg(target_os = "linux")]
mod alarm;

use std::ffi::CString;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A cloned project chooses what its settings file is, so it could be endless.
const MAX_BYTES: u64 = 32 << 20;

/// Two writes within one tick of the kernel's clock can leave a file with the same times.
pub(crate) const CLOCK_TICK: Duration = Duration::from_millis(12);

/// What changes whenever a file does.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

#[derive(Default)]
pub(crate) struct Watched {
    files: Vec<(CString, Option<Stamp>)>,
    unsettled: bool,
    #[cfg(target_os = "linux")]
    alarm: parking_lot::Mutex<alarm::Alarm>,
}

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl Watched {
    /// Reads a file and watches it. A missing file is `None`, and is watched for appearing.
    pub(crate) fn read(&mut self, path: &Path) -> Result<Option<Vec<u8>>> {
        let (bytes, metadata) = read_plain_file(path, MAX_BYTES)
            .map_err(unreadable(path))?
            .unzip();
        self.watch(path, metadata).map(|_| bytes)
    }

    /// Watches a file without reading it.
    pub(crate) fn stamp(&mut self, path: &Path) -> Result<Option<Stamp>> {
        let metadata = unless_missing(path.metadata());
        // A file that cannot be looked at now is tried again at the next call.
        self.unsettled |= metadata.is_err();
        self.watch(path, metadata.map_err(unreadable(path))?)
    }

    /// The stamp of the one file that was read, if any later change is sure to alter it.
    pub(crate) fn into_settled_stamp(mut self) -> Option<Stamp> {
        self.files.pop().filter(|_| !self.unsettled)?.1
    }

    fn watch(&mut self, path: &Path, metadata: Option<Metadata>) -> Result<Option<Stamp>> {
        let name = CString::new(path.as_os_str().as_bytes())
            .map_err(|nul| unreadable(path)(nul.into()))?;
        self.unsettled |= metadata
            .as_ref()
            .is_some_and(|metadata| age(metadata) < CLOCK_TICK);
        let stamp = metadata.as_ref().map(Stamp::of);
        match self.files.iter().find(|(watched, _)| *watched == name) {
            // The global settings are read again as a possible overlay, and may have been saved in between.
            Some((_, first)) => self.unsettled |= *first != stamp,
            None => self.files.push((name, stamp.clone())),
        }
        Ok(stamp)
    }

    pub(crate) fn unchanged(&self) -> bool {
        #[cfg(target_os = "linux")]
        if let Some(mut alarm) = self.alarm.try_lock() {
            let names = self.files.iter().map(|(name, _)| name.as_bytes());
            let files = names.map(|name| Path::new(std::ffi::OsStr::from_bytes(name)));
            return alarm.unless_silent(files, || self.look_unchanged());
        }
        self.look_unchanged()
    }

    #[allow(
        clippy::unnecessary_cast,
        reason = "the types of these fields differ by platform"
    )]
    fn look_unchanged(&self) -> bool {
        use rustix::io::Errno;
        !self.unsettled
            && self
                .files
                .iter()
                .all(|(path, stamp)| match rustix::fs::stat(path) {
                    Ok(now) => {
                        let changed = (now.st_ctime as i64, now.st_ctime_nsec as i64);
                        *stamp
                            == Some(Stamp {
                                inode: now.st_ino as u64,
                                size: now.st_size as u64,
                                changed,
                            })
                    }
                    Err(Errno::NOENT | Errno::NOTDIR) => stamp.is_none(),
                    Err(_) => false,
                })
    }
}

/// How long ago the file last changed.
pub(crate) fn age(metadata: &Metadata) -> Duration {
    let changed =
        UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
    SystemTime::now()
        .duration_since(changed)
        .unwrap_or_else(|ahead| ahead.duration())
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::usage(Error::at("read", path)(cause))
}

fn unless_missing<T>(found: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match found {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        found => found.map(Some),
    }
}

/// Reads a file of at most `limit` bytes, and never waits on a pipe.
pub(crate) fn read_plain_file(path: &Path, limit: u64) -> io::Result<Option<(Vec<u8>, Metadata)>> {
    let Some(file) = unless_missing(
        File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(path),
    )?
    else {
        return Ok(None);
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over the limit of {} MiB", limit >> 20),
        ));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(Some((bytes, metadata)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_between_two_reads_of_a_file_is_a_change() {
        let (file, mut watched) = (tempfile::NamedTempFile::new().unwrap(), Watched::default());
        for text in ["old", "new"] {
            std::fs::write(&file, text).unwrap();
            std::thread::sleep(2 * CLOCK_TICK);
            watched.read(file.path()).unwrap();
        }
        assert!(!watched.unchanged());
    }
}
