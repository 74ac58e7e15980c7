//! The `list` and `glob` tools: files by name.

use std::io::{self, ErrorKind};
use std::path::Path;

use globset::GlobMatcher;
use portcullis_sdk::fs::{self, Folder, Kind};
use portcullis_sdk::{Context, Error, Result};

use crate::report::Report;
use crate::walk::{Skipped, Visitor, Walk, glob_matcher};

const MAX_LISTED: u32 = 10_000;

pub fn list(path: &str) -> Result<String> {
    let listing = Folder::open(&fs::absolute(path)?)
        .and_then(|folder| folder.list())
        .context(path)?;
    let mut report = Report::new(MAX_LISTED)?;
    for entry in &listing.entries {
        let mark = match entry.kind {
            Kind::Folder => "/",
            Kind::Link => "@",
            Kind::File | Kind::Other => "",
        };
        report.add(&entry.name, mark);
    }
    let mut skipped = Skipped::default();
    skipped.unnamed = listing.unnamed;
    Ok(report.finish(
        "The folder is empty.",
        "Use glob to pick names.",
        &skipped.notes(),
    ))
}

pub fn glob(pattern: &str, path: &str, limit: u32, include_ignored: bool) -> Result<String> {
    let (fixed, rest) = split_fixed_folders(pattern);
    if rest.is_empty() {
        return Err(Error::failed(format!(
            "The glob names no file. Try `{pattern}**`."
        )));
    }
    let mut names = Names {
        pattern: glob_matcher(rest)?,
        depth: (!rest.contains("**")).then(|| rest.matches('/').count()),
        report: Report::new(limit)?,
    };
    let base = if fixed.starts_with("~/") { "" } else { path };
    let start = Path::new(base).join(fixed).to_string_lossy().into_owned();
    let notes = match Walk::request(&start, include_ignored)?.run(&mut names) {
        Err(error) if error.kind() == ErrorKind::NotFound && !fixed.is_empty() => {
            format!("[There is no folder {fixed}.]\n")
        }
        notes => notes.context(path)?,
    };
    let nothing = match names.depth {
        Some(0) if fixed.is_empty() => {
            "No files match. Start the pattern with `**/` to look in subfolders."
        }
        _ => "No files match.",
    };
    Ok(names
        .report
        .finish(nothing, "Narrow the pattern, or raise `limit`.", &notes))
}

/// The folders before the first wildcard, which is where the walk can start, and the rest.
fn split_fixed_folders(pattern: &str) -> (&str, &str) {
    let literal = pattern
        .split(['*', '?', '[', '{', '\\'])
        .next()
        .unwrap_or_default();
    pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1))
}

struct Names {
    pattern: GlobMatcher,
    /// How many folders deep a match can lie, if that is bounded.
    depth: Option<usize>,
    report: Report,
}

impl Visitor for Names {
    fn wants(&self, relative: &str, kind: Kind) -> bool {
        match kind {
            Kind::Folder => self
                .depth
                .is_none_or(|depth| relative.matches('/').count() < depth),
            _ => self.pattern.is_match(relative),
        }
    }

    fn visit(&mut self, _: &Folder, _: &str, shown: &str) -> io::Result<()> {
        self.report.add(shown, "");
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.report.is_cut()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_walk_starts_at_the_last_folder_before_a_wildcard() {
        assert_eq!(split_fixed_folders("src/a/*.rs"), ("src/a/", "*.rs"));
        assert_eq!(split_fixed_folders("src/a*/b.rs"), ("src/", "a*/b.rs"));
        assert_eq!(split_fixed_folders("/a.rs"), ("/", "a.rs"));
        assert_eq!(split_fixed_folders("{a,b}/c"), ("", "{a,b}/c"));
    }
}
