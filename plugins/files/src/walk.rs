//! Visits the files beneath a folder in order of name, leaving out what is ignored and what the
//! policy would refuse or ask about. Links are never followed.

use std::io;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use portcullis_sdk::fs::{self, Entry, Folder, Kind};
use portcullis_sdk::policy::{self, Action};
use portcullis_sdk::{Error, Result};

use crate::gitignore::Rules;
use crate::report::{count, one_line};

/// Keeps one question to the host small, however large the folder.
const BATCH: usize = 1024;

pub trait Visitor {
    /// Whether to visit or enter an entry, by its path from the start.
    fn wants(&self, relative: &str, kind: Kind) -> bool;
    /// `shown` is the path as the caller would write it.
    fn visit(&mut self, folder: &Folder, name: &str, shown: &str) -> io::Result<()>;
    fn is_done(&self) -> bool;
}

pub struct Walk {
    /// The absolute path of the start.
    pub start: String,
    /// The start as the caller wrote it, ready to go before a name.
    shown: String,
    include_ignored: bool,
    skipped: Skipped,
}

impl Walk {
    /// Gets permission to read beneath `path`.
    pub fn request(path: &str, include_ignored: bool) -> Result<Self> {
        let start = fs::absolute(path)?;
        policy::request(&[Action::read(&start).recursive(true)])?;
        let parts = Path::new(path)
            .components()
            .filter(|part| *part != Component::CurDir);
        let shown = parts
            .collect::<PathBuf>()
            .join("")
            .to_string_lossy()
            .into_owned();
        Ok(Self {
            start,
            shown,
            include_ignored,
            skipped: Skipped::default(),
        })
    }

    /// Returns the notes on what was left out.
    pub fn run(mut self, visitor: &mut dyn Visitor) -> io::Result<String> {
        let folder = Folder::open(&self.start)?;
        let rules = if self.include_ignored {
            Rules::default()
        } else {
            Rules::above(&self.start)
        };
        self.start.truncate(self.start.trim_end_matches('/').len());
        self.enter(&folder, &self.start.clone(), &rules, visitor)?;
        Ok(self.skipped.notes())
    }

    fn enter(
        &mut self,
        folder: &Folder,
        path: &str,
        outer: &Rules,
        visitor: &mut dyn Visitor,
    ) -> io::Result<()> {
        let listing = folder.list()?;
        self.skipped.unnamed += listing.unnamed;
        let rules = if self.include_ignored {
            Rules::default()
        } else {
            outer.inside(path, &listing.entries)
        };
        let relative = self.start.len() + 1;

        for batch in listing.entries.chunks(BATCH) {
            let wanted: Vec<(&Entry, String)> = batch
                .iter()
                .filter(|entry| entry.name != ".git")
                .map(|entry| (entry, [path, "/", &entry.name].concat()))
                .filter(|(entry, path)| {
                    visitor.wants(&path[relative..], entry.kind)
                        && !rules.ignores(path, entry.kind == Kind::Folder)
                })
                .collect();
            let actions: Vec<_> = wanted.iter().map(|(_, path)| Action::read(path)).collect();
            for ((entry, path), allowed) in wanted.iter().zip(policy::allowed(&actions)) {
                let shown = [&self.shown, &path[relative..]].concat();
                let result = match (entry.kind, allowed) {
                    (kind, false) => {
                        self.skipped.refused(kind);
                        continue;
                    }
                    (Kind::Folder, true) => folder
                        .folder(&entry.name)
                        .and_then(|inner| self.enter(&inner, path, &rules, visitor)),
                    (_, true) => visitor.visit(folder, &entry.name, &shown),
                };
                if let Err(error) = result {
                    self.skipped.failed(&shown, error);
                }
                if visitor.is_done() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Skipped {
    files: usize,
    folders: usize,
    pub unnamed: usize,
    failures: usize,
    first_failure: String,
}

impl Skipped {
    fn refused(&mut self, kind: Kind) {
        match kind {
            Kind::Folder => self.folders += 1,
            _ => self.files += 1,
        }
    }

    fn failed(&mut self, path: &str, error: io::Error) {
        if self.failures == 0 {
            self.first_failure = format!("{}: {}", one_line(path), Error::from(error));
        }
        self.failures += 1;
    }

    pub fn notes(&self) -> String {
        let mut notes = String::new();
        let refused = [(self.files, "file"), (self.folders, "folder")].into_iter();
        let refused: Vec<_> = refused
            .filter(|(n, _)| *n > 0)
            .map(|(n, noun)| count(n, noun))
            .collect();
        if !refused.is_empty() {
            let refused = refused.join(" and ");
            notes += &format!("[Skipped {refused} that the policy denies or would ask about.]\n");
        }
        if self.unnamed > 0 {
            notes += &format!(
                "[Skipped {} not written in UTF-8.]\n",
                count(self.unnamed, "name")
            );
        }
        if self.failures > 0 {
            let (paths, first) = (count(self.failures, "path"), &self.first_failure);
            notes += &format!("[Could not read {paths}. The first was {first}]\n");
        }
        notes
    }
}

/// A glob in which `*` stays inside one folder.
pub fn glob_matcher(pattern: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(pattern)
        .literal_separator(true)
        .backslash_escape(true)
        .build();
    let invalid =
        |error: globset::Error| Error::failed(format!("The glob is not valid: {}", error.kind()));
    Ok(glob.map_err(invalid)?.compile_matcher())
}
