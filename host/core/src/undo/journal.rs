//! Writes one call's journal.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::FileType;
use rustix::io::Errno;
use serde::Serialize;

use super::shelf::Shelved;
use super::{Entry, FORMAT, Header, JOURNAL, State, has_room, shelf, size_of};
use crate::call::Call;
use crate::fs::Target;
use crate::home::make_private_folder;
use crate::{Error, Home, Result};

pub(crate) struct Journal {
    home: Home,
    shelved: Shelved,
    /// Locked while the call runs, so that it is neither undone nor pruned meanwhile.
    file: File,
    /// Where each line ends.
    ends: Vec<u64>,
    /// What each path held when the call first changed it, since the last rename.
    was: HashMap<PathBuf, State>,
    /// Why a copy failed, where one was tried.
    why_unkept: HashMap<PathBuf, Errno>,
    /// The paths to look at when the call ends, under the names that they have now.
    touched: BTreeSet<PathBuf>,
    /// The rename that was noted last, until it is known to have happened.
    moving: Option<(PathBuf, PathBuf)>,
    has_moved: bool,
}

impl Journal {
    /// If this fails nothing can be kept, which makes every change to an existing file a `delete`.
    pub(crate) fn start(call: &Call) -> io::Result<Self> {
        let home = call.host.home.clone().ok_or(io::ErrorKind::NotFound)?;
        let shelved = Shelved::new(call.project(), &call.id);
        let folder = home.join(shelved.folder());
        make_private_folder(&folder)?;
        let file = File::create(folder.join(JOURNAL))?;
        file.lock()?;
        let mut journal = Self {
            home,
            shelved,
            file,
            ends: Vec::new(),
            was: HashMap::new(),
            why_unkept: HashMap::new(),
            touched: BTreeSet::new(),
            moving: None,
            has_moved: false,
        };
        let header = Header {
            version: FORMAT,
            time: Timestamp::now(),
            extension: call.plugin().name().to_string(),
            tool: call.tool_name.clone(),
            project: call.project().to_owned(),
        };
        journal.append(&header).map(|()| journal)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.shelved.bytes
    }

    pub(super) fn has_kept(&self, path: &Path) -> bool {
        self.was
            .get(path)
            .is_some_and(|state| !matches!(state, State::Unkept { .. }))
    }

    /// Notes what is at a target, with a copy if it is a file. An error means that it could not be put back.
    pub(crate) fn keep(&mut self, target: &Target) -> io::Result<()> {
        self.apply_move();
        if !self.was.contains_key(&target.path) {
            let state = self.copy(target).unwrap_or_else(|cause| {
                self.why_unkept.insert(
                    target.path.clone(),
                    Errno::from_io_error(&cause).unwrap_or(Errno::IO),
                );
                State::unkept(target)
            });
            self.append(&Entry::Was {
                path: target.path.clone(),
                state: state.clone(),
            })?;
            self.was.insert(target.path.clone(), state);
            self.touched.insert(target.path.clone());
        } else if target.stat.is_err() {
            // What takes a removed file's name is another file, which `undo` must not write the old contents into.
            self.append(&Entry::Was {
                path: target.path.clone(),
                state: State::Absent,
            })?;
        }
        if self.has_kept(&target.path) {
            Ok(())
        } else {
            Err((*self.why_unkept.get(&target.path).unwrap_or(&Errno::FBIG)).into())
        }
    }

    fn copy(&mut self, target: &Target) -> io::Result<State> {
        if target.kind() != Some(FileType::RegularFile) {
            return State::of(target, &mut io::sink());
        }
        if !has_room(Some(self), target) {
            return Ok(State::unkept(target));
        }
        let copy = self
            .home
            .join(self.shelved.folder())
            .join(self.ends.len().to_string());
        let state = State::of(target, &mut File::create(&copy)?)
            .inspect_err(|_| drop(fs::remove_file(&copy)))?;
        self.shelved.bytes += size_of(target);
        Ok(state)
    }

    /// Notes a rename that is about to happen.
    pub(crate) fn moving(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.apply_move();
        self.append(&Entry::Moved {
            from: from.to_owned(),
            to: to.to_owned(),
        })?;
        self.moving = Some((from.to_owned(), to.to_owned()));
        Ok(())
    }

    /// Withdraws the rename that was just noted, because it failed.
    pub(crate) fn take_back(&mut self) -> io::Result<()> {
        if self.moving.take().is_some() {
            self.ends.pop();
        }
        self.file.set_len(self.end())
    }

    /// Follows the last rename, now that it has not been taken back.
    fn apply_move(&mut self) {
        let Some((from, to)) = self.moving.take() else {
            return;
        };
        let carried: Vec<PathBuf> = self
            .touched
            .range(from.clone()..)
            .take_while(|path| path.starts_with(&from))
            .cloned()
            .collect();
        for path in carried {
            self.touched.remove(&path);
            self.touched.insert(
                to.iter()
                    .chain(path.strip_prefix(&from).unwrap_or(&path))
                    .collect(),
            );
        }
        self.touched.insert(from);
        self.was.clear();
        self.has_moved = true;
    }

    /// Notes what the call left. A call that left everything as it was leaves nothing to undo.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.apply_move();
        let look = |path: PathBuf| {
            let state = State::named(&path);
            (path, state)
        };
        let left: Vec<_> = std::mem::take(&mut self.touched)
            .into_iter()
            .map(look)
            .collect();
        let folder = self.home.join(self.shelved.folder());
        if !self.has_moved
            && left
                .iter()
                .all(|(path, state)| self.was.get(path) == Some(state))
        {
            return fs::remove_dir_all(&folder).map_err(Error::at("remove", &folder));
        }
        self.append(&Entry::Left(left))
            .map_err(Error::at("finish the undo record in", &folder))?;
        shelf::close(&self.home, self.shelved)
    }

    fn end(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    fn append(&mut self, line: &impl Serialize) -> io::Result<()> {
        let mut json = serde_json::to_vec(line)?;
        json.push(b'\n');
        let start = self.end();
        self.file
            .write_all_at(&json, start)
            .inspect_err(|_| drop(self.file.set_len(start)))?;
        self.ends.push(start + json.len() as u64);
        Ok(())
    }
}
