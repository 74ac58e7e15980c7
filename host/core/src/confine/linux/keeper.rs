//! The keeper: a small process between the host and a program, which takes the whole tree down with it.
//!
//! It adopts every orphan, and ends when the program does or when the host's end of their socket closes, which the
//! kernel sees to even after `kill -9`. It shares the host's memory, so it keeps to the rule in [`raw`].
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CStr, CString, OsString, c_int};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{self, Pid, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::raw::{self, Stack};
use crate::confine::Command;

pub const NAMESPACES: c_int = libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;

/// Makes the person themselves in a new user namespace.
pub struct IdMaps {
    user: String,
    group: String,
}

impl IdMaps {
    pub fn of_host() -> Self {
        let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
        Self {
            user: format!("{user} {user} 1"),
            group: format!("{group} {group} 1"),
        }
    }

    pub fn write(&self) -> Result<()> {
        let files = [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.user),
            (c"/proc/self/gid_map", &self.group),
        ];
        files.into_iter().try_for_each(|(path, text)| {
            rustix::io::write(
                rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?,
                text.as_bytes(),
            )
            .map(drop)
        })
    }
}

pub struct Restraints {
    pub ruleset: OwnedFd,
    pub filter: Vec<libc::sock_filter>,
    pub steady: bool,
}

/// Everything that a start needs, made beforehand because the keeper cannot allocate.
pub struct Launch {
    plan: Plan,
    /// The host's copies of the plan's descriptors, closed as soon as the keeper has its own.
    handed_over: Vec<OwnedFd>,
}

struct Plan {
    program: CString,
    args: Strings,
    environment: Strings,
    cwd: CString,
    stdio: [RawFd; 3],
    socket: RawFd,
    namespaces: Option<IdMaps>,
    confinement: Option<(RawFd, Vec<libc::sock_filter>, bool)>,
}

/// Strings, and the null-terminated table of their addresses.
struct Strings {
    _text: Vec<CString>,
    table: Vec<usize>,
}

impl Strings {
    fn new(strings: impl IntoIterator<Item = OsString>) -> io::Result<Self> {
        let text = strings
            .into_iter()
            .map(c_string)
            .collect::<io::Result<Vec<_>>>()?;
        let table = text
            .iter()
            .map(|string| string.as_ptr() as usize)
            .chain([0])
            .collect();
        Ok(Self { _text: text, table })
    }
}

fn c_string(text: impl Into<OsString>) -> io::Result<CString> {
    CString::new(text.into().into_vec()).map_err(|_| {
        io::Error::new(
            io::ErrorKind::InvalidInput,
            "an argument or variable holds a NUL byte",
        )
    })
}

impl Launch {
    pub fn new(
        command: Command,
        environment: BTreeMap<OsString, OsString>,
        confinement: Option<Restraints>,
        namespaces: bool,
        socket: OwnedFd,
    ) -> io::Result<Self> {
        let mut handed_over = Vec::new();
        let mut hand_over = |fd: OwnedFd| {
            let number = fd.as_raw_fd();
            handed_over.push(fd);
            number
        };
        let assignments = environment
            .into_iter()
            .map(|(name, value)| OsString::from_iter([name, "=".into(), value]));
        let plan = Plan {
            program: c_string(command.program)?,
            args: Strings::new(command.args)?,
            environment: Strings::new(assignments)?,
            cwd: c_string(command.cwd)?,
            stdio: command.stdio.map(&mut hand_over),
            socket: hand_over(socket),
            namespaces: namespaces.then(IdMaps::of_host),
            confinement: confinement
                .map(|given| (hand_over(given.ruleset), given.filter, given.steady)),
        };
        Ok(Self { plan, handed_over })
    }

    /// Starts the program, and returns its status once the tree is gone. This thread is given over to it.
    ///
    /// `supervise` gets a confined program's notifications and the keeper's number. It returns when `socket` is readable.
    pub fn run(
        self,
        socket: &OwnedFd,
        supervise: impl FnOnce(OwnedFd, i32) -> io::Result<()>,
    ) -> io::Result<i32> {
        let Self { plan, handed_over } = self;
        let (mut keeper_stack, mut program_stack) = (Stack::new(), Stack::new());
        let mut keep = || {
            plan.keep(&mut program_stack)
                .unwrap_or_else(|error| plan.fail(error))
        };
        let flags = if plan.namespaces.is_some() {
            NAMESPACES
        } else {
            0
        };
        raw::set_signal_mask(!0)?;
        // SAFETY: `Keeper` waits for the process even in a panic, and is dropped before the plan and the stacks.
        let pid = unsafe { raw::clone(flags, &mut keeper_stack, &mut keep) }?;
        let mut keeper = Keeper {
            pid: Some(pid),
            socket,
        };
        drop(handed_over);

        if let Some(listener) = receive(socket)? {
            supervise(listener, pid)?;
            receive(socket)?;
        }
        keeper.finish()
    }
}

struct Keeper<'a> {
    pid: Option<i32>,
    socket: &'a OwnedFd,
}

impl Keeper<'_> {
    fn finish(&mut self) -> io::Result<i32> {
        let pid = self.pid.take().ok_or(Errno::CHILD)?;
        let _ = net::shutdown(self.socket, net::Shutdown::Write);
        Ok(raw::wait(pid, 0)?.1)
    }
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// Waits for the next word from the keeper: the listener, the reason that the start failed, or its own end.
fn receive(socket: &OwnedFd) -> io::Result<Option<OwnedFd>> {
    let mut code = [0; size_of::<i32>()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let received = net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut code)],
        &mut attached,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    match (i32::from_ne_bytes(code), attached.drain().next()) {
        _ if received.bytes == 0 => Ok(None),
        (0, Some(RecvAncillaryMessage::ScmRights(mut fds))) => Ok(fds.next()),
        (0, _) => Err(Errno::MFILE.into()),
        (code, _) => Err(io::Error::from_raw_os_error(code)),
    }
}

