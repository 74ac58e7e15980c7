//! System calls that have no safe wrapper, made so that they also work in a process that shares the host's memory.
//!
//! Copying the host's address space would cost milliseconds, so its helpers share it. They also share the starting
//! thread's `errno` and allocator, and must touch neither: they use only this module and `rustix`, which makes its
//! system calls directly.
#![allow(unsafe_code)]

use std::arch::asm;
use std::ffi::{c_int, c_long, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::{Errno, Result};

const STACK_BYTES: usize = 128 * 1024;

/// Makes a system call without touching `errno`.
///
/// # Safety
/// The arguments must be valid for that call.
pub unsafe fn syscall<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize> {
    let arg = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number as isize => result, in("rdi") arg(0), in("rsi") arg(1),
            in("rdx") arg(2), in("r10") arg(3), in("r8") arg(4), in("r9") arg(5), lateout("rcx") _, lateout("r11") _,
            options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") arg(0) => result, in("x1") arg(1), in("x2") arg(2),
            in("x3") arg(3), in("x4") arg(4), in("x5") arg(5), options(nostack));
    }
    match result {
        -4095..0 => Err(Errno::from_raw_os_error(-result as i32)),
        _ => Ok(result as usize),
    }
}

/// The stack of a process that shares the host's memory.
pub struct Stack(Box<[MaybeUninit<u128>]>);

impl Stack {
    pub fn new() -> Self {
        Self(Box::new_uninit_slice(STACK_BYTES / size_of::<u128>()))
    }
}

/// Runs `work` in a new process that shares our memory, and exits with its result. Its end sends no signal.
///
/// # Safety
/// `work` and `stack` must be left alone until that process has ended or started a program. Signals must be blocked,
/// and `work` must not allocate, panic or use thread-local storage.
pub unsafe fn clone<F: FnMut() -> c_int>(
    flags: c_int,
    stack: &mut Stack,
    work: &mut F,
) -> Result<i32> {
    extern "C" fn enter<F: FnMut() -> c_int>(work: *mut c_void) -> c_int {
        // SAFETY: `clone` passed an `F`, which its caller leaves alone.
        unsafe { (*work.cast::<F>())() }
    }
    let top = stack.0.as_mut_ptr_range().end;
    // SAFETY: the stack is aligned and ours, and the caller vouches for the rest.
    match unsafe {
        libc::clone(
            enter::<F>,
            top.cast(),
            flags | libc::CLONE_VM,
            std::ptr::from_mut(work).cast(),
        )
    } {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::AGAIN)),
        pid => Ok(pid),
    }
}

/// Runs `work` in a short-lived process, for what a process with threads may not do or could not undo.
///
/// `work` must keep to this module's rule: no allocation, and system calls only through here and `rustix`.
pub(super) fn in_helper<T>(flags: c_int, mut work: impl FnMut() -> Result<T>) -> Result<T> {
    let mut result = Err(Errno::CHILD);
    let mut run = || {
        result = work();
        0
    };
    let mask = set_signal_mask(!0)?;
    // SAFETY: with CLONE_VFORK this thread sleeps until the helper has ended, and signals are blocked.
    let helper = unsafe { clone(flags | libc::CLONE_VFORK, &mut Stack::new(), &mut run) };
    set_signal_mask(mask)?;
    wait(helper?, 0)?;
    result
}

/// Reaps a child, or any for -1: its number, and its exit code or 128 plus its signal. The number is 0 for none yet.
pub fn wait(pid: i32, options: c_int) -> Result<(i32, i32)> {
    let mut status: c_int = 0;
    let args = [
        pid as usize,
        &raw mut status as usize,
        (options | libc::__WALL) as usize,
    ];
    // SAFETY: the status is ours to write.
    let pid = rustix::io::retry_on_intr(|| unsafe { syscall(libc::SYS_wait4, args) })?;
    let code = if libc::WIFSIGNALED(status) {
        128 + libc::WTERMSIG(status)
    } else {
        libc::WEXITSTATUS(status)
    };
    Ok((pid as i32, code))
}

/// Blocks these signals in this thread, and returns those that were blocked before.
pub fn set_signal_mask(mask: u64) -> Result<u64> {
    let mut before = 0_u64;
    let args = [
        libc::SIG_SETMASK as usize,
        &raw const mask as usize,
        &raw mut before as usize,
        size_of::<u64>(),
    ];
    // SAFETY: both masks are ours, and of the size given.
    unsafe { syscall(libc::SYS_rt_sigprocmask, args) }?;
    Ok(before)
}

