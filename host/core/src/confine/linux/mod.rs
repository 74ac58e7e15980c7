//! Confinement on Linux.
//!
//! A seccomp filter sends the child's path and socket calls to a supervisor thread. Landlock stands behind it: the
//! child's own rights are only to run programs, and it can trace nothing outside its tree. Namespaces, where the
//! kernel allows them, add a private process table and loopback.

mod files;
mod filter;
mod judge;
mod keeper;
mod memory;
mod network;
mod raw;
mod request;
mod resolve;
mod supervisor;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use rustix::net::{AddressFamily, Shutdown, SocketFlags, SocketType};

pub use self::network::Network;
use super::{Command, Kernel, Shared};

/// Finds out what works by trying it, since containers and security modules refuse features that the kernel has.
pub fn probe() -> Kernel {
    let maps = keeper::IdMaps::of_host();
    let namespaces = raw::in_helper(keeper::NAMESPACES, || maps.write()).is_ok();
    let listen = || {
        rustix::thread::set_no_new_privs(true)?;
        raw::install_filter(&filter::ALLOW_ALL, false).map(drop)
    };
    let supervisable =
        raw::in_helper(0, listen).is_ok() && Path::new("/proc/thread-self/fd").exists();
    let tracing = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let unsupervised = match tracing.trim() {
        _ if !supervisable => {
            Some("seccomp notifications are not available, or something else already uses them")
        }
        "2" if namespaces => None,
        "2" | "3" => {
            Some("kernel.yama.ptrace_scope keeps the host from reading a child's system calls")
        }
        _ => None,
    };
    Kernel {
        landlock: raw::landlock_abi(),
        namespaces,
        unsupervised,
    }
}

/// The host's end of the socket that a tree's keeper watches, and that keeper's number.
pub struct Tree(Arc<OwnedFd>, Arc<OnceLock<i32>>);

impl Tree {
    pub fn memory(&self) -> u64 {
        self.1.get().copied().map_or(0, memory::held_beneath)
    }

    pub fn kill(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Write);
    }
}

/// Returns the handle that kills the tree, and the work of the thread that starts and supervises it.
pub(super) fn prepare(
    shared: Arc<Shared>,
    command: Command,
    environment: BTreeMap<OsString, OsString>,
) -> io::Result<(Tree, impl FnOnce() -> io::Result<i32> + Send)> {
    let (ours, theirs) = rustix::net::socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let (ours, number) = (Arc::new(ours), Arc::new(OnceLock::new()));
    Ok((Tree(ours.clone(), number.clone()), move || {
        let kernel = &shared.kernel;
        let confinement = kernel.confines().then(|| {
            let ruleset = ruleset(&shared)
                .map_err(io::Error::other)?
                .ok_or(io::ErrorKind::Unsupported)?;
            // Linux 5.19 brought both Landlock ABI 2 and answers that a signal cannot interrupt.
            io::Result::Ok(keeper::Restraints {
                ruleset,
                filter: filter::program(kernel.namespaces)?,
                steady: kernel.landlock >= 2,
            })
        });
        let launch = keeper::Launch::new(
            command,
            environment,
            confinement.transpose()?,
            kernel.namespaces,
            theirs,
        )?;
        launch.run(&ours, |listener, keeper| {
            let _ = number.set(keeper);
            supervisor::serve(&shared, listener, &ours, keeper)
        })
    }))
}

/// The rights that the child has without the supervisor. The kernel itself opens a program, and binds a socket.
fn ruleset(shared: &Shared) -> Result<Option<OwnedFd>, landlock::RulesetError> {
    let abi = ABI::from(i32::try_from(shared.kernel.landlock).unwrap_or_default());
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V4 {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        if !shared.kernel.namespaces {
            ruleset = ruleset.handle_access(AccessNet::BindTcp)?;
        }
    }
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let rights = &shared.rights;
    // Git's files include the folder of the person's global hooks.
    let roots = [rights.grants.roots(), rights.toolchains.git_files()].concat();
    let runnable = rights
        .toolchains
        .folders()
        .iter()
        .chain(&roots)
        .map(AsRef::as_ref)
        .chain(rights.own.all());
    let rules = runnable
        .map(|path| (path, AccessFs::ReadFile | AccessFs::Execute))
        .chain([(&*rights.own.temporary, AccessFs::MakeSock.into())])
        .filter_map(|(path, access)| Some(Ok(PathBeneath::new(PathFd::new(path).ok()?, access))));
    ruleset.create()?.add_rules(rules).map(Into::into)
}
