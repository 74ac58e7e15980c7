//! Finds the project that a working folder belongs to.

use std::path::{Path, PathBuf};

use portcullis_policy::Places;

use crate::Home;

/// `project` is an embedding application's own choice, which needs no marker.
pub(crate) fn find(cwd: &Path, project: Option<&Path>, host_home: Option<&Home>) -> Places {
    let home = std::env::home_dir().map(|home| home.canonicalize().unwrap_or(home));
    Places {
        project: project
            .map(Path::to_owned)
            .or_else(|| project_of(cwd, home.as_deref())),
        home,
        host_home: host_home.map(|home| home.path().to_owned()),
        cwd: cwd.to_owned(),
        program: std::env::current_exe().ok(),
        secret_files: Vec::new(),
    }
}

fn project_of(cwd: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let holds_home = |folder: &Path| {
        folder.parent().is_none() || home.is_some_and(|home| home.starts_with(folder))
    };
    let marked =
        |folder: &&Path| folder.join(".git").exists() || folder.join(".portcullis").is_dir();
    let among_dot_folders = home
        .and_then(|home| cwd.strip_prefix(home).ok())
        .is_some_and(|rest| rest.as_os_str().as_encoded_bytes().starts_with(b"."));
    let mut candidates = cwd.ancestors().take_while(|folder| !holds_home(folder));
    let unmarked = (!holds_home(cwd) && !among_dot_folders).then_some(cwd);
    candidates.find(marked).or(unmarked).map(Path::to_owned)
}

/// A project's settings file.
pub(crate) fn overlay_in(folder: &Path) -> PathBuf {
    folder.join(".portcullis/settings.yaml")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_and_its_dot_folders_are_no_project() {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().join("home");
        for folder in [
            ".git",
            ".config/app",
            ".config/repo/.git",
            "notes",
            "code/.git",
            "code/src",
        ] {
            std::fs::create_dir_all(home.join(folder)).unwrap();
        }
        let project = |cwd: &Path| project_of(cwd, Some(&home));
        assert_eq!(project(&home), None);
        assert_eq!(project(top.path()), None);
        assert_eq!(project(&home.join(".config/app")), None);
        assert_eq!(
            project(&home.join(".config/repo")),
            Some(home.join(".config/repo"))
        );
        assert_eq!(project(&home.join("notes")), Some(home.join("notes")));
        assert_eq!(project(&home.join("code/src")), Some(home.join("code")));
    }
}