/// Gives every signal its default action. The host ignores SIGPIPE, and its handlers mean nothing in a helper.
pub fn reset_signal_actions() {
    let default = [0_u64; 4];
    for signal in 1..=64 {
        // SAFETY: zeroes are the kernel's `sigaction` for the default action. SIGKILL and SIGSTOP just fail.
        let _ = unsafe {
            syscall(
                libc::SYS_rt_sigaction,
                [signal, default.as_ptr() as usize, 0, size_of::<u64>()],
            )
        };
    }
}

/// A file that becomes readable when a child ends.
pub fn child_signals() -> Result<OwnedFd> {
    let mask = 1_u64 << (libc::SIGCHLD - 1);
    // SAFETY: the mask is of the size given, and the result is a new descriptor.
    unsafe {
        syscall(
            libc::SYS_signalfd4,
            [usize::MAX, &raw const mask as usize, size_of::<u64>()],
        )
        .map(|fd| own(fd))
    }
}

/// Closes every descriptor from `first` up, except those in `kept`.
///
/// # Safety
/// Only for a helper that has its own table of descriptors, and will use none of those closed.
pub unsafe fn close_others<const N: usize>(mut first: RawFd, mut kept: [RawFd; N]) -> Result<()> {
    kept.sort_unstable();
    for end in kept.into_iter().chain([RawFd::MAX]) {
        if first < end {
            // SAFETY: the caller has no further use for these.
            unsafe { syscall(libc::SYS_close_range, [first as usize, end as usize - 1]) }?;
        }
        first = first.max(end.saturating_add(1));
    }
    Ok(())
}

/// The kernel's Landlock ABI version, or 0 for none.
pub fn landlock_abi() -> u32 {
    const ASK_VERSION: usize = 1;
    // SAFETY: asking for the version reads no memory.
    unsafe { syscall(libc::SYS_landlock_create_ruleset, [0, 0, ASK_VERSION]) }
        .map_or(0, |abi| abi as u32)
}

pub fn enter_landlock(ruleset: BorrowedFd) -> Result<()> {
    // SAFETY: the call reads no memory.
    unsafe {
        syscall(
            libc::SYS_landlock_restrict_self,
            [ruleset.as_raw_fd() as usize],
        )
    }
    .map(drop)
}

/// Installs a seccomp filter, and returns where its notifications arrive. If `steady`, only a fatal signal interrupts
/// a call that the supervisor has begun on.
pub fn install_filter(filter: &[libc::sock_filter], steady: bool) -> Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    let waiting = if steady {
        libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
    } else {
        0
    };
    let flags = (libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | waiting) as usize;
    let args = [
        libc::SECCOMP_SET_MODE_FILTER as usize,
        flags,
        &raw const program as usize,
    ];
    // SAFETY: the kernel only reads the program, and the result is a new descriptor.
    unsafe { syscall(libc::SYS_seccomp, args).map(|fd| own(fd)) }
}

/// Turns on the loopback device of the network that `socket` is in.
pub fn raise_loopback(socket: BorrowedFd) -> Result<()> {
    let mut request = [0_u8; size_of::<libc::ifreq>()];
    request[..2].copy_from_slice(b"lo");
    request[libc::IFNAMSIZ..][..2].copy_from_slice(&(libc::IFF_UP as u16).to_ne_bytes());
    let args = [
        socket.as_raw_fd() as usize,
        libc::SIOCSIFFLAGS as usize,
        request.as_ptr() as usize,
    ];
    // SAFETY: the request is a whole `ifreq`: a name, then the flags.
    unsafe { syscall(libc::SYS_ioctl, args) }.map(drop)
}

/// Connects to an address exactly as a child wrote it.
pub fn connect(socket: BorrowedFd, address: &[u8]) -> Result<()> {
    // SAFETY: the kernel only reads the address, up to its length.
    unsafe {
        syscall(
            libc::SYS_connect,
            [
                socket.as_raw_fd() as usize,
                address.as_ptr() as usize,
                address.len(),
            ],
        )
    }
    .map(drop)
}

/// # Safety
/// `fd` must be open, and owned by nothing else.
unsafe fn own(fd: usize) -> OwnedFd {
    // SAFETY: as the caller promised.
    unsafe { OwnedFd::from_raw_fd(fd as RawFd) }
}
