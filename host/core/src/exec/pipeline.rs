//! Judges a pipeline as a whole, starts it confined, and waits for it.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{FusedFuture, join_all};
use portcullis_policy::{Access, Digest, ExecAction, ExtensionName, printable};

use super::grants::{ChildGrants, is_ruled_out};
use super::program::{is_program, want_of};
use super::proxy::Proxy;
use super::streams::{Printed, no_stream};
use super::{git, toolchains, variables};
use crate::call::Call;
use crate::confine::{self, Child, Confinement, Grants, Kernel, ProxyConnections};
use crate::host::Shared;
use crate::task::step_aside;
use crate::wit::exec::{Command, Output};
use crate::{Error, ErrorKind, Permit, Result};

/// Each takes a thread of the host, and a few descriptors.
const MAX_COMMANDS: usize = 64;

/// The status of a program whose reader had seen enough, which is no failure.
const BROKEN_PIPE: i32 = 128 + libc::SIGPIPE;

/// How long the pipes of killed programs are still read. Only an unconfined stray can keep one open.
const DRAINING_TIME: Duration = Duration::from_secs(1);

/// A command whose program and working folder have been found.
struct Located<'a> {
    command: &'a Command,
    action: ExecAction,
    cwd: PathBuf,
}

impl Call {
    pub(super) async fn run_pipeline(self: &Arc<Self>, pipeline: &[Command]) -> Result<Output> {
        if !(1..=MAX_COMMANDS).contains(&pipeline.len()) {
            return Err(Error::failed(format!(
                "a pipeline has from 1 to {MAX_COMMANDS} commands"
            )));
        }
        step_aside().await;
        let time_up = || self.child_clock.run_out(self.limits.child_timeout);
        if time_up().now_or_never().is_some() {
            return Err(self.children_timed_out(&[], &[]));
        }
        let (mut located, mut wants) = (Vec::new(), Vec::new());
        for command in pipeline {
            let found = self.locate_command(command).await?;
            wants.push(want_of(found.action.clone()));
            wants.extend(self.wants_of_redirects(command).await?);
            located.push(found);
        }
        self.settle(wants).await?;
        let mut permits = Vec::new();
        for found in &located {
            permits.push(self.authorize_want(want_of(found.action.clone())).await?);
        }

        let programs = located.iter().map(|found| found.action.real.clone());
        let grants = ChildGrants::new(self.clone(), programs.collect());
        let missed = grants.missed();
        let (confinement, mut connections) = confine(
            &self.host,
            self.project(),
            self.plugin().name(),
            Box::new(grants),
        )?;
        let (streams, ends) = self.join_streams(pipeline).await?;
        let mut inherited = self.allowed_variables();
        inherited.retain(|(name, _)| !confinement.sets(name));

        let _guest_waits = self.clock.stop();
        let _programs_run = self.child_clock.resume();
        let starts = located.iter().zip(streams).zip(permits);
        let children: Vec<_> = starts
            .map(|((found, stdio), permit)| found.start(&confinement, &inherited, stdio, permit))
            .collect::<Result<_>>()?;
        let proxy = Proxy {
            call: self,
            confinement: &confinement,
        };
        let mut printed = <[Printed; 2]>::default();
        let ended = {
            let mut exchange = pin!(ends.exchange(&mut printed).fuse());
            let ended = tokio::select! {
                ended = async { tokio::join!(join_all(children.into_iter().map(Child::wait)), &mut exchange) } => Some(ended),
                never = proxy.serve(&mut connections) => match never {},
                () = time_up() => None,
            };
            if !exchange.is_terminated() {
                let _ = tokio::time::timeout(DRAINING_TIME, exchange).await;
            }
            ended
        };

        let runs_git = located.iter().any(|found| git::is_named_in(&found.action));
        let notes = || {
            self.notes_on(
                missed.lock().iter().chain(&confinement.obstacles()),
                runs_git,
            )
        };
        let Some((statuses, exchanged)) = ended else {
            return Err(self.children_timed_out(&printed, &notes()));
        };
        let statuses = statuses
            .into_iter()
            .zip(&located)
            .map(|(status, found)| status.map_err(|cause| found.not_started(&cause, &notes())));
        let statuses: Vec<i32> = statuses.collect::<Result<_>>()?;
        exchanged.map_err(no_stream)?;
        let succeeded = statuses
            .iter()
            .all(|status| [0, BROKEN_PIPE].contains(status));
        if succeeded {
            // Its result may be wrong, as when git leaves a checkout half done. It is not why a later step fails.
            for note in self.notes_on(missed.lock().iter(), runs_git) {
                self.refuse(Error::failed(format!("Blocked: {note}")));
                self.take_latest_refusal();
            }
        }
        let [stdout, stderr] = printed;
        Ok(Output {
            status: statuses.last().copied().unwrap_or_default(),
            truncated: stdout.truncated || stderr.truncated,
            stdout: stdout.bytes,
            stderr: stderr.bytes,
            notes: if succeeded { Vec::new() } else { notes() },
        })
    }

