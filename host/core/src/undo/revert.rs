//! Puts back what one call changed.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use portcullis_policy::printable;

use super::shelf::{self, project_key};
use super::{Entry, FORMAT, Header, JOURNAL, State};
use crate::fs::resolve;
use crate::home::read_stored;
use crate::{AuditSink, Error, ErrorKind, Home, Record, Result};

/// The calls whose changes are kept in a home.
pub struct Undo<'a>(pub(crate) &'a Home, pub(crate) Option<&'a dyn AuditSink>);

/// What an undo did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Undone {
    /// The call that was undone.
    pub call: String,
    /// Its tool.
    pub tool: String,
    /// One line for each thing that was put back. They are safe to print.
    pub steps: Vec<String>,
    /// One line for each thing that was not, or that needs a look.
    pub warnings: Vec<String>,
}

impl Undo<'_> {
    /// The ids of the calls that can be undone.
    pub fn calls(&self) -> HashSet<String> {
        shelf::list(self.0).map(|shelved| shelved.call).collect()
    }

    /// Undoes the last call that changed files in a project.
    pub fn last(&self, project: &Path) -> Result<Undone> {
        let project = project_key(project);
        self.revert(
            |shelved| shelved.project == project,
            "there is nothing to undo in this project",
        )
    }

    /// Undoes a call, by the id that the audit gives it.
    pub fn call(&self, id: &str) -> Result<Undone> {
        let missing = format!(
            "nothing is kept for a call `{}`: it changed no file, was undone already, or is too old",
            printable(id)
        );
        self.revert(|shelved| shelved.call == id, &missing)
    }

    fn revert(&self, wanted: impl FnMut(&shelf::Shelved) -> bool, missing: &str) -> Result<Undone> {
        let _one_at_a_time = self.0.lock("undo")?;
        let shelved = shelf::list(self.0)
            .find(wanted)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, missing))?;
        let folder = self.0.join(shelved.folder());
        let journal = folder.join(JOURNAL);
        let (header, mut entries, ends) = read_journal(&journal, &shelved.call)?;
        // Each line goes once it is undone, so that an undo which is cut short goes on from there.
        let cut_after = |line: usize| {
            let file = File::options().write(true).open(&journal);
            file.and_then(|file| file.set_len(ends[line]))
                .map_err(Error::at("write", &journal))
        };
        let left = entries.pop_if(|entry| matches!(entry, Entry::Left(_)));
        let mut revert = Revert {
            folder: &folder,
            header: &header,
            call: &shelved.call,
            unsure: left.is_none(),
            steps: Vec::new(),
            warnings: Vec::new(),
        };
        if let Some(Entry::Left(left)) = &left {
            revert.refuse_later_edits(left, &entries)?;
        }
        if let Some((audit, header)) = self.1.zip(header.as_ref()) {
            let record = Record::of_undo(
                &shelved.call,
                &header.project,
                &header.extension,
                &header.tool,
            );
            audit.record(&[record]).map_err(Error::unaudited)?;
        }
        for (index, entry) in entries.iter().enumerate().rev() {
            cut_after(index + 1)?;
            match entry {
                Entry::Was { path, state } => revert
                    .restore(path, state, index + 1)
                    .map_err(Error::at("restore", path))?,
                Entry::Moved { from, to } => revert
                    .move_back(from, to)
                    .map_err(Error::at("move back", to))?,
                Entry::Left(_) => {}
            }
        }
        if !entries.is_empty() {
            cut_after(0)?;
        }
        let Revert {
            steps, warnings, ..
        } = revert;
        fs::remove_dir_all(&folder).map_err(Error::at("remove", &folder))?;
        Ok(Undone {
            call: shelved.call,
            tool: header.map_or_else(String::new, |header| header.tool),
            steps,
            warnings,
        })
    }
}

/// A host that was killed may have written only part of a line, even of the first. That change had not begun.
/// The numbers are where each line ends.
fn read_journal(path: &Path, call: &str) -> Result<(Option<Header>, Vec<Entry>, Vec<u64>)> {
    let mut text = Vec::new();
    match File::open(path) {
        Ok(file) if file.try_lock().is_err() => {
            return Err(Error::failed(format!(
                "call {call} is still running, or waiting for an answer"
            )));
        }
        Ok(mut file) => file
            .read_to_end(&mut text)
            .map_err(Error::at("read", path))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
        Err(error) => return Err(Error::at("read", path)(error)),
    };
    let mut lines = text
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    let ends = lines.clone().scan(0, |end, line| {
        *end += line.len() as u64;
        Some(*end)
    });
    let header = lines
        .next()
        .map(|line| read_stored(path, line, FORMAT))
        .transpose()?;
    Ok((
        header,
        lines
            .map(|line| serde_json::from_slice(line).map_err(Error::at("read", path)))
            .collect::<Result<_>>()?,
        ends.collect(),
    ))
}

