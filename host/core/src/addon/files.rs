//! An add-on's unpacked files, and checking that they are still the ones that were installed.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use portcullis_policy::{Digest, ExtensionName, printable};
use sha2::{Digest as _, Sha256};

use super::Addon;
use crate::home::replace_file;
use crate::install::Store;
use crate::watched::{CLOCK_TICK, age};
use crate::{Error, ErrorKind, Home, Result};

/// Where an archive's files are.
pub(crate) fn folder(home: &Home, archive: Digest) -> PathBuf {
    Store(home).file(archive).with_extension("files")
}

/// Everything in a folder, in a fixed order. No link is followed.
pub(crate) struct Tree<'a> {
    top: &'a Path,
    entries: Vec<(PathBuf, Metadata)>,
}

impl<'a> Tree<'a> {
    pub(crate) fn read(top: &'a Path) -> io::Result<Self> {
        let (mut entries, mut folders) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(top.join(&folder))? {
                let entry = entry?;
                let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
                folders.extend(metadata.is_dir().then(|| path.clone()));
                entries.push((path, metadata));
            }
        }
        entries.sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        Ok(Self { top, entries })
    }

    /// Of every name, kind, executable bit, link target and byte.
    pub(crate) fn digest(&self) -> io::Result<Digest> {
        let (mut all, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
        for (path, metadata) in &self.entries {
            let mut content = Sha256::new();
            if metadata.is_symlink() {
                content.update(fs::read_link(self.top.join(path))?.as_os_str().as_bytes());
            } else if metadata.is_file() {
                let mut file = File::open(self.top.join(path))?;
                while let length @ 1.. = file.read(&mut buffer)? {
                    content.update(&buffer[..length]);
                }
            }
            all.update(Sha256::digest(path.as_os_str().as_bytes()));
            all.update((metadata.mode() & 0o176_100).to_le_bytes());
            all.update(content.finalize());
        }
        Ok(<[u8; 32]>::from(all.finalize()).into())
    }

    /// Of what the kernel changes whenever a file is touched, which no program can set back.
    fn stamp(&self) -> Digest {
        let mut all = Vec::new();
        for (path, file) in &self.entries {
            let changed = [file.ctime(), file.ctime_nsec()].map(i64::cast_unsigned);
            let facts = [file.ino(), file.size(), path.as_os_str().len() as u64];
            all.extend(facts.into_iter().chain(changed).flat_map(u64::to_le_bytes));
            all.extend(path.as_os_str().as_bytes());
        }
        Digest::of(&all)
    }

    fn last_touched(&self) -> Option<&(PathBuf, Metadata)> {
        let by_time = |(_, file): &&(_, Metadata)| (file.ctime(), file.ctime_nsec());
        self.entries.iter().max_by_key(by_time)
    }
}

/// How far a check goes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// Files are hashed only if one has been touched since they last were.
    IfTouched,
    #[cfg_attr(not(feature = "installs"), allow(dead_code))]
    EveryByte,
}

impl Addon {
    pub(crate) fn verify_files(
        &self,
        home: &Home,
        name: &ExtensionName,
        archive: Digest,
        depth: Depth,
    ) -> Result<()> {
        let folder = folder(home, archive);
        let damaged = |how: String| {
            let message = format!(
                "the files in {} are not the ones that were installed as {name}: {}\n  `{}` unpacks them again.",
                folder.display(),
                printable(&how),
                crate::install::Store(home).mending(name)
            );
            Error::new(ErrorKind::Verification, message)
        };
        let tree = Tree::read(&folder).map_err(|cause| damaged(cause.to_string()))?;
        let note = folder.with_extension("verified");
        let verified = format!("1 {} {}", self.files, tree.stamp());
        let is_noted = fs::read(&note).is_ok_and(|noted| noted == verified.as_bytes());
        if is_noted && depth == Depth::IfTouched {
            return Ok(());
        }
        let last = tree.last_touched();
        let is_settled = last.is_none_or(|(_, file)| age(file) >= CLOCK_TICK);
        if tree.digest().map_err(|cause| damaged(cause.to_string()))? != self.files {
            let _ = fs::remove_file(&note);
            return Err(damaged(last.map_or_else(
                || "there are none".to_owned(),
                |(path, _)| format!("the last to be touched was {}", path.display()),
            )));
        }
        if is_settled && !is_noted {
            // Without the note the next start is slower, and nothing else.
            let _ = replace_file(&note, verified.as_bytes());
        }
        Ok(())
    }
}
