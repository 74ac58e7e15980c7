//! Kills the program between two of its writes. Tracing it, rather than waiting a while, reaches gaps that last a
//! microsecond, and the same seed reaches the same gap on any machine.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use libc::{c_long, pid_t};

const WRITES: &[c_long] = &[
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_pwrite64,
    libc::SYS_copy_file_range,
    libc::SYS_ftruncate,
    libc::SYS_fsync,
    libc::SYS_fchmod,
    libc::SYS_flock,
    libc::SYS_mkdirat,
    libc::SYS_unlinkat,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
];

pub enum Ended {
    Killed,
    Exited { code: i32, writes: u64 },
}

/// Runs a command, and sends it SIGKILL when it has made `allowed` writes and is about to make another.
pub fn kill_after(mut command: Command, allowed: u64) -> Ended {
    command.stdout(Stdio::null());
    // SAFETY: the child makes one system call, and touches no memory.
    unsafe { command.pre_exec(|| Ok(_ = trace(libc::PTRACE_TRACEME as _, 0, 0))) };
    #[allow(clippy::zombie_processes, reason = "`next_event` reaps it")]
    let process = command.spawn().unwrap().id() as pid_t;
    assert!(libc::WIFSTOPPED(next_event().1), "this test needs ptrace");
    let options = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_EXITKILL;
    trace(libc::PTRACE_SETOPTIONS as _, process, options as _);
    trace(libc::PTRACE_SYSCALL as _, process, 0);
    let mut writes = 0;
    loop {
        let (thread, status) = next_event();
        if libc::WIFSTOPPED(status) {
            let signal = libc::WSTOPSIG(status);
            writes += u64::from(signal == libc::SIGTRAP | 0x80 && is_about_to_write(thread));
            if writes > allowed {
                rustix::process::kill_process(
                    rustix::process::Pid::from_raw(process).unwrap(),
                    rustix::process::Signal::KILL,
                )
                .unwrap();
            }
            let is_ours = [libc::SIGTRAP, libc::SIGSTOP].contains(&(signal & 0x7f));
            trace(
                libc::PTRACE_SYSCALL as _,
                thread,
                if is_ours { 0 } else { signal as _ },
            );
        } else if thread == process && libc::WIFEXITED(status) {
            return Ended::Exited {
                code: libc::WEXITSTATUS(status),
                writes,
            };
        } else if thread == process {
            assert_eq!(libc::WTERMSIG(status), libc::SIGKILL);
            return Ended::Killed;
        }
    }
}

fn trace(request: u32, thread: pid_t, data: c_long) -> c_long {
    // SAFETY: none of the requests that come here takes a pointer.
    unsafe { libc::ptrace(request as _, thread, 0 as c_long, data) }
}

/// Of this thread's own children only, since other tests have theirs.
fn next_event() -> (pid_t, i32) {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
    assert!(thread > 0, "{}", std::io::Error::last_os_error());
    (thread, status)
}

fn is_about_to_write(thread: pid_t) -> bool {
    // SAFETY: the structure is plain numbers, the kernel is told its size, and `entry` is read only at an entry.
    unsafe {
        let mut call: libc::ptrace_syscall_info = std::mem::zeroed();
        libc::ptrace(
            libc::PTRACE_GET_SYSCALL_INFO,
            thread,
            size_of_val(&call),
            &raw mut call,
        );
        call.op == libc::PTRACE_SYSCALL_INFO_ENTRY && WRITES.contains(&(call.u.entry.nr as c_long))
    }
}