struct Revert<'a> {
    folder: &'a Path,
    header: &'a Option<Header>,
    call: &'a str,
    /// The call, or an undo of it, was cut short, so what is there now may or may not be a later edit.
    unsure: bool,
    steps: Vec<String>,
    warnings: Vec<String>,
}

impl Revert<'_> {
    fn shown(&self, path: &Path) -> String {
        let inside = self
            .header
            .as_ref()
            .and_then(|header| path.strip_prefix(&header.project).ok());
        printable(&inside.unwrap_or(path).to_string_lossy()).into_owned()
    }

    /// A path may be as the call left it, or already as it was.
    fn refuse_later_edits(&self, left: &[(PathBuf, State)], entries: &[Entry]) -> Result<()> {
        let is_as_it_was = |path: &Path, now: &State| {
            let has_moves = entries
                .iter()
                .any(|entry| matches!(entry, Entry::Moved { .. }));
            !has_moves && entries.iter().any(|entry| matches!(entry, Entry::Was { path: kept, state } if kept == path && state == now))
        };
        let mut edited = left.iter().filter(|(path, state)| {
            let now = State::named(path);
            let is_redirected = resolve(path, false).path != *path && *state != State::Absent;
            is_redirected || (now != *state && !is_as_it_was(path, &now))
        });
        let Some((path, _)) = edited.next() else {
            return Ok(());
        };
        Err(Error::failed(format!(
            "{} has changed since call {}, and undoing it would lose that edit. Nothing was changed.\n  The earlier contents are in {}",
            self.shown(path),
            self.call,
            self.folder.display()
        )))
    }

    /// Makes the folder for a path. One that has become a link would send our write somewhere that was never judged.
    fn prepare(path: &Path) -> io::Result<()> {
        if resolve(path, false).path != path {
            return Err(io::Error::other("a folder above it has become a link"));
        }
        fs::create_dir_all(path.parent().unwrap_or(path))
    }

    /// Copies a file to a free name beside it.
    fn set_aside(&self, path: &Path) -> io::Result<PathBuf> {
        let mut aside = path.with_added_extension(format!("before-undo-{}", self.call));
        while aside.symlink_metadata().is_ok() {
            aside.add_extension("again");
        }
        let (mut file, mut copy) = (File::open(path)?, File::create_new(&aside)?);
        copy.set_permissions(file.metadata()?.permissions())
            .and_then(|()| io::copy(&mut file, &mut copy))
            .inspect_err(|_| drop(fs::remove_file(&aside)))?;
        Ok(aside)
    }

    fn restore(&mut self, path: &Path, was: &State, line: usize) -> io::Result<()> {
        let now = State::at(&resolve(path, false));
        let shown = self.shown(path);
        if now == *was {
            return Ok(());
        }
        if let State::Unkept { .. } = was {
            self.warnings.push(format!(
                "could not restore {shown}: no copy of it could be kept"
            ));
            return Ok(());
        }
        Self::prepare(path)?;
        if self.unsure && matches!(now, State::File { .. } | State::Unkept { .. }) {
            let aside = self.set_aside(path)?;
            self.warnings.push(format!(
                "kept {}, because the call or an undo of it was cut short, and this may be a later edit",
                self.shown(&aside)
            ));
        }
        match (&now, was) {
            // Written in place, so that its owner and its hard links stay.
            (State::Absent, _)
            | (State::File { .. }, State::File { .. })
            | (State::Folder { .. }, State::Folder { .. }) => {}
            (State::Folder { .. }, State::Absent) if fs::read_dir(path)?.next().is_some() => {
                self.warnings.push(format!(
                    "left the folder {shown}, which now holds other files"
                ));
                return Ok(());
            }
            (State::Folder { .. }, _) => fs::remove_dir(path)?,
            _ => fs::remove_file(path)?,
        }
        match was {
            State::File { mode, .. } => {
                let (mut copy, mut file) = (
                    File::open(self.folder.join(line.to_string()))?,
                    File::create(path)?,
                );
                file.set_permissions(Permissions::from_mode(*mode))?;
                io::copy(&mut copy, &mut file)?;
            }
            State::Folder { mode } => fs::create_dir_all(path)
                .and_then(|()| fs::set_permissions(path, Permissions::from_mode(*mode)))?,
            State::Link { to } => symlink(to, path)?,
            State::Absent | State::Unkept { .. } => {}
        }
        self.steps.push(format!(
            "{} {shown}",
            if *was == State::Absent {
                "removed"
            } else {
                "restored"
            }
        ));
        Ok(())
    }

    fn move_back(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        // The host may have died between noting the rename and making it.
        if from.symlink_metadata().is_err() && to.symlink_metadata().is_ok() {
            Self::prepare(to).and_then(|()| Self::prepare(from))?;
            fs::rename(to, from)?;
            self.steps.push(format!(
                "moved {} back to {}",
                self.shown(to),
                self.shown(from)
            ));
        } else if !self.unsure {
            self.warnings.push(format!(
                "could not move {} back: it is no longer there",
                self.shown(to)
            ));
        }
        Ok(())
    }
}
