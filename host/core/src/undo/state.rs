//! What is at a path, in enough detail to put it back or to notice that it changed.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use portcullis_policy::Digest;
use rustix::fs::{FileType, readlinkat};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::MAX_CALL_BYTES;
use crate::fs::{Target, open_to_read, resolve};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Absent,
    File {
        sha256: Digest,
        mode: u32,
    },
    Folder {
        mode: u32,
    },
    Link {
        to: PathBuf,
    },
    /// Something that cannot be put back: too large, unreadable, or not a file. Its size and time show a change.
    Unkept {
        size: u64,
        modified: (i64, i64),
    },
}

#[allow(
    clippy::unnecessary_cast,
    reason = "the types of `Stat`'s fields differ by platform"
)]
impl State {
    /// Looks at a target, and passes a file's bytes on to `copy`.
    pub(super) fn of(target: &Target, copy: &mut impl Write) -> io::Result<Self> {
        let Ok(stat) = target.stat else {
            return Ok(Self::Absent);
        };
        let mode = stat.st_mode as u32 & 0o7777;
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Self::Folder { mode },
            FileType::Symlink => {
                let (parent, name) = target.place()?;
                Self::Link {
                    to: OsString::from_vec(readlinkat(parent, name, Vec::new())?.into_bytes())
                        .into(),
                }
            }
            FileType::RegularFile if stat.st_size as u64 <= MAX_CALL_BYTES => {
                let mut file = open_to_read(target)?.take(MAX_CALL_BYTES);
                let (mut hash, mut block) = (
                    Sha256::new(),
                    vec![0; (stat.st_size as usize).clamp(4096, 256 << 10)],
                );
                while let read @ 1.. = file.read(&mut block)? {
                    hash.update(&block[..read]);
                    copy.write_all(&block[..read])?;
                }
                Self::File {
                    sha256: <[u8; 32]>::from(hash.finalize()).into(),
                    mode,
                }
            }
            _ => Self::unkept(target),
        })
    }

    /// Looks at a target, keeping nothing.
    pub(super) fn at(target: &Target) -> Self {
        Self::of(target, &mut io::sink()).unwrap_or_else(|_| Self::unkept(target))
    }

    /// What has this very path. Beneath a link there is nothing, whatever the link leads to.
    pub(super) fn named(path: &Path) -> Self {
        match resolve(path, false) {
            target if target.path == path => Self::at(&target),
            _ => Self::Absent,
        }
    }

    pub(super) fn unkept(target: &Target) -> Self {
        let unkept = |stat: rustix::fs::Stat| Self::Unkept {
            size: stat.st_size as u64,
            modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        };
        target.stat.map_or(Self::Absent, unkept)
    }
}
