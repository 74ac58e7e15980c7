//! The tools that change files. Each requests all that it needs first, so that one intent is one
//! question, and looks at a path before that only where looking needs no permission.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

use portcullis_sdk::fs::{Reader, absolute};
use portcullis_sdk::policy::{self, Action};
use portcullis_sdk::{Context, Error, Result};

use crate::replace::Replacement;
use crate::report::count;

/// An edit holds several copies of the file, and all must fit in a call's default memory.
const MAX_EDIT_BYTES: u64 = 32 << 20;

pub fn create(path: &str, content: &str) -> Result<String> {
    let file = file_path(path)?;
    request_file(Action::write(&file), &file, content)?;
    match with_parents(&file, || File::create_new(&file)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Error::failed(format!(
            "{path} already exists. Use edit or overwrite to change it."
        ))),
        created => created
            .and_then(|mut file| file.write_all(content.as_bytes()))
            .context(path),
    }?;
    Ok(format!(
        "Created {path} ({}).\n",
        count(content.len(), "byte")
    ))
}

pub fn overwrite(path: &str, content: &str) -> Result<String> {
    let file = file_path(path)?;
    request_file(Action::overwrite(&file), &file, content)?;
    with_parents(&file, || fs::write(&file, content)).context(path)?;
    Ok(format!(
        "Wrote {path} ({}).\n",
        count(content.len(), "byte")
    ))
}

pub fn edit(path: &str, replacement: &Replacement) -> Result<String> {
    let file = file_path(path)?;
    let mut write = Action::write(&file);
    let mut shown = None;
    if !write.is_allowed() && Action::read(&file).is_allowed() {
        let before = read_whole(&file).context(path)?;
        write = write.content(replacement.apply(&before).context(path)?.text());
        shown = Some(before);
    }
    policy::request(&[write])?;

    let before = read_whole(&file).context(path)?;
    if shown.is_some_and(|shown| shown != before) {
        return Err(Error::failed(format!(
            "{path} changed while the question was open, so it was not edited. Read it again."
        )));
    }
    let after = replacement.apply(&before).context(path)?;
    write_in_place(&file, &before, &after.bytes).context(path)?;
    let (replaced, line) = (count(after.occurrences, "occurrence"), after.first_line);
    Ok(format!(
        "Edited {path}: replaced {replaced}, starting at line {line}.\n"
    ))
}

pub fn rename(from: &str, to: &str) -> Result<String> {
    let (source, target) = (entry_path(from)?, entry_path(to)?);
    let recursive = may_be_folder(&source);
    let mut actions = vec![
        Action::delete(&source).recursive(recursive),
        Action::write(&target).recursive(recursive),
    ];
    actions.extend(missing_parents(&target));
    policy::request(&actions)?;

    if !fs::symlink_metadata(&source).context(from)?.is_dir() {
        file_path(to)?;
    }
    if Path::new(&target)
        .parent()
        .is_some_and(|parent| parent.starts_with(&source))
    {
        return Err(Error::failed(format!(
            "{from} cannot be moved into itself."
        )));
    }
    match fs::symlink_metadata(&target) {
        Ok(_) => Err(Error::failed(format!(
            "{to} already exists, so nothing was moved. Give the whole new path, or delete it first."
        ))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).context(to),
    }?;
    with_parents(&target, || fs::rename(&source, &target))
        .context(format_args!("{from} to {to}"))?;
    Ok(format!("Moved {from} to {to}.\n"))
}

pub fn delete(path: &str) -> Result<String> {
    let target = entry_path(path)?;
    policy::request(&[Action::delete(&target).recursive(may_be_folder(&target))])?;
    if fs::symlink_metadata(&target).context(path)?.is_dir() {
        fs::remove_dir_all(&target).context(path)?;
        Ok(format!("Deleted the folder {path} and everything in it.\n"))
    } else {
        fs::remove_file(&target).context(path)?;
        Ok(format!("Deleted {path}.\n"))
    }
}

/// Like `rm`, this refuses `.` and `..`, which are too easy to send by mistake.
fn entry_path(path: &str) -> Result<String> {
    let full = absolute(path)?;
    match path.trim_end_matches('/').rsplit('/').next() {
        Some("" | "." | "..") => Err(Error::failed(format!(
            "The path {path} must end in a name."
        ))),
        _ => Ok(full),
    }
}

fn file_path(path: &str) -> Result<String> {
    if path.ends_with('/') {
        return Err(Error::failed(format!(
            "{path} names a folder. Add the file's name."
        )));
    }
    entry_path(path)
}

fn may_be_folder(path: &str) -> bool {
    policy::peek(path).is_none_or(|found| found.is_ok_and(|metadata| metadata.is_dir()))
}

fn is_missing(path: &str) -> bool {
    matches!(policy::peek(path), Some(Err(error)) if error.kind() == ErrorKind::NotFound)
}

fn missing_parents(path: &str) -> impl Iterator<Item = Action> {
    let parents = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
    parents
        .take_while(|parent| is_missing(parent))
        .map(Action::write)
}

/// The content is sent only if someone will see it.
fn request_file(action: Action, file: &str, content: &str) -> Result<()> {
    let mut actions = vec![if action.is_allowed() {
        action
    } else {
        action.content(content)
    }];
    actions.extend(missing_parents(file));
    policy::request(&actions)
}

/// Touches the parents only when the effect needs them, since each one is an action of its own.
fn with_parents<T>(path: &str, effect: impl Fn() -> std::io::Result<T>) -> std::io::Result<T> {
    match (effect(), Path::new(path).parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(parent)?;
            effect()
        }
        (result, _) => result,
    }
}

fn read_whole(file: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Reader::open(file)?
        .take(MAX_EDIT_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_EDIT_BYTES {
        return Err(Error::failed(
            "this is larger than 32 MiB, the most that can be edited",
        ));
    }
    Ok(bytes)
}

/// Writing to the same file keeps its mode, owner and links.
fn write_in_place(path: &str, before: &[u8], after: &[u8]) -> std::io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    let same = before
        .iter()
        .zip(after)
        .take_while(|(old, new)| old == new)
        .count();
    let shared = before.len().min(after.len());
    let mut write_at = |at: usize, bytes| {
        file.seek(SeekFrom::Start(at as u64))?;
        file.write_all(bytes)
    };
    // The file grows first, so that a full disk is met while the old bytes are still whole.
    if let Err(error) = write_at(shared, &after[shared..]) {
        file.set_len(before.len() as u64)?;
        return Err(error);
    }
    write_at(same, &after[same..shared])?;
    if after.len() < before.len() {
        file.set_len(after.len() as u64)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_ends_in_no_name_is_refused() {
        for path in ["", ".", "./", "..", "a/..", "a/./", "/"] {
            assert!(entry_path(path).is_err(), "{path}");
        }
        assert_eq!(entry_path("/a/./b/").unwrap(), "/a/b");
        assert!(file_path("/a/b/").is_err());
    }
}
