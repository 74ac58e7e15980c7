//! `portcullis:host`: its bindings, and the `policy` and `log` interfaces.

use portcullis_policy::{Access, Action, NetAction};
use wasmtime::component::{HasSelf, Linker};

use super::Guest;
use crate::approvals::Want;
use crate::call::Call;
use crate::wit::{log, policy, state, types};
use crate::{Error, ErrorKind, Notice, Result};

/// Each is resolved and judged on the host's time.
const MAX_ACTIONS: usize = 10_000;

pub(super) fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    crate::wit::api::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    policy::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    state::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    log::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

impl From<Error> for types::Error {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match error.kind() {
            ErrorKind::Denied if !error.is_declined() => Self::Denied(text),
            ErrorKind::Denied | ErrorKind::Unanswered => Self::Declined(text),
            _ => Self::Failed(text),
        }
    }
}

impl From<policy::Access> for Access {
    fn from(access: policy::Access) -> Self {
        match access {
            policy::Access::Read => Self::Read,
            policy::Access::Write => Self::Write,
            policy::Access::Delete => Self::Delete,
        }
    }
}

impl Call {
    async fn wants_of(&self, action: policy::Action) -> Result<Vec<Want>> {
        match action {
            policy::Action::Fs(policy::File {
                access,
                path,
                recursive,
                content,
            }) => {
                let absolute = self.host.cwd.join(&path);
                let wants = self
                    .wants_for(&absolute, access.into(), recursive, content.as_deref())
                    .await;
                wants.map_err(|error| error.about(&path))
            }
            policy::Action::Exec(program) => Ok(vec![self.want_to_run(&program)?]),
            policy::Action::Net(request) => Ok(vec![
                Action::Net(
                    NetAction::request(&request.method, &request.url).map_err(Error::failed)?,
                )
                .into(),
            ]),
        }
    }
}

impl types::Host for Guest {}

impl policy::Host for Guest {
    async fn request(&mut self, actions: Vec<policy::Action>) -> Result<(), types::Error> {
        if actions.len() > MAX_ACTIONS {
            return Err(types::Error::Failed(format!(
                "one request can hold at most {MAX_ACTIONS} actions"
            )));
        }
        let mut wants = Vec::new();
        for action in actions {
            wants.extend(self.call.wants_of(action).await?);
        }
        Ok(self.call.settle(wants).await?)
    }

    async fn allowed(&mut self, actions: Vec<policy::Action>) -> Vec<bool> {
        let mut allowed = Vec::with_capacity(actions.len());
        for action in actions {
            tokio::task::coop::consume_budget().await;
            allowed.push(match action {
                policy::Action::Fs(file) => {
                    self.call
                        .allows_file(&self.call.host.cwd.join(&file.path), file.access.into())
                        .await
                }
                other => self.call.wants_of(other).await.is_ok_and(|wants| {
                    wants
                        .into_iter()
                        .all(|want| !want.unconfined && self.call.allows(want.action))
                }),
            });
        }
        allowed
    }

    fn last_refusal(&mut self) -> Option<types::Error> {
        self.call.take_latest_refusal().map(Into::into)
    }
}

impl log::Host for Guest {
    fn log(&mut self, level: log::Level, message: String) {
        let level = match level {
            log::Level::Debug => "debug",
            log::Level::Info => "info",
            log::Level::Warn => "warn",
            log::Level::Error => "error",
        };
        self.call.desk.tell(Notice::Log {
            level,
            message: &message,
        });
    }

    fn progress(&mut self, done: f64, total: Option<f64>, message: String) {
        self.call.desk.tell(Notice::Progress {
            done,
            total,
            message: &message,
        });
    }
}
