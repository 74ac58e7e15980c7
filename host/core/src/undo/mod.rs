//! Keeps what a guest changes or removes, and puts it back.
//!
//! Each changing call has a folder under `undo/`, which holds `journal.jsonl` and numbered copies of files. A line
//! of the journal is written before the change that it describes, so it survives the host's death.

mod journal;
mod revert;
mod shelf;
mod state;

use std::path::PathBuf;

use jiff::Timestamp;
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

pub(crate) use journal::Journal;
pub use revert::{Undo, Undone};
use state::State;

use crate::fs::Target;

const FORMAT: u32 = 1;
const JOURNAL: &str = "journal.jsonl";

const MAX_FILE_BYTES: u64 = 128 << 20;
const MAX_CALL_BYTES: u64 = 512 << 20;

/// The journal's first line.
#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    time: Timestamp,
    #[serde(default)]
    extension: String,
    tool: String,
    project: PathBuf,
}

/// Each line after the first.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    /// What was at a path before the call changed it. A file's copy is named for this line's number.
    Was {
        path: PathBuf,
        state: State,
    },
    Moved {
        from: PathBuf,
        to: PathBuf,
    },
    /// What the call left at each path, so that a later edit can be told from it. Only a finished call has this.
    Left(Vec<(PathBuf, State)>),
}

/// The bytes that a copy of the target takes.
fn size_of(target: &Target) -> u64 {
    target
        .stat
        .ok()
        .filter(|_| target.kind() == Some(FileType::RegularFile))
        .map_or(0, |stat| stat.st_size as u64)
}

/// Whether a call that has the journal so far, if any, has room for a copy of the target.
pub(crate) fn has_room(journal: Option<&Journal>, target: &Target) -> bool {
    let size = size_of(target);
    journal.is_some_and(|journal| journal.has_kept(&target.path))
        || (size <= MAX_FILE_BYTES && journal.map_or(0, Journal::bytes) + size <= MAX_CALL_BYTES)
}
