//! The part of a repository that a child may write: git's data, but nothing that makes git run or load something else.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use portcullis_policy::ExecAction;

use crate::fs::{open_to_read, resolve};

/// In a repository's folder, or in that of one of its submodules or worktrees.
const STEERING: &[&str] = &[
    "config",
    "config.worktree",
    "hooks",
    "commondir",
    "gitdir",
    ".git",
];

/// Beneath these, names are the person's own: a branch may well be called `config`.
const FREELY_NAMED: &[&str] = &["refs", "logs"];

/// Enough for a path, or for the start of a submodule's `config`.
const MAX_POINTER_BYTES: u64 = 64 << 10;

/// Whether a command is git, or passes it to a shell or wrapper. This only chooses the words of a note.
pub(super) fn is_named_in(command: &ExecAction) -> bool {
    let mut words = [&command.name]
        .into_iter()
        .chain(&command.args)
        .flat_map(|text| text.split_whitespace());
    words.any(|word| Path::new(word).ends_with("git"))
}

/// Splits a path beneath a `.git` folder into the work tree above it and the part inside.
pub(crate) fn split(path: &Path) -> Option<(&Path, &Path)> {
    let git = path
        .ancestors()
        .skip(1)
        .filter(|above| above.ends_with(".git"))
        .last()?;
    Some((git.parent()?, path.strip_prefix(git).ok()?))
}

/// Whether a path inside a repository's folder holds only data.
pub(crate) fn is_data(inside: &Path) -> bool {
    let is_any =
        |part: &OsStr, names: &[&str]| names.iter().any(|name| part.eq_ignore_ascii_case(name));
    let parts: Vec<_> = inside.iter().collect();
    // A submodule's name may have any segments, `refs` among them, so in `modules` no name is free.
    let steered = match &parts[..] {
        [] => return false,
        [top, ..] if is_any(top, FREELY_NAMED) => &[],
        [top, _, rest @ ..] if *top == "worktrees" => rest,
        all => all,
    };
    let borrows_objects = parts.windows(2).any(|pair| {
        is_any(pair[0], &["info"]) && is_any(pair[1], &["alternates", "http-alternates"])
    });
    !borrows_objects && !steered.iter().any(|part| is_any(part, STEERING))
}

/// The repository that `project` is a linked worktree or a submodule of.
///
/// The project's `.git` file may have come from anyone, so it counts only if the repository points back.
pub(super) fn repository_elsewhere(project: &Path) -> Option<PathBuf> {
    let pointer = project.join(".git");
    let own = project
        .join(text_of(&pointer)?.strip_prefix("gitdir:")?.trim())
        .canonicalize()
        .ok()?;
    let leads_to = |path: &str, end: &Path| {
        own.join(path.trim())
            .canonicalize()
            .is_ok_and(|real| real == end)
    };
    // One inside the project could have been written by a plugin, and needs no grant.
    if own.starts_with(project) {
        return None;
    }
    if let Some(worktrees) = own.parent().filter(|parent| parent.ends_with("worktrees")) {
        let repository = worktrees.parent()?;
        let is_linked = leads_to(&text_of(&own.join("gitdir"))?, &pointer)
            && leads_to(&text_of(&own.join("commondir"))?, repository);
        return (is_linked && repository.join("objects").is_dir()).then(|| repository.to_owned());
    }
    let config = text_of(&own.join("config"))?;
    let work_tree = config
        .lines()
        .find_map(|line| line.trim().strip_prefix("worktree = "))?;
    leads_to(work_tree, project).then_some(own)
}

fn text_of(path: &Path) -> Option<String> {
    let mut text = String::new();
    open_to_read(&resolve(path, false))
        .ok()?
        .take(MAX_POINTER_BYTES)
        .read_to_string(&mut text)
        .ok()?;
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_steers_git_is_not_data() {
        for data in [
            "index.lock",
            "objects/ab/cd",
            "refs/heads/config",
            "logs/refs/heads/hooks/x",
            "worktrees/config/HEAD",
            "modules/a/index",
        ] {
            assert!(is_data(data.as_ref()), "{data}");
        }
        for steering in [
            "",
            "config",
            "CONFIG",
            "hooks/pre-commit",
            "commondir",
            "objects/info/alternates",
            "worktrees/a/config.worktree",
            "modules/refs/a/config",
        ] {
            assert!(!is_data(steering.as_ref()), "{steering}");
        }
    }
}
