//! The policy as a child meets it: what its extension may do with no question.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use portcullis_policy::{Access, Action, By, Decision, ExecAction, FsAction, Verdict};

use super::{git, toolchains};
use crate::call::Call;
use crate::confine::{Grants, Obstacle, Standing};

/// Folders that hold a protected name wherever they are.
const SHELTERS: &[&str] = &[".git", ".cargo", ".github"];

/// A program can be refused a whole tree, and the first few files show the cause.
const MISSED_KEPT: usize = 6;

pub(crate) struct ChildGrants {
    call: Arc<Call>,
    /// The files that were allowed to start, wherever they are.
    programs: Vec<PathBuf>,
    /// The repository of a project that is a linked worktree or a submodule.
    repository: Option<PathBuf>,
    anchors: OnceLock<Vec<PathBuf>>,
    missed: Arc<Mutex<Vec<Obstacle>>>,
}

pub(crate) fn file_action(path: &Path, access: Access) -> Action {
    Action::Fs(FsAction {
        access,
        path: path.to_owned(),
        aliases: Vec::new(),
    })
}

/// Whether the floor, or a deny or ask of the person's, is behind a verdict.
pub(super) fn is_ruled_out(verdict: &Verdict) -> bool {
    verdict.decision != Decision::Allow && matches!(verdict.by, By::Floor | By::Rule)
}

pub(crate) fn standing(verdict: &Verdict) -> Standing {
    match verdict.decision {
        Decision::Allow => Standing::Allowed,
        _ if is_ruled_out(verdict) || verdict.by == By::Protected => Standing::Closed,
        _ => Standing::Ungranted,
    }
}

impl ChildGrants {
    pub(crate) fn new(call: Arc<Call>, programs: Vec<PathBuf>) -> Self {
        let repository = call
            .places()
            .project
            .as_deref()
            .and_then(git::repository_elsewhere);
        Self {
            call,
            programs,
            repository,
            anchors: OnceLock::new(),
            missed: Arc::default(),
        }
    }

    /// The first files of the project and its repository that were refused. Programs try much elsewhere and do without,
    /// but these can make a result wrong.
    pub(super) fn missed(&self) -> Arc<Mutex<Vec<Obstacle>>> {
        self.missed.clone()
    }

    fn verdict(&self, path: &Path, access: Access) -> Verdict {
        self.call.decide(&file_action(path, access))
    }

    /// The work tree and the rest of the path, for a path in the repository that lies outside the project.
    fn in_repository<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a Path)> {
        Some((
            self.call.project(),
            path.strip_prefix(self.repository.as_ref()?).ok()?,
        ))
    }

    fn reading(&self, path: &Path) -> Standing {
        match (
            standing(&self.verdict(path, Access::Read)),
            self.in_repository(path),
        ) {
            (Standing::Ungranted, _) if self.programs.iter().any(|program| program == path) => {
                Standing::Allowed
            }
            (Standing::Ungranted, Some((work_tree, _))) => {
                standing(&self.verdict(work_tree, Access::Read))
            }
            (standing, _) => standing,
        }
    }

    fn writing(&self, path: &Path, access: Access) -> Standing {
        let verdict = self.verdict(path, Access::Write);
        let is_named = verdict.decision == Decision::Allow && verdict.by == By::Rule;
        if is_ruled_out(&verdict) {
            return Standing::Closed;
        }
        // Git removes its own lock files, so a rule about deleting does not reach into its data.
        match self.in_repository(path).or_else(|| git::split(path)) {
            Some(_) if is_named => return Standing::Allowed,
            Some((work_tree, inside))
                if git::is_data(inside) && self.reading(path) == Standing::Allowed =>
            {
                return self.writing(work_tree, Access::Write);
            }
            Some(_) => return Standing::Closed,
            None => {}
        }
        let places = self.call.places();
        let is_personal = places
            .home
            .as_ref()
            .is_some_and(|home| path.starts_with(home));
        let runs_unconfined_later =
            !places.in_project(path) && toolchains().hold(path) && (is_personal || !is_named);
        if runs_unconfined_later
            || (access == Access::Delete && is_ruled_out(&self.verdict(path, access)))
        {
            return Standing::Closed;
        }
        standing(&verdict)
    }
}

impl Grants for ChildGrants {
    fn file(&self, path: &Path, access: Access) -> Standing {
        if access == Access::Read {
            self.reading(path)
        } else {
            self.writing(path, access)
        }
    }

    fn answered(&self, path: &Path, access: Access) -> bool {
        self.call
            .allows(file_action(path, access.min(Access::Write)))
    }

    fn refused(&self, obstacle: &Obstacle) {
        if let Obstacle::File(path, _) = obstacle
            && (self.call.places().in_project(path) || self.in_repository(path).is_some())
        {
            let mut missed = self.missed.lock();
            if missed.len() < MISSED_KEPT && !missed.contains(obstacle) {
                missed.push(obstacle.clone());
            }
        }
    }

    fn shelters_closed_names(&self, path: &Path) -> bool {
        let anchors = self
            .anchors
            .get_or_init(|| self.call.governed.lock().scope.closed_anchors());
        SHELTERS.iter().any(|shelter| {
            path.file_name()
                .is_some_and(|name| name.eq_ignore_ascii_case(shelter))
        }) || self
            .in_repository(path)
            .or_else(|| git::split(path))
            .is_some()
            || anchors
                .iter()
                .any(|anchor| anchor != path && anchor.starts_with(path))
    }

    fn denies_program(&self, name: &OsStr) -> bool {
        is_denied_program(name, |action| self.call.decide(action))
    }

    fn roots(&self) -> Vec<PathBuf> {
        let roots = self.call.governed.lock().scope.roots(Some(self.call.tool));
        roots
            .into_iter()
            .chain(self.programs.clone())
            .chain(self.repository.clone())
            .collect()
    }
}

pub(crate) fn is_denied_program(name: &OsStr, decide: impl Fn(&Action) -> Verdict) -> bool {
    let verdict = decide(&program_action(name));
    verdict.decision == Decision::Deny && is_ruled_out(&verdict)
}

/// With no arguments, so that only a rule about the whole program matches it.
pub(crate) fn program_action(name: &OsStr) -> Action {
    let text = name.to_string_lossy().into_owned();
    Action::Exec(ExecAction {
        name: text,
        program: name.into(),
        real: name.into(),
        on_path: false,
        args: Vec::new(),
    })
}
