//! Says what confinement refused a program, which grant is missing, and how to do without it.

use portcullis_policy::{Access, Action, By, Decision, printable};

use super::grants::{file_action, is_ruled_out, program_action};
use super::toolchains;
use crate::call::Call;
use crate::confine::Obstacle;

const CLOSED_FOLDER: &str = "The program cannot see what is in this folder. Naming the paths that it should use keeps it out";
const GIT_CANNOT_COMPARE: &str = "Git cannot tell whether this file has changed, so `git status` may list it wrongly, and commands \
    that need its content fail. Name the other paths, or leave it out with `-- ':!PATH'`. If it has not changed, the \
    person can cure this by running `git status` outside Portcullis";
const GIT_LEFT_FILE: &str =
    "Git has left this file as it was, even if it changed the branch and the other files";
const GIT_LEFT_CONFIG: &str = "Git's settings are unchanged, but the rest may have happened: `git branch -m` and `-d` still rename \
    or delete the branch, and leave its upstream setting under the old name";
const GIT_NO_WORKTREE: &str = "a program cannot add, move or remove a worktree, so the person must run that outside Portcullis. \
    A branch that `git worktree add` made for it is still there";

/// What a refusal means for the result, and the way round it that opens nothing.
fn advice_on(obstacle: &Obstacle, runs_git: bool) -> Option<&'static str> {
    let Obstacle::File(path, access) = obstacle else {
        return None;
    };
    match access {
        Access::Read if path.is_dir() => Some(CLOSED_FOLDER),
        _ if !runs_git => None,
        _ if path.ends_with(".git/config") => (*access > Access::Read).then_some(GIT_LEFT_CONFIG),
        _ if path.iter().any(|part| part == ".git") => None,
        Access::Read => Some(GIT_CANNOT_COMPARE),
        _ => Some(GIT_LEFT_FILE),
    }
}

/// After removing a file, git tries each folder above it in case that is now empty, and `.git` never is.
fn is_tidying(obstacle: &Obstacle) -> bool {
    matches!(obstacle, Obstacle::File(path, Access::Delete) if path.ends_with(".git") && path.is_dir())
}

/// Whether it is one of the files that tie a linked worktree to its repository.
fn ties_a_worktree(path: &std::path::Path) -> bool {
    path.ancestors()
        .nth(2)
        .is_some_and(|above| above.ends_with(".git/worktrees"))
        && (path.ends_with("gitdir") || path.ends_with("commondir"))
}

impl Call {
    /// A note for each obstacle. Each piece of advice is given once, and only about the project.
    pub(super) fn notes_on<'a>(
        &self,
        obstacles: impl Iterator<Item = &'a Obstacle>,
        runs_git: bool,
    ) -> Vec<String> {
        let (mut seen, mut given, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for obstacle in obstacles.filter(|obstacle| !is_tidying(obstacle)) {
            if seen.contains(&obstacle) {
                continue;
            }
            seen.push(obstacle);
            let is_near = matches!(obstacle, Obstacle::File(path, _) if self.places().in_project(path) || path.ends_with(".git/config"));
            let advice =
                advice_on(obstacle, runs_git).filter(|advice| is_near && !given.contains(advice));
            given.extend(advice);
            notes.push(self.note_on(obstacle, advice));
        }
        notes
    }

    pub(crate) fn note_on(&self, obstacle: &Obstacle, advice: Option<&str>) -> String {
        let note = match obstacle {
            Obstacle::File(path, access) if *access > Access::Read && ties_a_worktree(path) => {
                format!(
                    "{}: {GIT_NO_WORKTREE}",
                    self.shown(&file_action(path, Access::Write))
                )
            }
            Obstacle::File(path, access) => {
                // A child may delete wherever it may write, so writing is what it lacks unless a rule says otherwise.
                let is_kept = || is_ruled_out(&self.decide(&file_action(path, *access)));
                let action = file_action(
                    path,
                    if is_kept() {
                        *access
                    } else {
                        Access::Write.min(*access)
                    },
                );
                if *access > Access::Read
                    && !self.places().in_project(path)
                    && toolchains().hold(path)
                {
                    format!(
                        "{}: a program never changes toolchains or the person's own caches",
                        self.shown(&action)
                    )
                } else {
                    self.why_not(&action, advice)
                }
            }
            Obstacle::Program(name) => self.why_not(&program_action(name), advice),
            Obstacle::Address(address) => {
                format!(
                    "a direct connection to {address}: a program's only network is the proxy in HTTP_PROXY and HTTPS_PROXY"
                )
            }
            Obstacle::Socket(path) => format!(
                "the socket {}: a program cannot connect to other local services",
                self.places().show(path)
            ),
            Obstacle::Listening => {
                "listening for connections: that takes user namespaces, or a named socket in TMPDIR"
                    .into()
            }
        };
        format!("Confinement refused {}", printable(&note))
    }

    fn why_not(&self, action: &Action, advice: Option<&str>) -> String {
        let (shown, verdict) = (self.shown(action), self.decide(action));
        let why = self
            .governed
            .lock()
            .scope
            .explain(Some(self.tool), action, &verdict);
        let reason = match (verdict.decision, verdict.by) {
            (Decision::Allow, _) => "it could make git or another program run code".into(),
            (Decision::Ask, By::Mode) => {
                "no rule allows it, and a program cannot be asked about a file".into()
            }
            (Decision::Ask, _) => format!("a program cannot be asked, and this is {}", why.reason),
            _ => why.reason,
        };
        let remedy = why
            .remedy
            .map(|remedy| format!(". To allow it, the person can run: {remedy}"));
        let advice = advice.map(|advice| format!(". {advice}"));
        format!(
            "{shown}: {reason}{}{}",
            advice.unwrap_or_default(),
            remedy.unwrap_or_default()
        )
    }
}
