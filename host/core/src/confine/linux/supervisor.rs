//! The thread that answers a confined tree's system calls.
#![allow(
    non_upper_case_globals,
    reason = "system calls are matched by libc's names"
)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread::{Scope, ScopedJoinHandle};

use libc::*;
use portcullis_policy::Access;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, Timespec, Timestamps};
use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;

use super::files::{self, Files, NAMES, Opened};
use super::filter::{ON_A_PROCESS, RENAMEAT, SYS_FCHMODAT2};
use super::network;
use super::request::{self, Answer, Request, Status};
use super::resolve::{Place, Resolver};
use crate::confine::{Obstacle, Shared};

/// Each open of a FIFO and each connect may wait, and takes a thread of the host meanwhile.
const MAX_WAITING_CALLS: usize = 256;

/// Answers the tree's calls until its keeper has something to say on `socket`.
pub(super) fn serve(
    shared: &Shared,
    listener: OwnedFd,
    socket: &OwnedFd,
    keeper: i32,
) -> io::Result<()> {
    request::prefer_quick_wakeups(listener.as_fd());
    let descriptors = rustix::fs::open(
        "/proc/thread-self/fd",
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    std::thread::scope(|scope| {
        let mut supervisor = Supervisor {
            shared,
            descriptors: &descriptors,
            keeper: keeper as u32,
            scope,
            waiting: Vec::new(),
            fifos: Vec::new(),
            vetted_program: None,
        };
        loop {
            let mut events = [
                PollFd::new(&listener, PollFlags::IN),
                PollFd::new(socket, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut events, None))?;
            if !events[1].revents().is_empty() || !events[0].revents().contains(PollFlags::IN) {
                return Ok(());
            }
            match Request::receive(listener.as_fd()) {
                Ok(request) => supervisor
                    .dispatch(request)
                    .transpose()
                    .into_iter()
                    .for_each(|answer| request.answer(answer)),
                Err(Errno::NOENT | Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    })
}

struct Supervisor<'scope, 'env> {
    shared: &'env Shared,
    descriptors: &'env OwnedFd,
    keeper: u32,
    scope: &'scope Scope<'scope, 'env>,
    waiting: Vec<ScopedJoinHandle<'scope, ()>>,
    /// The FIFOs that threads are waiting to open.
    fifos: Vec<Weak<OwnedFd>>,
    vetted_program: Option<std::ffi::CString>,
}

impl Drop for Supervisor<'_, '_> {
    /// Frees the threads that wait on a FIFO, by being both of its ends until they are done.
    fn drop(&mut self) {
        let open = |fifo: Arc<OwnedFd>| files::open_both_ends(self.descriptors, &fifo);
        let _ends: Vec<_> = self
            .fifos
            .iter()
            .filter_map(Weak::upgrade)
            .map(open)
            .collect();
        self.waiting
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}

impl<'env> Supervisor<'_, 'env> {
    /// The answer, or nothing if another thread will give it.
    fn dispatch(&mut self, request: Request<'env>) -> Result<Option<Answer>> {
        let shared = self.shared;
        let files = Files {
            rights: &shared.rights,
            resolver: Resolver {
                request,
                descriptors: self.descriptors,
            },
        };
        let request = with_folder_arguments(request);
        let (int, arg) = (
            |index| request.int(index),
            |index: usize| request.args[index],
        );
        let place_or_base = |base: usize, may_be_empty: bool| {
            place(
                shared,
                &request,
                int(base),
                request.path(base + 1)?,
                may_be_empty,
            )
        };
        let at = |base| place_or_base(base, false);
        let flagged = |base, flags: usize| place_or_base(base, int(flags) & AT_EMPTY_PATH != 0);
        let follows = |flags: usize| int(flags) & AT_SYMLINK_NOFOLLOW == 0;
        let descriptor = || place(shared, &request, int(0), PathBuf::new(), true);

        if request.call != SYS_execveat {
            self.vet_program(&files)?;
        }
        let _exclusive = (request.call == SYS_renameat2).then(|| NAMES.write());
        let _shared = (request.call != SYS_renameat2).then(|| NAMES.read());
        match request.call {
            SYS_openat => {
                return self.open(
                    &files,
                    at(0)?,
                    OFlags::from_bits_retain(arg(2) as u32),
                    arg(3) as u32,
                );
            }
            SYS_execveat => {
                files.judge_found(
                    &files.resolver.find(&flagged(0, 4)?, follows(4))?,
                    Access::Read,
                )?;
                return Ok(Some(Answer::Proceed));
            }
            SYS_mkdirat => files.make_folder(at(0)?, arg(2) as u32),
            SYS_mknodat => files.make_node(at(0)?, arg(2) as u32),
            SYS_symlinkat => files.make_symlink(&request.path(0)?, at(1)?),
            SYS_linkat => {
                files.make_hard_link(&flagged(0, 4)?, int(4) & AT_SYMLINK_FOLLOW != 0, at(2)?)
            }
            SYS_unlinkat => files.remove(at(0)?, AtFlags::from_bits_retain(arg(2) as u32)),
            SYS_renameat2 => {
                files.rename(at(0)?, at(2)?, RenameFlags::from_bits_retain(arg(4) as u32))
            }
            SYS_truncate => files.truncate(
                &place(shared, &request, AT_FDCWD, request.path(0)?, false)?,
                arg(1),
            ),
            SYS_fchmod => files.set_mode(&descriptor()?, true, arg(1) as u32),
            SYS_FCHMODAT2 => files.set_mode(&flagged(0, 3)?, follows(3), arg(2) as u32),
            SYS_fchown => files.set_owner(&descriptor()?, true, arg(1) as u32, arg(2) as u32),
            SYS_fchownat => {
                files.set_owner(&flagged(0, 4)?, follows(4), arg(2) as u32, arg(3) as u32)
            }
            SYS_utimensat if arg(1) == 0 => {
                files.set_times(&descriptor()?, true, &times(&request)?)
            }
            SYS_utimensat => files.set_times(&flagged(0, 3)?, follows(3), &times(&request)?),
            SYS_socket => return shared.network.socket(&request).map(Some),
            SYS_rt_sigaction => {
                // If its memory cannot be changed, the handler is installed as it is.
                let _ = restart_after_handler(&request);
                return Ok(Some(Answer::Proceed));
            }
            SYS_bind => return shared.network.bind(&shared.rights, &request).map(Some),
            SYS_listen => shared
                .network
                .listen(&shared.rights, &request.socket(int(0))?, int(1)),
            SYS_connect => return self.connect(&files),
            SYS_setpriority if int(0) == PRIO_PROCESS as i32 => return self.on_own_process(int(1)),
            SYS_ioprio_set if int(0) == 1 => return self.on_own_process(int(1)),
            // A group is in the tree if its leader is, because the tree has sessions of its own.
            SYS_kill if int(0) < -1 => return self.on_own_process(int(0).saturating_neg()),
            call if ON_A_PROCESS.contains(&call) => return self.on_own_process(int(0)),
            _ => Err(Errno::PERM),
        }
        .map(|()| Some(Answer::Done))
    }

    /// Kills a process that runs a closed program. The kernel may have started one as a script's interpreter, or from
    /// a path that changed after it was judged, but it gets no file or socket.
    fn vet_program(&mut self, files: &Files) -> Result<()> {
        let request = files.resolver.request;
        let link = format!("/proc/{}/exe", request.thread);
        let name = rustix::fs::readlink(&link, Vec::new())?;
        if self.vetted_program.as_ref() != Some(&name) {
            let base = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            let program = files.resolver.find(
                &Place {
                    base: Some(base),
                    path: PathBuf::new(),
                },
                true,
            )?;
            files
                .judge_found(&program, Access::Read)
                .inspect_err(|_| request.kill())?;
            self.vetted_program = Some(name);
        }
        Ok(())
    }

    fn open(
        &mut self,
        files: &Files<'env>,
        place: Place,
        flags: OFlags,
        mode: u32,
    ) -> Result<Option<Answer>> {
        let close_on_exec = flags.contains(OFlags::CLOEXEC);
        match files.open(place, flags, mode)? {
            Opened::File(file) => Ok(Some(Answer::File(file, close_on_exec))),
            Opened::Fifo(found) => {
                let (fifo, descriptors) = (Arc::new(found.handle), self.descriptors);
                self.fifos.retain(|earlier| earlier.strong_count() > 0);
                self.fifos.push(Arc::downgrade(&fifo));
                self.later(files.resolver.request, move || {
                    Ok(Answer::File(
                        files::reopen(descriptors, &fifo, flags)?,
                        close_on_exec,
                    ))
                })
            }
        }
    }

    fn connect(&mut self, files: &Files<'env>) -> Result<Option<Answer>> {
        let (request, shared) = (files.resolver.request, self.shared);
        let length = usize::try_from(request.int(2))
            .ok()
            .filter(|length| *length <= size_of::<sockaddr_storage>());
        let mut address = vec![0; length.ok_or(Errno::INVAL)?];
        request.read(request.args[1], &mut address)?;
        let Some(name) = network::local_name(&address) else {
            let socket = request.socket(request.int(0))?;
            return self.later(request, move || {
                shared
                    .network
                    .connect(&shared.rights, &socket, &address)
                    .map(|()| Answer::Done)
            });
        };
        let found = files.resolver.find(
            &place(shared, &request, AT_FDCWD, name.into(), false)?,
            true,
        )?;
        if !found.path.starts_with(&shared.rights.own.temporary) {
            shared.rights.record(Obstacle::Socket(found.path));
            return Err(Errno::ACCESS);
        }
        let socket = request.socket(request.int(0))?;
        self.later(request, move || {
            rustix::net::connect(socket, &SocketAddrUnix::new(found.by_handle())?)
                .map(|()| Answer::Done)
        })
    }

    /// Answers from another thread, since the call may wait for one that the tree has yet to make.
    fn later(
        &mut self,
        request: Request<'env>,
        work: impl FnOnce() -> Result<Answer> + Send + 'env,
    ) -> Result<Option<Answer>> {
        self.waiting.retain(|thread| !thread.is_finished());
        if self.waiting.len() >= MAX_WAITING_CALLS {
            return Err(Errno::AGAIN);
        }
        let thread =
            std::thread::Builder::new().spawn_scoped(self.scope, move || request.answer(work()));
        self.waiting.push(thread.map_err(|_| Errno::AGAIN)?);
        Ok(None)
    }

    /// Lets a call go on if its target descends from the keeper. The number is not in memory, so it cannot change.
    fn on_own_process(&self, target: i32) -> Result<Option<Answer>> {
        let mut process = u32::try_from(target).map_err(|_| Errno::PERM)?;
        if process == 0 {
            return Ok(Some(Answer::Proceed));
        }
        while process > 1 {
            process = Status::of(process)?.parent()?;
            if process == self.keeper {
                return Ok(Some(Answer::Proceed));
            }
        }
        Err(Errno::PERM)
    }
}

fn place(
    shared: &Shared,
    request: &Request,
    base: i32,
    path: PathBuf,
    may_be_empty: bool,
) -> Result<Place> {
    if path.as_os_str().is_empty() && !may_be_empty {
        return Err(Errno::NOENT);
    }
    // Shared memory and semaphores are files in a folder that the whole machine shares, so the sandbox has its own.
    if let Ok(name) = path.strip_prefix("/dev/shm") {
        return Ok(Place {
            base: None,
            path: shared.rights.own.temporary.join(name),
        });
    }
    Ok(Place {
        base: path
            .is_relative()
            .then(|| request.handle(base))
            .transpose()?,
        path,
    })
}

/// Adds `SA_RESTART` to a SIGCHLD handler. A call that waits for us can be interrupted, which no program expects of
/// `open` or `mkdir`: in `dash`, a glob would match nothing whenever a background job ended.
fn restart_after_handler(request: &Request) -> Result<()> {
    let flags_at = request.args[1].wrapping_add(size_of::<sighandler_t>() as u64);
    let mut flags = [0; size_of::<u64>()];
    request.read(flags_at, &mut flags)?;
    request.write(
        flags_at,
        &mut (u64::from_ne_bytes(flags) | SA_RESTART as u64).to_ne_bytes(),
    )
}

fn times(request: &Request) -> Result<Timestamps> {
    let mut fields = [0, UTIME_NOW, 0, UTIME_NOW].map(i64::to_ne_bytes);
    if request.args[2] != 0 {
        request.read(request.args[2], fields.as_flattened_mut())?;
    }
    let [access, access_nanos, change, change_nanos] = fields.map(i64::from_ne_bytes);
    Ok(Timestamps {
        last_access: Timespec {
            tv_sec: access,
            tv_nsec: access_nanos,
        },
        last_modification: Timespec {
            tv_sec: change,
            tv_nsec: change_nanos,
        },
    })
}

/// Restates an older call as the most general one of its family.
fn with_folder_arguments(mut request: Request) -> Request {
    const HERE: u64 = AT_FDCWD as u64;
    let [a, b, c, d, ..] = request.args;
    (request.call, request.args) = match request.call {
        SYS_execve => (SYS_execveat, [HERE, a, b, c, 0, 0]),
        RENAMEAT => (SYS_renameat2, [a, b, c, d, 0, 0]),
        SYS_fchmodat => (SYS_FCHMODAT2, [a, b, c, 0, 0, 0]),
        #[cfg(target_arch = "x86_64")]
        old => match old {
            SYS_open => (SYS_openat, [HERE, a, b, c, 0, 0]),
            SYS_creat => (
                SYS_openat,
                [HERE, a, (O_CREAT | O_WRONLY | O_TRUNC) as u64, b, 0, 0],
            ),
            SYS_mkdir => (SYS_mkdirat, [HERE, a, b, 0, 0, 0]),
            SYS_mknod => (SYS_mknodat, [HERE, a, b, c, 0, 0]),
            SYS_unlink => (SYS_unlinkat, [HERE, a, 0, 0, 0, 0]),
            SYS_rmdir => (SYS_unlinkat, [HERE, a, AT_REMOVEDIR as u64, 0, 0, 0]),
            SYS_rename => (SYS_renameat2, [HERE, a, HERE, b, 0, 0]),
            SYS_link => (SYS_linkat, [HERE, a, HERE, b, 0, 0]),
            SYS_symlink => (SYS_symlinkat, [a, HERE, b, 0, 0, 0]),
            SYS_chmod => (SYS_FCHMODAT2, [HERE, a, b, 0, 0, 0]),
            SYS_chown => (SYS_fchownat, [HERE, a, b, c, 0, 0]),
            SYS_lchown => (SYS_fchownat, [HERE, a, b, c, AT_SYMLINK_NOFOLLOW as u64, 0]),
            _ => return request,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return request,
    };
    request
}