    /// Finds whatever dooms a command, so that nobody is asked about one that cannot start.
    async fn locate_command<'a>(&self, command: &'a Command) -> Result<Located<'a>> {
        let action = self.locate_program(&command.program);
        self.judge(&want_of(action.clone()))?;
        for (name, _) in &command.env {
            variables::check(name).map_err(|error| {
                if error.kind() == ErrorKind::Denied {
                    self.refuse(error)
                } else {
                    error
                }
            })?;
        }
        let folder = command.program.cwd.as_deref().unwrap_or(".");
        let cwd = self
            .find(&self.host.cwd.join(folder), true)
            .await
            .map_err(|error| error.about(folder))?;
        if is_ruled_out(&self.decide(&cwd.action(Access::Read))) {
            self.judge(&cwd.action(Access::Read).into())?;
        }
        if !cwd.is_folder() {
            return Err(Error::failed(format!(
                "cannot run a program in {}: there is no such folder",
                printable(folder)
            )));
        }
        if !(action.real.is_absolute() && is_program(&action.real)) {
            let place = if action.on_path {
                "no such program on PATH"
            } else {
                "not a file that can be run"
            };
            return Err(Error::failed(format!(
                "{}: {place}",
                printable(&action.name)
            )));
        }
        Ok(Located {
            command,
            action,
            cwd: cwd.path,
        })
    }

    /// Reports the limit, and gives the guest's error: what was printed, then the limit. It is `denied` to the guest,
    /// because no other program can start in this call.
    fn children_timed_out(&self, printed: &[Printed], notes: &[String]) -> Error {
        let message = format!(
            "the programs of {} were stopped at their time limit of {:?}. `extensions.{}.limits.child_timeout` in the settings raises it",
            self.tool_name,
            self.limits.child_timeout,
            self.plugin().name()
        );
        let limit = self.refuse(Error::new(ErrorKind::Limit, message));
        let mut text = String::new();
        for stream in printed.iter().filter(|stream| !stream.bytes.is_empty()) {
            text.extend([String::from_utf8_lossy(&stream.bytes).trim_end(), "\n"]);
        }
        text.extend(notes.iter().map(|note| format!("[{note}]\n")));
        Error::new(ErrorKind::Denied, format!("{text}{limit}"))
    }
}

/// A sandbox for one extension's programs in one project.
pub(crate) fn confine(
    host: &Shared,
    project: &Path,
    extension: &ExtensionName,
    grants: Box<dyn Grants>,
) -> Result<(Confinement, ProxyConnections)> {
    // What one extension's programs leave in a cache must not run with another's grants.
    let project = Digest::of(project.as_os_str().as_encoded_bytes()).to_string();
    let caches = host.home.as_ref().map(|home| {
        home.join("caches")
            .join(&project[project.len() - 16..])
            .join(extension.as_str())
    });
    Confinement::new(
        Kernel::detect(),
        toolchains().clone(),
        grants,
        caches.as_deref(),
    )
    .map_err(|cause| {
        Error::failed(format!(
            "cannot make a program's temporary folder and caches: {cause}"
        ))
    })
}

impl Located<'_> {
    fn start(
        &self,
        confinement: &Confinement,
        inherited: &[(String, String)],
        stdio: [OwnedFd; 3],
        _: Permit,
    ) -> Result<Child> {
        let ExecAction {
            name,
            program,
            args,
            ..
        } = &self.action;
        let command = confine::Command {
            program: program.clone(),
            args: [name].into_iter().chain(args).map(Into::into).collect(),
            env: inherited
                .iter()
                .chain(&self.command.env)
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            cwd: self.cwd.clone(),
            stdio,
        };
        confinement
            .spawn(command)
            .map_err(|cause| self.not_started(&cause, &[]))
    }

    fn not_started(&self, cause: &std::io::Error, notes: &[String]) -> Error {
        let hint = match cause.raw_os_error() {
            Some(libc::ENOEXEC) => ". A script needs a first line such as #!/bin/sh",
            Some(libc::ENOENT) => {
                ". The interpreter on its first line may be missing, or that line may end in CRLF"
            }
            _ => "",
        };
        let notes: String = notes.iter().map(|note| format!("\n{note}")).collect();
        Error::failed(format!(
            "cannot start {}: {cause}{hint}{notes}",
            printable(&self.action.name)
        ))
    }
}
