//! Whether a child may do something to a file that has been found.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use portcullis_policy::Access;
use rustix::fs::{self, FileType, Stat};
use rustix::io::{Errno, Result};

use super::files::Files;
use super::resolve::{Entry, Found, is_procfs};
use crate::confine::{Obstacle, Standing};

const HARMLESS_DEVICES: &[&str] = &[
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

/// What runtimes read to size their thread pools and heaps. None of it is about another process.
const MACHINE_FACTS: &[&str] = &[
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/loadavg",
    "/proc/uptime",
    "/proc/version",
    "/proc/filesystems",
    "/proc/sys/vm",
    "/proc/sys/kernel/osrelease",
    "/proc/sys/kernel/pid_max",
    "/proc/sys/kernel/ngroups_max",
    "/proc/sys/kernel/random/uuid",
    "/proc/sys/crypto",
    "/proc/sys/net/core/somaxconn",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/kernel/mm/transparent_hugepage",
];

/// What the kernel adds to the name of a file that was removed while open.
const REMOVED: &[u8] = b" (deleted)";

fn is_kernel_path(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"]
        .iter()
        .any(|folder| path.starts_with(folder))
}

impl Files<'_> {
    fn refuse(&self, path: &Path, access: Access) -> Result<()> {
        self.rights.record(Obstacle::File(path.into(), access));
        Err(Errno::ACCESS)
    }

    pub fn judge(&self, path: &Path, aliases: &[PathBuf], access: Access) -> Result<()> {
        let former = path
            .as_os_str()
            .as_bytes()
            .strip_suffix(REMOVED)
            .map(|name| Path::new(OsStr::from_bytes(name)));
        for name in former.into_iter().chain([path]) {
            if !name.is_absolute() || self.rights.standing(name, access) != Standing::Allowed {
                return self.refuse(name, access);
            }
        }
        let closed = |alias: &&PathBuf| !is_kernel_path(alias) && self.rights.closes(alias, access);
        aliases
            .iter()
            .find(closed)
            .map_or(Ok(()), |alias| self.refuse(alias, access))
    }

    pub fn judge_entry(&self, entry: &Entry, access: Access) -> Result<()> {
        self.judge(&entry.path, &entry.aliases, access)
    }

    /// Judges a name that is about to be made. `mkdir -p` relies on hearing first that it exists.
    pub fn judge_new(&self, entry: &Entry, kind: FileType) -> Result<()> {
        if entry.stat().is_ok() {
            return Err(Errno::EXIST);
        }
        self.judge_entry(entry, Access::Write)?;
        self.judge_arrival(&entry.path, kind)
    }

    fn judge_arrival(&self, path: &Path, kind: FileType) -> Result<()> {
        let refused = match kind {
            FileType::Symlink => {
                !self.rights.own.hold(path) && self.rights.grants.shelters_closed_names(path)
            }
            // In the sandbox's folders, an outside server's socket would pass for its own.
            FileType::Socket => self.rights.own.hold(path),
            _ => false,
        };
        if refused {
            self.refuse(path, Access::Write)
        } else {
            Ok(())
        }
    }

    pub fn judge_found(&self, found: &Found, access: Access) -> Result<()> {
        let is_memory =
            found.stat.st_nlink == 0 && found.path.as_os_str().as_bytes().starts_with(b"/memfd:");
        if is_memory {
            return Ok(());
        }
        found
            .aliases
            .iter()
            .chain([&found.path])
            .try_for_each(|path| self.judge_program(path, &found.stat))?;
        self.judge(&found.path, &found.aliases, access)
    }

    /// A denied program cannot be read or renamed either, or it could run as a copy or through an interpreter.
    fn judge_program(&self, path: &Path, stat: &Stat) -> Result<()> {
        let is_program = FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile
            && stat.st_mode & 0o111 != 0;
        match path.file_name() {
            Some(name) if is_program && self.rights.grants.denies_program(name) => {
                self.rights.record(Obstacle::Program(name.into()));
                Err(Errno::ACCESS)
            }
            _ => Ok(()),
        }
    }

    pub fn judge_open(&self, found: &Found, access: Access) -> Result<()> {
        let path = &found.path;
        let allowed = match found.kind() {
            FileType::CharacterDevice | FileType::BlockDevice => HARMLESS_DEVICES
                .iter()
                .any(|device| path == Path::new(device)),
            // A pipe with no name can only have been reached through the caller's own descriptors.
            FileType::Fifo if !path.is_absolute() => true,
            _ if path.starts_with("/proc") || path.starts_with("/sys") => {
                access == Access::Read && self.is_about_itself(found)
            }
            // The host must never open its own entries through another mount of `/proc`.
            _ if found.stat.st_size == 0 && is_procfs(&found.handle)? => false,
            _ => return self.judge_found(found, access),
        };
        if allowed {
            Ok(())
        } else {
            self.refuse(path, access)
        }
    }

    fn is_about_itself(&self, found: &Found) -> bool {
        let path = &found.path;
        let is_limit = path.starts_with("/sys/fs/cgroup")
            && path.file_name().is_some_and(|name| {
                name.as_bytes().starts_with(b"cpu") || name.as_bytes().starts_with(b"memory")
            });
        let is_public = found.stat.st_mode & 0o004 != 0
            && (is_limit || MACHINE_FACTS.iter().any(|fact| path.starts_with(fact)));
        // `net` describes the host's network, not the process.
        is_public
            || self
                .resolver
                .beneath_own_process(path)
                .is_some_and(|rest| !rest.iter().any(|part| part == "net"))
    }

    /// A move may carry nothing out from under a closed name, or in under one, however deep it lies.
    pub fn judge_move(&self, from: &Entry, to: &Entry) -> Result<()> {
        let stat = from.stat()?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        self.judge_program(&from.path, &stat)?;
        self.judge_entry(from, Access::Delete)?;
        self.judge_entry(
            to,
            if to.stat().is_ok() {
                Access::Delete
            } else {
                Access::Write
            },
        )?;
        if self.rights.own.hold(&from.path) && self.rights.own.hold(&to.path) {
            return Ok(());
        }
        self.judge_arrival(&to.path, kind)?;
        let mut folders = Vec::from_iter(
            (kind == FileType::Directory).then(|| (from.path.clone(), to.path.clone())),
        );
        while let Some((old, new)) = folders.pop() {
            for inner in std::fs::read_dir(&old).map_err(|_| Errno::ACCESS)? {
                let name = inner.map_err(|_| Errno::ACCESS)?.file_name();
                let (old, new) = (old.join(&name), new.join(&name));
                self.judge(&old, &[], Access::Delete)?;
                self.judge(&new, &[], Access::Write)?;
                let kind = FileType::from_raw_mode(fs::lstat(&old)?.st_mode);
                self.judge_arrival(&new, kind)?;
                if kind == FileType::Directory {
                    folders.push((old, new));
                }
            }
        }
        Ok(())
    }
}
