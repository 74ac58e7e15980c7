//! Expands a glob as `sh` does: one folder at a time, in order, and with dot files only if named.

use std::io::ErrorKind;
use std::path::Path;

use glob::{MatchOptions, Pattern};
use portcullis_sdk::fs::{Folder, Kind};
use portcullis_sdk::{Error, Result};

/// More than any program could be given.
const MAX_PATHS: usize = 100_000;

pub fn expand(pattern: &str, cwd: &str) -> Result<Vec<String>> {
    let options = MatchOptions {
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let full = |path: &str| Path::new(cwd).join(path).to_string_lossy().into_owned();
    let mut paths = vec![String::new()];
    let mut unchecked = false;
    for part in pattern.split_inclusive('/') {
        let (name, slash) = part
            .strip_suffix('/')
            .map_or((part, ""), |name| (name, "/"));
        let Some(matcher) = matcher(name) else {
            paths.iter_mut().for_each(|path| path.push_str(part));
            unchecked = true;
            continue;
        };
        unchecked = false;
        for folder in std::mem::take(&mut paths) {
            let listing =
                absent_as_none(Folder::open(&full(&folder)).and_then(|folder| folder.list()))?;
            for entry in listing.unwrap_or_default().entries {
                if (slash.is_empty() || matches!(entry.kind, Kind::Folder | Kind::Link))
                    && matcher.matches_with(&entry.name, options)
                {
                    unchecked |= entry.kind == Kind::Link && !slash.is_empty();
                    paths.push([&folder, &entry.name, slash].concat());
                }
            }
            if paths.len() > MAX_PATHS {
                return Err(Error::failed(format!(
                    "`{pattern}` matches more than {MAX_PATHS} paths."
                )));
            }
        }
    }
    if !unchecked {
        return Ok(paths);
    }
    let mut existing = Vec::new();
    for path in paths {
        if absent_as_none(std::fs::symlink_metadata(full(&path)))?.is_some() {
            existing.push(path);
        }
    }
    Ok(existing)
}

/// `None` for a name with no wildcard, or one like `[` that is not a whole pattern.
fn matcher(name: &str) -> Option<Pattern> {
    let mut characters: Vec<char> = name.chars().collect();
    // In `sh`, `**` is only `*` twice.
    characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    let pattern = Pattern::new(&String::from_iter(characters)).ok();
    pattern.filter(|_| name.contains(['*', '?', '[']))
}

/// A refusal stays an error: a program given part of the list would do part of the job.
fn absent_as_none<T>(result: std::io::Result<T>) -> Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error.into()),
    }
}
