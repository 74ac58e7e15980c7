//! The ignore rules that apply in a folder, as git finds them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use encoding_rs::UTF_8;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use portcullis_sdk::fs::{Entry, Reader};
use portcullis_sdk::policy::{self, Action};

/// One file's rules, on top of those of the folders above it.
#[derive(Clone, Default)]
pub struct Rules(Option<Rc<Layer>>);

struct Layer {
    patterns: Gitignore,
    /// How much of an absolute path is the folder that the patterns start in.
    prefix: usize,
    outer: Rules,
}

impl Rules {
    /// The rules that the folders above `start` give it: those up to the repository's root, or
    /// outside a repository up to the caller's folder.
    pub fn above(start: &str) -> Self {
        let folders = Path::new(start).ancestors().filter_map(Path::to_str);
        let mut folders: Vec<_> = folders.map(|folder| folder.trim_end_matches('/')).collect();
        let is_root =
            |folder: &&str| matches!(policy::peek(&format!("{folder}/.git")), Some(Ok(_)));
        let caller = std::env::current_dir().unwrap_or_default();
        let root = folders.iter().position(is_root);
        let top = root.or_else(|| {
            folders
                .iter()
                .position(|folder| Path::new(folder) == caller)
        });
        folders.truncate(top.unwrap_or(0) + 1);

        let outermost = match root {
            Some(root) if root > 0 => Self::of_repository(folders[root]),
            _ => Self::default(),
        };
        folders
            .iter()
            .skip(1)
            .rev()
            .fold(outermost, |rules, folder| rules.with_file_in(folder))
    }

    /// The rules inside a folder that holds these entries. `folder` has no slash at its end.
    pub fn inside(&self, folder: &str, entries: &[Entry]) -> Self {
        let has = |name: &str| {
            entries
                .binary_search_by(|entry| entry.name.as_str().cmp(name))
                .is_ok()
        };
        let rules = if has(".git") {
            Self::of_repository(folder)
        } else {
            self.clone()
        };
        if has(".gitignore") {
            rules.with_file_in(folder)
        } else {
            rules
        }
    }

    /// Whether the entry at an absolute path is ignored. The nearest file that mentions it decides.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let layers = std::iter::successors(self.0.as_deref(), |layer| layer.outer.0.as_deref());
        let mut verdicts =
            layers.map(|layer| layer.patterns.matched(&path[layer.prefix..], is_folder));
        verdicts
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }

    fn of_repository(root: &str) -> Self {
        let mut git = PathBuf::from(format!("{root}/.git"));
        // In a linked worktree or a submodule, `.git` is a file that names the real folder.
        if let Some(target) = text_of(&git)
            .as_ref()
            .and_then(|text| text.strip_prefix("gitdir:"))
        {
            git.set_file_name(target.trim());
            if let Some(shared) = text_of(&git.join("commondir")) {
                git.push(shared.trim());
            }
        }
        Self::default().with(
            root,
            &text_of(&git.join("info/exclude")).unwrap_or_default(),
        )
    }

    fn with_file_in(self, folder: &str) -> Self {
        let text = text_of(Path::new(&format!("{folder}/.gitignore")));
        self.with(folder, &text.unwrap_or_default())
    }

    fn with(self, folder: &str, text: &str) -> Self {
        let mut builder = GitignoreBuilder::new(".");
        for line in text.lines() {
            // Git passes over a malformed pattern too.
            let _ = builder.add_line(None, line);
        }
        match builder.build() {
            Ok(patterns) if !patterns.is_empty() => Self(Some(Rc::new(Layer {
                patterns,
                prefix: folder.len() + 1,
                outer: self,
            }))),
            _ => self,
        }
    }
}

/// A file's text, if it exists and reading it needs no question.
fn text_of(path: &Path) -> Option<String> {
    let path = path
        .to_str()
        .filter(|path| Action::read(*path).is_allowed())?;
    let mut bytes = Vec::new();
    Reader::open(path).ok()?.read_to_end(&mut bytes).ok()?;
    Some(UTF_8.decode(&bytes).0.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_file_decides() {
        let rules = Rules::default()
            .with("/p", "*.log\r\n/top\r\nout/\r\n")
            .with("/p/a", "!keep.log");
        assert!(rules.ignores("/p/a/x.log", false));
        assert!(!rules.ignores("/p/a/keep.log", false));
        assert!(!rules.ignores("/p/a/top", false));
        assert!(rules.ignores("/p/a/out", true));
        assert!(!rules.ignores("/p/a/out", false));
    }

    #[test]
    fn an_anchored_pattern_starts_in_its_own_folder() {
        let rules = Rules::default().with("/p/a", "/top\nb/c");
        assert!(rules.ignores("/p/a/top", false));
        assert!(rules.ignores("/p/a/b/c", false));
        assert!(!rules.ignores("/p/a/x/b/c", false));
    }
}