/// What runs in the keeper, and in the program before it starts.
impl Plan {
    fn borrow(&self, fd: RawFd) -> BorrowedFd<'_> {
        // SAFETY: the keeper inherited the plan's descriptors, and uses none after closing it.
        unsafe { BorrowedFd::borrow_raw(fd) }
    }

    fn fail(&self, error: Errno) -> c_int {
        let _ = net::send(
            self.borrow(self.socket),
            &error.raw_os_error().to_ne_bytes(),
            SendFlags::NOSIGNAL,
        );
        127
    }

    fn keep(&self, program_stack: &mut Stack) -> Result<c_int> {
        let [stdin, stdout, stderr] = self.stdio.map(|fd| self.borrow(fd));
        rustix::stdio::dup2_stdin(stdin)?;
        rustix::stdio::dup2_stdout(stdout)?;
        rustix::stdio::dup2_stderr(stderr)?;
        let ruleset = self
            .confinement
            .as_ref()
            .map_or(self.socket, |(ruleset, ..)| *ruleset);
        // SAFETY: the keeper has its own table, and needs only these two. Both close when the program starts.
        unsafe { raw::close_others(3, [self.socket, ruleset]) }?;

        // With a session and a name of its own, it outlives whatever kills the host by group or by name.
        process::setsid()?;
        rustix::thread::set_name(c"keeper")?;
        process::set_child_subreaper(Some(process::getpid()))?;
        raw::reset_signal_actions();
        if let Some(maps) = &self.namespaces {
            maps.write()?;
        }
        let mut start = || {
            let Err(error) = self.become_program();
            self.fail(error)
        };
        // SAFETY: with CLONE_VFORK the keeper sleeps until the program has started, and signals are still blocked.
        let program =
            unsafe { raw::clone(libc::CLONE_VFORK | libc::SIGCHLD, program_stack, &mut start) }?;
        let status = self.watch(program);
        // The end of a process namespace's first process kills the rest.
        if self.namespaces.is_none() {
            kill_descendants(program);
        }
        status
    }

    fn watch(&self, program: i32) -> Result<c_int> {
        // SAFETY: only the socket is used from here on.
        unsafe { raw::close_others(0, [self.socket]) }?;
        let (socket, signals) = (self.borrow(self.socket), raw::child_signals()?);
        loop {
            match raw::wait(-1, libc::WNOHANG)? {
                (0, _) => {}
                (ended, status) if ended == program => return Ok(status),
                _ => continue,
            }
            let mut events = [
                PollFd::new(&socket, PollFlags::IN),
                PollFd::new(&signals, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut events, None))?;
            if !events[0].revents().is_empty() {
                return Ok(128 + libc::SIGKILL);
            }
            rustix::io::read(&signals, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
        }
    }

    fn become_program(&self) -> Result<Infallible> {
        process::setsid()?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        process::chdir(&*self.cwd)?;
        rustix::thread::set_no_new_privs(true)?;
        if let Some((ruleset, filter, steady)) = &self.confinement {
            let none = CapabilitySet::empty();
            rustix::thread::set_capabilities(
                None,
                CapabilitySets {
                    effective: none,
                    permitted: none,
                    inheritable: none,
                },
            )?;
            raw::enter_landlock(self.borrow(*ruleset))?;
            let listener = raw::install_filter(filter, *steady)?;
            let fds = [listener.as_fd()];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut attached = SendAncillaryBuffer::new(&mut space);
            attached.push(SendAncillaryMessage::ScmRights(&fds));
            let no_error = 0_i32.to_ne_bytes();
            net::sendmsg(
                self.borrow(self.socket),
                &[IoSlice::new(&no_error)],
                &mut attached,
                SendFlags::NOSIGNAL,
            )?;
        }
        raw::set_signal_mask(0)?;
        let args = [
            self.program.as_ptr() as usize,
            self.args.table.as_ptr() as usize,
            self.environment.table.as_ptr() as usize,
        ];
        // SAFETY: the path and both tables are null-terminated, and the plan outlives the call.
        unsafe { raw::syscall(libc::SYS_execve, args) }?;
        Err(Errno::NOEXEC)
    }
}

/// Kills the keeper's children until it has none. Theirs become its own as they die.
fn kill_descendants(program: i32) {
    const CHILDREN: &CStr = c"/proc/thread-self/children";
    let kill = |child: i32| {
        if let Some(child) = Pid::from_raw(child) {
            let _ = process::kill_process_group(child, Signal::KILL);
            let _ = process::kill_process(child, Signal::KILL);
        }
    };
    while let Ok((ended, _)) = raw::wait(-1, libc::WNOHANG) {
        if ended != 0 {
            continue;
        }
        let mut list = [0_u8; 4096];
        let read = rustix::fs::open(CHILDREN, OFlags::RDONLY, Mode::empty())
            .and_then(|file| rustix::io::read(file, &mut list));
        let Ok(length) = read else {
            return kill(program);
        };
        // Each number ends in a space, so one that was cut short is left for the next round.
        let numbers = list
            .get(..length)
            .unwrap_or_default()
            .split_inclusive(|byte| *byte == b' ');
        numbers
            .filter_map(|number| {
                str::from_utf8(number.strip_suffix(b" ")?)
                    .ok()?
                    .parse()
                    .ok()
            })
            .for_each(kill);
        if length > 0 {
            let _ = raw::wait(-1, 0);
        }
    }
}
