//! Starts programs confined by the kernel.
//!
//! A confined program opens no file and connects no socket by itself. The kernel hands each such system call to a
//! thread of the host, which judges the real path at that moment and does the work. So nothing is scanned before a
//! start, and a name is closed whether it was made a year ago, a moment ago or not yet.

mod environment;
mod kernel;
mod rights;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod toolchains;

#[cfg_attr(
    all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ),
    path = "linux/mod.rs"
)]
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "elsewhere.rs"
)]
mod platform;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

pub use kernel::Kernel;
use rights::Rights;
pub use rights::{Grants, Obstacle, Standing};
pub use toolchains::Toolchains;

/// Where a confined program believes its proxy to be. Nothing listens there: the host recognises the address.
const PROXY: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 2), 3128));

/// Connections to the proxy that may wait to be served. More are closed at once.
const PROXY_BACKLOG: usize = 256;

/// How long dropping a [`Child`] waits for its tree, which only a process stuck in the kernel can use up.
const DYING_TIME: Duration = Duration::from_secs(2);

/// The connections that confined programs make to their proxy. Each speaks HTTP, as to any forward proxy.
pub type ProxyConnections = mpsc::Receiver<TcpStream>;

/// A program to start.
pub struct Command {
    /// The absolute path of the file to run.
    pub program: PathBuf,
    /// The arguments, starting with the program's own name.
    pub args: Vec<OsString>,
    /// Variables on top of those that the sandbox builds. The caller has vetted them.
    pub env: Vec<(OsString, OsString)>,
    /// The working folder.
    pub cwd: PathBuf,
    /// Standard input, output and error.
    pub stdio: [OwnedFd; 3],
}

/// One set of grants, a temporary folder and a loopback network, shared by the programs started in it.
pub struct Confinement(Arc<Shared>);

struct Shared {
    kernel: Kernel,
    rights: Rights,
    environment: BTreeMap<OsString, OsString>,
    network: platform::Network,
    /// Removed once the last program is gone.
    _temporary: tempfile::TempDir,
}

impl Confinement {
    /// Prepares a sandbox whose programs keep their package caches under `caches`, or else only for its lifetime.
    ///
    /// Where `kernel` does not [confine](Kernel::confines), they run with all of the person's access, so ask first.
    pub fn new(
        kernel: Kernel,
        toolchains: Arc<Toolchains>,
        grants: Box<dyn Grants>,
        caches: Option<&Path>,
    ) -> io::Result<(Self, ProxyConnections)> {
        let temporary = tempfile::Builder::new()
            .prefix("portcullis-")
            .permissions(std::fs::Permissions::from_mode(0o700))
            .tempdir()?;
        let caches = caches.unwrap_or(temporary.path());
        let own = rights::OwnFolders {
            temporary: temporary.path().canonicalize()?,
            cargo: private_folder(&caches.join("cargo"))?,
            caches: private_folder(&caches.join("other"))?,
        };
        toolchains.share_cargo_config(&own.cargo);
        let environment = environment::build(&toolchains, &own, kernel.confines());
        let (sender, connections) = mpsc::channel(PROXY_BACKLOG);
        let shared = Shared {
            network: platform::Network::new(&kernel, sender),
            rights: Rights::new(grants, toolchains, own),
            kernel,
            environment,
            _temporary: temporary,
        };
        Ok((Self(Arc::new(shared)), connections))
    }

    /// Starts a program. A failure of the start itself may instead come from [`Child::wait`].
    pub fn spawn(&self, command: Command) -> io::Result<Child> {
        let mut environment = self.0.environment.clone();
        environment.insert("PWD".into(), command.cwd.clone().into());
        environment.extend(command.env.iter().cloned());
        let (tree, run) = platform::prepare(self.0.clone(), command, environment)?;
        let (report, status) = oneshot::channel();
        let (alive, gone) = std::sync::mpsc::channel();
        std::thread::Builder::new()
            .name("portcullis-child".into())
            .spawn(move || {
                let _alive: std::sync::mpsc::Sender<()> = alive;
                let _ = report.send(run());
            })?;
        Ok(Child {
            tree,
            status,
            gone: gone.into(),
        })
    }

    /// Whether the sandbox gives its programs a variable of this name.
    pub fn sets(&self, name: &str) -> bool {
        self.0.environment.contains_key(std::ffi::OsStr::new(name))
    }

    /// What the programs were refused, oldest first. Only the latest few are kept.
    pub fn obstacles(&self) -> Vec<Obstacle> {
        self.0.rights.obstacles()
    }

    /// Like [`obstacles`](Self::obstacles), and forgets them.
    pub fn take_obstacles(&self) -> Vec<Obstacle> {
        self.0.rights.take_obstacles()
    }

    /// Connects to a server that the programs themselves run on their private loopback, if there is one at `address`.
    pub fn connect_inside(&self, address: SocketAddr) -> Option<TcpStream> {
        self.0.network.connect_inside(address)
    }
}

fn private_folder(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| {
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)?;
        path.canonicalize()
    })
}

/// A running program and all its descendants. They die when it exits, when this is dropped, and when the host dies.
pub struct Child {
    tree: platform::Tree,
    status: oneshot::Receiver<io::Result<i32>>,
    gone: parking_lot::Mutex<std::sync::mpsc::Receiver<()>>,
}

impl Child {
    /// The bytes of memory that the whole tree holds now. An unconfined tree is not measured, and gives 0.
    pub fn memory(&self) -> u64 {
        self.tree.memory()
    }

    /// Waits until the whole tree is gone, for the program's exit code or 128 plus the signal that ended it.
    pub async fn wait(mut self) -> io::Result<i32> {
        (&mut self.status)
            .await
            .map_err(|_| io::Error::other("the program's supervisor stopped"))?
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.tree.kill();
        // A cancelled call must not return while its programs can still write.
        let _ = self.gone.get_mut().recv_timeout(DYING_TIME);
    }
}
