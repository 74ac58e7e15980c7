//! The kept calls, bounded in age, number and size. A folder's name says all that listing and pruning need.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use portcullis_policy::Digest;

use super::JOURNAL;
use crate::{Error, Home, Result};

const MAX_AGE: Duration = Duration::from_hours(7 * 24);
const MAX_CALLS: usize = 1000;
const MAX_BYTES: u64 = 2 << 30;

/// One call's folder: `<microseconds>-<project>-<call>`, and `-<bytes>` once the call has finished.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shelved {
    started: i64,
    pub(super) project: String,
    pub(super) call: String,
    pub(super) bytes: u64,
    finished: bool,
}

pub(super) fn project_key(project: &Path) -> String {
    format!(
        "{:.12}",
        Digest::of(project.as_os_str().as_bytes()).to_string()
    )
}

impl Shelved {
    pub(super) fn new(project: &Path, call: &str) -> Self {
        Self {
            started: Timestamp::now().as_microsecond(),
            project: project_key(project),
            call: call.to_owned(),
            bytes: 0,
            finished: false,
        }
    }

    /// Relative to the home.
    pub(super) fn folder(&self) -> PathBuf {
        let bytes = if self.finished {
            format!("-{}", self.bytes)
        } else {
            String::new()
        };
        format!(
            "undo/{}-{}-{}{bytes}",
            self.started, self.project, self.call
        )
        .into()
    }

    fn named(name: &str) -> Option<Self> {
        let mut parts = name.split('-');
        let (started, project, call) = (
            parts.next()?.parse().ok()?,
            parts.next()?.to_owned(),
            parts.next()?.to_owned(),
        );
        let bytes = parts.next().map(str::parse).transpose().ok()?;
        Some(Self {
            started,
            project,
            call,
            bytes: bytes.unwrap_or(0),
            finished: bytes.is_some(),
        })
    }

    fn is_too_old(&self) -> bool {
        Timestamp::now().as_microsecond() - self.started > MAX_AGE.as_micros() as i64
    }
}

/// Newest first.
fn all(home: &Home) -> Vec<Shelved> {
    let folders = fs::read_dir(home.join("undo"))
        .into_iter()
        .flatten()
        .flatten();
    let mut all: Vec<_> = folders
        .filter_map(|folder| Shelved::named(folder.file_name().to_str()?))
        .collect();
    all.sort_by(|a, b| b.cmp(a));
    all
}

/// The calls that can still be undone, newest first.
pub(super) fn list(home: &Home) -> impl Iterator<Item = Shelved> {
    all(home)
        .into_iter()
        .filter(|shelved| !shelved.is_too_old())
}

/// Marks a call as finished, and drops the oldest calls past the bounds.
pub(super) fn close(home: &Home, shelved: Shelved) -> Result<()> {
    let open = home.join(shelved.folder());
    let closed = Shelved {
        finished: true,
        ..shelved
    };
    fs::rename(&open, home.join(closed.folder())).map_err(Error::at("rename", &open))?;
    // Listing a full shelf costs more than a small edit does, so one small call in sixteen does it.
    if closed.bytes > 1 << 20 || closed.call.ends_with('0') {
        prune(home, MAX_CALLS, MAX_BYTES);
    }
    Ok(())
}

fn prune(home: &Home, max_calls: usize, max_bytes: u64) {
    let mut bytes = 0;
    for (newer, shelved) in all(home).into_iter().enumerate() {
        bytes += shelved.bytes;
        let folder = home.join(shelved.folder());
        let is_running =
            || File::open(folder.join(JOURNAL)).is_ok_and(|journal| journal.try_lock().is_err());
        if (newer >= max_calls || bytes > max_bytes || shelved.is_too_old()) && !is_running() {
            // Another process may be pruning too.
            let _ = fs::remove_dir_all(folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_calls_go_first_by_age_count_and_size() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path()).unwrap();
        for (call, days_old) in ["a", "b", "c", "d", "e"].into_iter().zip([0, 1, 2, 3, 8]) {
            let mut shelved = Shelved {
                bytes: 10,
                finished: true,
                ..Shelved::new(Path::new("/p"), call)
            };
            shelved.started -= days_old * 86_400_000_000;
            home.folder(shelved.folder()).unwrap();
        }
        let after = |max_calls, max_bytes| {
            prune(&home, max_calls, max_bytes);
            all(&home)
                .into_iter()
                .map(|shelved| shelved.call)
                .collect::<String>()
        };
        assert_eq!(list(&home).count(), 4);
        assert_eq!(after(10, 100), "abcd");
        assert_eq!(after(3, 100), "abc");
        assert_eq!(after(10, 25), "ab");
    }
}
