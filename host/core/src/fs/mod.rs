//! The file gate. Each operation is resolved to an open folder and a name in it, judged by where that really is,
//! and carried out on that same folder and name.

mod changes;
mod errno;
mod handle;
mod judge;
mod metadata;
mod open;
mod other_names;
mod streams;
mod target;
mod tree;
mod viewpoint;
mod wasi;

use std::collections::HashSet;

pub(crate) use errno::FsError;
pub(crate) use handle::Handle;
pub(crate) use judge::stamp;
pub(crate) use open::{Opening, open_to_read};
pub(crate) use target::{Target, resolve};
pub(crate) use viewpoint::Viewpoint;
pub(crate) use wasi::link;

use crate::Result;
use crate::undo::Journal;

/// A file's device and inode.
type FileId = (u64, u64);

/// What one call has done with files so far.
#[derive(Default)]
pub(crate) struct Files {
    /// What the call itself made. Changing or removing these loses nothing, so it is only a write.
    made: HashSet<FileId>,
    journal: Option<Journal>,
    names: other_names::Names,
}

impl Files {
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.journal.take().map_or(Ok(()), Journal::finish)
    }
}
