//! The seccomp filter: which system calls a child makes itself, which go to the supervisor, and which are refused.
//!
//! It is assembled here because filter libraries have no action for notifications.

use std::ffi::c_long;
use std::io;

use libc::*;

const ALLOW: u32 = SECCOMP_RET_ALLOW;
const SUPERVISE: u32 = SECCOMP_RET_USER_NOTIF;

const fn fail(errno: c_int) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;

/// The same on every architecture. Later calls look unimplemented, since one might be a new way to reach a file.
pub const SYS_FCHMODAT2: c_long = 452;

pub const ALLOW_ALL: [sock_filter; 1] = [statement(BPF_RET, ALLOW)];

const SUPERVISED: &[c_long] = &[
    SYS_mkdirat,
    SYS_mknodat,
    SYS_unlinkat,
    RENAMEAT,
    SYS_renameat2,
    SYS_linkat,
    SYS_symlinkat,
    SYS_truncate,
    SYS_fchmod,
    SYS_fchmodat,
    SYS_FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_execve,
    SYS_execveat,
    SYS_socket,
    SYS_connect,
    SYS_listen,
];

#[cfg(target_arch = "x86_64")]
pub const RENAMEAT: c_long = SYS_renameat;
#[cfg(target_arch = "aarch64")]
pub const RENAMEAT: c_long = 38;

#[cfg(target_arch = "x86_64")]
const SUPERVISED_OLD_FORMS: &[c_long] = &[
    SYS_creat,
    SYS_mkdir,
    SYS_mknod,
    SYS_unlink,
    SYS_rmdir,
    SYS_rename,
    SYS_link,
    SYS_symlink,
    SYS_chmod,
    SYS_chown,
    SYS_lchown,
];

/// Programs fall back from these to calls that the filter can see into. A sandbox of the child's own would not bind
/// the supervisor, so Landlock must not seem to work.
const UNIMPLEMENTED: &[c_long] = &[
    SYS_openat2,
    SYS_clone3,
    SYS_io_uring_setup,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    SYS_landlock_create_ruleset,
];

/// Ways to other views of the file system, to other processes' data, and into the kernel.
const FORBIDDEN: &[c_long] = &[
    SYS_unshare,
    SYS_setns,
    SYS_mount,
    SYS_umount2,
    SYS_pivot_root,
    SYS_chroot,
    SYS_open_tree,
    SYS_move_mount,
    SYS_fsopen,
    SYS_fspick,
    SYS_mount_setattr,
    SYS_open_by_handle_at,
    SYS_fanotify_init,
    SYS_add_key,
    SYS_request_key,
    SYS_keyctl,
    SYS_bpf,
    SYS_perf_event_open,
    SYS_userfaultfd,
    SYS_syslog,
    SYS_quotactl,
];

/// Copying tools carry on when a file system has no extended attributes.
const ATTRIBUTES: &[c_long] = &[
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
];

/// Calls whose first argument is a process, or 0 for the caller.
pub const ON_A_PROCESS: &[c_long] = &[
    SYS_kill,
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
    SYS_sched_setattr,
];

const SHARED_IPC: &[c_long] = &[
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_mq_open,
    SYS_mq_unlink,
];

/// `(argument, mask, value, action)`: the action, if the argument's low half has that value under the mask.
type Test = (u32, u32, u32, u32);

/// The first test that holds decides, or else the action after them.
#[derive(Clone, PartialEq)]
struct Rule(Vec<Test>, u32);

const fn equals(argument: u32, value: u32, action: u32) -> Test {
    (argument, !0, value, action)
}

const fn has(argument: u32, flag: c_int, action: u32) -> Test {
    (argument, flag as u32, flag as u32, action)
}

