//! Starts an add-on's program, confined as any child is.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use portcullis_policy::{Action, Decision, ExtensionName, Places, Policy, printable};

use super::Setup;
use super::duty::{AddonGrants, Duty};
use super::session::{Pipes, Session};
use super::setup::{OWN_FOLDER, PROJECT};
use crate::confine::{Command, Confinement, ProxyConnections};
use crate::exec::{confine, is_program, toolchains};
use crate::fs::resolve;
use crate::host::Shared;
use crate::sandbox::variables_allowed_by;
use crate::snapshot::Governed;
use crate::{Error, Result};

/// Dropping it kills the program and all that it started.
pub(super) struct Process {
    pub(super) session: Session,
    pub(super) confinement: Confinement,
    pub(super) connections: ProxyConnections,
    pub(super) duty: Arc<RwLock<Duty>>,
}

/// What to start, from files that have just been verified.
pub(super) struct Launch<'a> {
    pub(super) host: &'a Shared,
    pub(super) policy: &'a Policy,
    pub(super) governed: &'a Arc<Governed>,
    pub(super) setup: &'a Setup,
    pub(super) folder: &'a Path,
}

impl Launch<'_> {
    /// `record` is told of each variable that the program gets, and may still refuse it.
    pub(super) fn start(&self, duty: Duty, record: impl Fn(&Action) -> bool) -> Result<Process> {
        let Governed { plugin, scope, .. } = &**self.governed;
        let (name, places) = (plugin.name(), self.policy.places());
        let project = places.project.as_deref().unwrap_or(&places.cwd);
        let fill_in = |word: &String| filled(word, self.folder, project);
        let args: Vec<OsString> = self.setup.command.iter().map(fill_in).collect();
        let program = find_program(
            name,
            Path::new(&args.first().cloned().unwrap_or_default()),
            places,
        )?;

        let duty = Arc::new(RwLock::new(duty));
        let grants = Box::new(AddonGrants {
            duty: duty.clone(),
            governed: self.governed.clone(),
            folder: self.folder.to_owned(),
            program: resolve(&program, true).path,
        });
        let (confinement, connections) = confine(self.host, project, name, grants)?;
        // All of its tools share one environment, so an allow for a single tool adds nothing to it.
        let is_allowed = |action: &Action| {
            scope.decide(None, action).decision == Decision::Allow && record(action)
        };
        let variables = variables_allowed_by(self.policy, is_allowed).into_iter();
        let variables = variables.filter(|(name, _)| !confinement.sets(name));

        let spawn = || {
            let ((input, stdin), (stdout, output), (stderr, errors)) =
                (io::pipe()?, io::pipe()?, io::pipe()?);
            let child = confinement.spawn(Command {
                program,
                args,
                env: variables
                    .map(|(name, value)| (name.into(), value.into()))
                    .collect(),
                cwd: places.cwd.clone(),
                stdio: [input.into(), output.into(), errors.into()],
            })?;
            Session::start(
                name,
                scope.limits(),
                child,
                Pipes {
                    stdin,
                    stdout,
                    stderr,
                },
            )
        };
        let session = spawn().map_err(|cause| {
            Error::failed(format!("the add-on {name} could not start: {cause}"))
        })?;
        Ok(Process {
            session,
            confinement,
            connections,
            duty,
        })
    }
}

/// A project's own `node` or `python3` was never reviewed, so those on `PATH` are passed over.
pub(crate) fn find_program(
    name: &ExtensionName,
    program: &Path,
    places: &Places,
) -> Result<PathBuf> {
    let (found, place) = if program.is_absolute() {
        (is_program(program).then(|| program.to_owned()), "")
    } else {
        let is_usable =
            |path: &PathBuf| is_program(path) && !places.in_project(&resolve(path, false).path);
        let folders = toolchains().search_path().iter();
        (
            folders.map(|folder| folder.join(program)).find(is_usable),
            " on PATH",
        )
    };
    found.ok_or_else(|| {
        Error::failed(format!(
            "the add-on {name} needs the program {}, which is not installed{place}",
            printable(&program.to_string_lossy())
        ))
    })
}

/// In one pass, because a folder's name may itself hold a placeholder.
fn filled(word: &str, folder: &Path, project: &Path) -> OsString {
    let with_project = |part: &str| {
        Vec::from_iter(part.split(PROJECT).map(std::ffi::OsStr::new)).join(project.as_os_str())
    };
    Vec::from_iter(word.split(OWN_FOLDER).map(with_project)).join(folder.as_os_str())
}

/// Starts a newly unpacked add-on once, with no network and no right to write, to hear what its tools are.
#[cfg(feature = "installs")]
pub(crate) async fn list_tools(
    host: &Shared,
    plugin: &Arc<crate::plugin::Plugin>,
    setup: &Setup,
    folder: &Path,
) -> Result<super::ToolList> {
    let policy = &host.snapshot()?.policy;
    let governed = &Arc::new(Governed {
        scope: policy.scope(&plugin.extension)?,
        plugin: plugin.clone(),
    });
    let launch = Launch {
        host,
        policy,
        governed,
        setup,
        folder,
    };
    let mut process = launch.start(Duty::Listing, |_| true)?;
    process.connections.close();
    let (name, limit) = (plugin.name(), governed.scope.limits().timeout);
    let listed = tokio::time::timeout(limit, process.session.tools()).await;
    listed.unwrap_or_else(|_| {
        let message = format!(
            "{name} did not list its tools within its time limit of {limit:?}. `extensions.{name}.limits.timeout` in the settings raises it{}",
            process.session.last_words()
        );
        Err(Error::new(crate::ErrorKind::Limit, message))
    })
}
