//! A system call that a child is waiting on: its arguments, the process behind it, and the answer.
#![allow(unsafe_code)]

use std::ffi::{OsString, c_long};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, Signal};

use super::raw;

/// How a call succeeds.
pub enum Answer {
    Done,
    /// The call returns this file, which closes on exec if the flag is set.
    File(OwnedFd, bool),
    /// The kernel makes the call after all. The child can change its memory first, so no refusal may rest on this.
    Proceed,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    listener: BorrowedFd<'a>,
    id: u64,
    /// The calling thread, by its number outside any namespace.
    pub thread: u32,
    pub call: c_long,
    pub args: [u64; 6],
}

/// Has the child and the supervisor hand the processor straight to each other. Kernels before 6.6 are just slower.
pub fn prefer_quick_wakeups(listener: BorrowedFd) {
    const SYNC_WAKE_UP: usize = 1;
    let args = [
        listener.as_raw_fd() as usize,
        libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS as usize,
        SYNC_WAKE_UP,
    ];
    // SAFETY: the argument is a value, not an address.
    let _ = unsafe { raw::syscall(libc::SYS_ioctl, args) };
}

/// # Safety
/// `T` must be the type that `request` reads or writes.
unsafe fn control<T>(listener: BorrowedFd, request: libc::Ioctl, value: &mut T) -> Result<()> {
    let args = [
        listener.as_raw_fd() as usize,
        request as u32 as usize,
        std::ptr::from_mut(value) as usize,
    ];
    // SAFETY: as the caller promised.
    unsafe { raw::syscall(libc::SYS_ioctl, args) }.map(drop)
}

impl<'a> Request<'a> {
    pub fn receive(listener: BorrowedFd<'a>) -> Result<Self> {
        let data = libc::seccomp_data {
            nr: 0,
            arch: 0,
            instruction_pointer: 0,
            args: [0; 6],
        };
        let mut note = libc::seccomp_notif {
            id: 0,
            pid: 0,
            flags: 0,
            data,
        };
        // SAFETY: this request fills in a `seccomp_notif`.
        unsafe { control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut note) }?;
        Ok(Self {
            listener,
            id: note.id,
            thread: note.pid,
            call: note.data.nr.into(),
            args: note.data.args,
        })
    }

    /// Lets the caller go on. If it has died meanwhile, there is nobody to tell.
    pub fn answer(&self, answer: Result<Answer>) {
        let (error, flags) = match answer {
            Ok(Answer::Done) => (0, 0),
            Ok(Answer::Proceed) => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::File(file, close_on_exec)) => match self.hand_over(&file, close_on_exec) {
                Ok(()) => return,
                Err(error) => (-error.raw_os_error(), 0),
            },
            Err(error) => (-error.raw_os_error(), 0),
        };
        let mut response = libc::seccomp_notif_resp {
            id: self.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: this request reads a `seccomp_notif_resp`.
        let _ = unsafe { control(self.listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }

    fn hand_over(&self, file: &OwnedFd, close_on_exec: bool) -> Result<()> {
        let mut addition = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe {
            control(
                self.listener,
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &mut addition,
            )
        }
    }

    /// Confirms that the thread's number still means the caller, and not a newer process.
    fn still_waiting(&self) -> Result<()> {
        // SAFETY: this request reads a `u64`.
        unsafe {
            control(self.listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut {
                self.id
            })
        }
    }

    /// An argument that is a C `int`.
    pub fn int(&self, index: usize) -> i32 {
        self.args[index] as i32
    }

    /// Fills `buffer` from the caller's memory. Everything is judged and done on such a copy.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.copy(libc::SYS_process_vm_readv, address, buffer)
    }

    /// Changes the caller's memory.
    pub fn write(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.still_waiting()?;
        self.copy(libc::SYS_process_vm_writev, address, buffer)
    }

    fn copy(&self, direction: c_long, address: u64, buffer: &mut [u8]) -> Result<()> {
        let local = libc::iovec {
            iov_base: buffer.as_mut_ptr().cast(),
            iov_len: buffer.len(),
        };
        let remote = libc::iovec {
            iov_base: address as *mut _,
            iov_len: buffer.len(),
        };
        let args = [
            self.thread as usize,
            &raw const local as usize,
            1,
            &raw const remote as usize,
            1,
        ];
        // SAFETY: of our memory the kernel uses only `buffer`, up to its length.
        let copied = unsafe { raw::syscall(direction, args) }?;
        if copied < buffer.len() {
            return Err(Errno::FAULT);
        }
        self.still_waiting()
    }

    /// An argument that is a path.
    pub fn path(&self, index: usize) -> Result<PathBuf> {
        // Aligned pieces never cross into a page that may not be there.
        const PIECE: u64 = 512;
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            let start = path.len();
            let address = self.args[index].wrapping_add(start as u64);
            path.resize(start + (PIECE - address % PIECE) as usize, 0);
            self.read(address, &mut path[start..])?;
            if let Some(length) = path.iter().position(|byte| *byte == 0) {
                path.truncate(length);
                return Ok(OsString::from_vec(path).into());
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// A handle on what the caller's descriptor refers to, or on its working folder for `AT_FDCWD`.
    pub fn handle(&self, fd: i32) -> Result<OwnedFd> {
        let link = match fd {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            _ => format!("/proc/{}/fd/{fd}", self.thread),
        };
        let handle = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        handle.map_err(|error| {
            if error == Errno::NOENT {
                Errno::BADF
            } else {
                error
            }
        })
    }

    /// The very socket that the caller has as `fd`.
    pub fn socket(&self, fd: i32) -> Result<OwnedFd> {
        let process =
            Pid::from_raw(Status::of(self.thread)?.process()? as i32).ok_or(Errno::SRCH)?;
        let process = rustix::process::pidfd_open(process, PidfdFlags::empty())?;
        self.still_waiting()?;
        rustix::process::pidfd_getfd(process, fd, PidfdGetfdFlags::empty())
    }

    /// Kills the calling process.
    pub fn kill(&self) {
        if let (Some(thread), Ok(())) = (Pid::from_raw(self.thread as i32), self.still_waiting()) {
            let _ = rustix::process::kill_process(thread, Signal::KILL);
        }
    }
}

/// What the kernel says about a thread.
pub struct Status(String);

impl Status {
    pub fn of(thread: u32) -> Result<Self> {
        let file = rustix::fs::open(
            format!("/proc/{thread}/status"),
            OFlags::RDONLY | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let mut text = [0; 4096];
        let length = rustix::io::read(file.map_err(|_| Errno::SRCH)?, &mut text)?;
        Ok(Self(String::from_utf8_lossy(&text[..length]).into_owned()))
    }

    /// The last number on a line. The thread's name comes first, but the kernel escapes its line breaks.
    fn number(&self, key: &str, radix: u32) -> Result<u32> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(key));
        line.and_then(|line| u32::from_str_radix(line.split_whitespace().last()?, radix).ok())
            .ok_or(Errno::SRCH)
    }

    pub fn process(&self) -> Result<u32> {
        self.number("Tgid:", 10)
    }

    /// The number that the process knows itself by.
    pub fn process_inside(&self) -> Result<u32> {
        self.number("NStgid:", 10)
    }

    pub fn parent(&self) -> Result<u32> {
        self.number("PPid:", 10)
    }

    pub fn umask(&self) -> Result<u32> {
        self.number("Umask:", 8)
    }
}
