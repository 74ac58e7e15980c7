//! The folders that `~/` and `./` stand for.

use std::path::{Component, Path, PathBuf};

/// Where things are, with links resolved. These names are never read as patterns.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places {
    /// The person's home folder.
    pub home: Option<PathBuf>,
    /// The host's own folder of settings and state.
    pub host_home: Option<PathBuf>,
    /// The project, if the working directory is in one.
    pub project: Option<PathBuf>,
    /// The working directory.
    pub cwd: PathBuf,
    /// The host's own program.
    pub program: Option<PathBuf>,
    /// Files that hold a secret of the host's own.
    pub secret_files: Vec<PathBuf>,
}

impl Places {
    /// A path as a rule would name it: `./a`, `~/a` or `/a`.
    pub fn show(&self, path: &Path) -> String {
        let under = |base: &Option<PathBuf>, sign: &str| {
            let rest = path.strip_prefix(base.as_ref()?).ok()?;
            Some(if rest.as_os_str().is_empty() {
                sign.into()
            } else {
                format!("{sign}/{}", rest.display())
            })
        };
        under(&self.project, ".")
            .or_else(|| under(&self.home, "~"))
            .unwrap_or_else(|| path.display().to_string())
    }

    /// Whether a resolved path is the project or lies inside it.
    pub fn in_project(&self, path: &Path) -> bool {
        self.project.as_deref().is_some_and(|project| {
            match bytes(path).strip_prefix(bytes(project)) {
                Some([] | [b'/', ..]) => true,
                _ => path.starts_with(project),
            }
        })
    }

    /// Where a path written in `folder` points, going by its text alone.
    pub fn locate(&self, folder: &Path, written: &Path) -> PathBuf {
        match (written.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => without_dots(&home.join(rest)),
            _ => without_dots(&folder.join(written)),
        }
    }
}

pub(crate) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// The names in a path, from the top.
pub(crate) fn segments(path: &Path) -> impl Iterator<Item = &[u8]> {
    bytes(path)
        .split(|byte| *byte == b'/')
        .filter(|name| !matches!(name, [] | [b'.']))
}

pub(crate) fn climbs(path: &Path) -> bool {
    // Most paths have no two dots together, and that is much quicker to see.
    let text = bytes(path);
    let pairs = text.iter().zip(text.iter().skip(1));
    pairs.fold(false, |seen, (a, b)| seen | ((*a == b'.') & (*b == b'.')))
        && segments(path).any(|name| name == b"..")
}

pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