/// The rule for each call, by number. The last stands for all higher numbers, among them the x32 calls.
fn rules(namespaces: bool) -> Vec<Rule> {
    const F_SETOWN_EX: u32 = 15;
    const FIOSETOWN: u32 = 0x8901;
    const SIOCSPGRP: u32 = 0x8902;
    const NEW_NAMESPACE: c_int = CLONE_NEWUSER
        | CLONE_NEWNS
        | CLONE_NEWPID
        | CLONE_NEWNET
        | CLONE_NEWIPC
        | CLONE_NEWUTS
        | CLONE_NEWCGROUP;

    let mut rules = vec![Rule(Vec::new(), ALLOW); SYS_FCHMODAT2 as usize + 1];
    rules.push(Rule(Vec::new(), fail(ENOSYS)));
    let mut set = |calls: &[c_long], tests: &[Test], otherwise| {
        calls
            .iter()
            .for_each(|call| rules[*call as usize] = Rule(tests.to_vec(), otherwise));
    };
    set(SUPERVISED, &[], SUPERVISE);
    set(UNIMPLEMENTED, &[], fail(ENOSYS));
    set(FORBIDDEN, &[], fail(EPERM));
    set(ATTRIBUTES, &[], fail(EOPNOTSUPP));
    // O_PATH gives no access to the contents, and such a descriptor cannot be handed over.
    set(&[SYS_openat], &[has(2, O_PATH, ALLOW)], SUPERVISE);
    #[cfg(target_arch = "x86_64")]
    {
        set(&[SYS_open], &[has(1, O_PATH, ALLOW)], SUPERVISE);
        set(SUPERVISED_OLD_FORMS, &[], SUPERVISE);
        set(
            &[SYS_uselib, SYS_utime, SYS_utimes, SYS_futimesat],
            &[],
            fail(ENOSYS),
        );
    }
    set(
        &[SYS_clone],
        &[(0, NEW_NAMESPACE as u32, 0, ALLOW)],
        fail(EPERM),
    );
    // A listener of the child's own could wave its calls through once ours is gone.
    set(
        &[SYS_seccomp],
        &[has(
            1,
            SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int,
            fail(EBUSY),
        )],
        ALLOW,
    );
    // The supervisor cannot read the calls of a process that is not dumpable.
    set(
        &[SYS_prctl],
        &[equals(0, PR_SET_DUMPABLE as u32, fail(0))],
        ALLOW,
    );
    // A datagram socket can send to any name, and a fast open connects, both without `connect`.
    set(
        &[SYS_socketpair],
        &[
            (1, 0xf, SOCK_STREAM as u32, ALLOW),
            (1, 0xf, SOCK_SEQPACKET as u32, ALLOW),
        ],
        fail(EACCES),
    );
    set(
        &[SYS_sendto, SYS_sendmmsg],
        &[has(3, MSG_FASTOPEN, fail(EOPNOTSUPP))],
        ALLOW,
    );
    set(
        &[SYS_sendmsg],
        &[has(2, MSG_FASTOPEN, fail(EOPNOTSUPP))],
        ALLOW,
    );
    // File systems have requests that change a file opened only for reading, so only terminals' and sockets' pass.
    let refused = [TIOCSTI as u32, TIOCLINUX as u32, FIOSETOWN, SIOCSPGRP]
        .map(|request| equals(1, request, fail(EPERM)));
    let passed = [
        (1, 0xff00, 0x5400, ALLOW),
        (1, 0xff00, 0x8900, ALLOW),
        equals(1, FICLONE as u32, ALLOW),
    ];
    set(
        &[SYS_ioctl],
        &[&refused[..], &passed].concat(),
        fail(ENOTTY),
    );

    set(
        &[SYS_rt_sigaction],
        &[equals(1, 0, ALLOW), equals(0, SIGCHLD as u32, SUPERVISE)],
        ALLOW,
    );
    // A lease would make the supervisor wait to open a file, and an owner is sent signals.
    let commands: &[u32] = if namespaces {
        &[F_SETLEASE as u32]
    } else {
        &[F_SETLEASE as u32, F_SETOWN as u32, F_SETOWN_EX]
    };
    set(
        &[SYS_fcntl],
        &Vec::from_iter(
            commands
                .iter()
                .map(|command| equals(1, *command, fail(EPERM))),
        ),
        ALLOW,
    );

    if !namespaces {
        set(ON_A_PROCESS, &[equals(0, 0, ALLOW)], SUPERVISE);
        set(&[SYS_setpriority, SYS_ioprio_set, SYS_bind], &[], SUPERVISE);
        set(&[SYS_pidfd_send_signal, SYS_pidfd_open], &[], fail(ENOSYS));
        set(SHARED_IPC, &[], fail(ENOSYS));
    }
    rules
}

/// The filter. Without `namespaces`, it also guards the other processes that the child can see.
pub fn program(namespaces: bool) -> io::Result<Vec<sock_filter>> {
    let mut ranges: Vec<(u32, Rule)> = (0..).zip(rules(namespaces)).collect();
    ranges.dedup_by(|later, earlier| later.1 == earlier.1);
    let mut program = vec![
        load(std::mem::offset_of!(seccomp_data, arch)),
        jump(BPF_JEQ, ARCHITECTURE, 1, 0),
        statement(BPF_RET, SECCOMP_RET_KILL_PROCESS),
        load(std::mem::offset_of!(seccomp_data, nr)),
    ];
    search(&ranges, &mut program)?;
    Ok(program)
}

/// A binary search, because the kernel runs the filter for every call number when it is installed.
fn search(ranges: &[(u32, Rule)], program: &mut Vec<sock_filter>) -> io::Result<()> {
    if let [(_, Rule(tests, otherwise))] = ranges {
        for &(argument, mask, value, action) in tests {
            program.push(load(
                std::mem::offset_of!(seccomp_data, args) + size_of::<u64>() * argument as usize,
            ));
            program.extend([
                statement(BPF_ALU | BPF_AND, mask),
                jump(BPF_JEQ, value, 0, 1),
                statement(BPF_RET, action),
            ]);
        }
        program.push(statement(BPF_RET, *otherwise));
        return Ok(());
    }
    let (low, high) = ranges.split_at(ranges.len() / 2);
    let mut below = Vec::new();
    search(low, &mut below)?;
    program.push(jump(
        BPF_JGE,
        high[0].0,
        below.len().try_into().map_err(io::Error::other)?,
        0,
    ));
    program.append(&mut below);
    search(high, program)
}

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

const fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

const fn jump(comparison: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        code: (BPF_JMP | comparison) as u16,
        jt,
        jf,
        k,
    }
}
