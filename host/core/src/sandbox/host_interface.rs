//! `portcullis:host`: its bindings, and the `policy` and `log` interfaces.

use portcullis_policy::Access;
use wasmtime::component::{HasSelf, Linker};

use super::Guest;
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

impl types::Host for Guest {}

impl policy::Host for Guest {
    async fn request(&mut self, actions: Vec<policy::Action>) -> Result<(), types::Error> {
        if actions.len() > MAX_ACTIONS {
            return Err(types::Error::Failed(format!(
                "one request can hold at most {MAX_ACTIONS} actions"
            )));
        }
        Ok(self.call.request(actions).await?)
    }

    async fn allowed(&mut self, actions: Vec<policy::Action>) -> Vec<bool> {
        let (mut allowed, mut last) = (Vec::with_capacity(actions.len()), None);
        for action in actions {
            tokio::task::coop::consume_budget().await;
            allowed.push(match action {
                policy::Action::Fs(file) => {
                    self.call
                        .allows_file(
                            &self.call.host.cwd.join(&file.path),
                            file.access.into(),
                            &mut last,
                        )
                        .await
                }
                other => self.call.wants_of(&other).await.is_ok_and(|wants| {
                    wants
                        .into_iter()
                        .all(|want| !want.unconfined && self.call.allows(want))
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
