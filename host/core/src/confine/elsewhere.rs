//! Systems on which a child cannot be confined. It gets the built environment and a process group, nothing more.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::sync::mpsc;

use super::{Command, Kernel, Shared};

pub fn probe() -> Kernel {
    Kernel {
        landlock: 0,
        namespaces: false,
        unsupervised: Some("confinement needs Linux on x86-64 or AArch64"),
    }
}

pub struct Network;

impl Network {
    pub fn new(_: &Kernel, _: mpsc::Sender<TcpStream>) -> Self {
        Self
    }

    pub fn connect_inside(&self, _: SocketAddr) -> Option<TcpStream> {
        None
    }
}

/// The process group, until its leader is reaped and the number may mean something else.
#[derive(Clone)]
pub struct Tree(Arc<Mutex<Option<Pid>>>);

impl Tree {
    pub fn memory(&self) -> u64 {
        0
    }

    pub fn kill(&self) {
        self.0.lock().take_if(|group| {
            let _ = kill_process_group(*group, Signal::KILL);
            true
        });
    }
}

pub(super) fn prepare(
    shared: Arc<Shared>,
    command: Command,
    environment: BTreeMap<OsString, OsString>,
) -> io::Result<(Tree, impl FnOnce() -> io::Result<i32> + Send)> {
    let [stdin, stdout, stderr] = command.stdio;
    let mut args = command.args.into_iter();
    let mut child = std::process::Command::new(command.program)
        .arg0(args.next().unwrap_or_default())
        .args(args)
        .env_clear()
        .envs(environment)
        .current_dir(command.cwd)
        .stdin(stdin)
        .stdout(stdout)
        .stderr(stderr)
        .process_group(0)
        .spawn()?;
    let leader = Pid::from_child(&child);
    let tree = Tree(Arc::new(Mutex::new(Some(leader))));
    Ok((tree.clone(), move || {
        let _temporary_folder_stays = shared;
        rustix::io::retry_on_intr(|| {
            waitid(
                WaitId::Pid(leader),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            )
        })?;
        tree.kill();
        let status = child.wait()?;
        Ok(status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }))
}
