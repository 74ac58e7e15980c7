//! Says what confinement refused a program that then failed, and which grant is missing.

use portcullis_policy::{Access, Action, By, Decision, printable};

use super::grants::{file_action, is_ruled_out, program_action};
use super::toolchains;
use crate::call::Call;
use crate::confine::Obstacle;

impl Call {
    pub(crate) fn note_on(&self, obstacle: &Obstacle) -> String {
        let note = match obstacle {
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
                    self.why_not(&action)
                }
            }
            Obstacle::Program(name) => self.why_not(&program_action(name)),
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

    fn why_not(&self, action: &Action) -> String {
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
        format!("{shown}: {reason}{}", remedy.unwrap_or_default())
    }
}
