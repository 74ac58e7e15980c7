//! Judges a child's file calls, and carries out those that are allowed.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use parking_lot::RwLock;
use portcullis_policy::Access;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, Stat, Timestamps};
use rustix::io::{Errno, Result};

use super::request::Status;
use super::resolve::{Entry, Found, MAX_LINKS, Place, Resolver, is_procfs};
use crate::confine::rights::Rights;
use crate::confine::{Obstacle, Standing};

/// Held exclusively for a rename, so that no other child moves a folder between a judgement and its effect.
pub static NAMES: RwLock<()> = RwLock::new(());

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

pub enum Opened {
    File(OwnedFd),
    /// Allowed, but opening it waits for the other end.
    Fifo(Found),
}

pub struct Files<'a> {
    pub rights: &'a Rights,
    pub resolver: Resolver<'a>,
}

fn is_kernel_path(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"]
        .iter()
        .any(|folder| path.starts_with(folder))
}

/// Judging.
impl Files<'_> {
    fn refuse(&self, path: &Path, access: Access) -> Result<()> {
        // Libraries look around in the kernel's folders all the time, and do without.
        if !is_kernel_path(path) {
            self.rights.record(Obstacle::File(path.into(), access));
        }
        Err(Errno::ACCESS)
    }

    fn judge(&self, path: &Path, aliases: &[PathBuf], access: Access) -> Result<()> {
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

    fn judge_entry(&self, entry: &Entry, access: Access) -> Result<()> {
        self.judge(&entry.path, &entry.aliases, access)
    }

    /// Judges a name that is about to be made. `mkdir -p` relies on hearing first that it exists.
    fn judge_new(&self, entry: &Entry, kind: FileType) -> Result<()> {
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

    fn judge_open(&self, found: &Found, access: Access) -> Result<()> {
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
    fn judge_move(&self, from: &Entry, to: &Entry) -> Result<()> {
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

/// Effects.
impl Files<'_> {
    /// The mode of something new. The host may be root, so it never sets the bits that would pass that on.
    fn new_mode(&self, mode: u32) -> Result<Mode> {
        Ok(Mode::from_raw_mode(
            mode & 0o1777 & !Status::of(self.resolver.request.thread)?.umask()?,
        ))
    }

    pub fn open(&self, mut place: Place, flags: OFlags, mode: u32) -> Result<Opened> {
        let access = match flags {
            _ if flags.contains(OFlags::TRUNC) => Access::Delete,
            _ if flags.intersects(OFlags::WRONLY | OFlags::RDWR) => Access::Write,
            _ => Access::Read,
        };
        let only_new = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follow = !only_new && !flags.contains(OFlags::NOFOLLOW);
        let flags = flags | OFlags::CLOEXEC | OFlags::NOCTTY;
        for _ in 0..MAX_LINKS {
            match self.resolver.find(&place, follow) {
                Ok(_) if only_new => return Err(Errno::EXIST),
                Ok(found) if flags.contains(OFlags::TMPFILE) => {
                    self.judge(&found.path.join("#unnamed"), &[], Access::Write)?;
                    return fs::openat(&found.handle, ".", flags, self.new_mode(mode)?)
                        .map(Opened::File);
                }
                Ok(found) => return self.open_existing(found, flags, access),
                Err(Errno::NOENT) if flags.contains(OFlags::CREATE) => {}
                Err(Errno::NOENT) if access == Access::Read => {
                    return self.open_downloaded_crate(&place.path, flags);
                }
                Err(error) => return Err(error),
            }
            let entry = self.resolver.entry(place, Errno::NOENT)?;
            self.judge_entry(&entry, Access::Write)?;
            match fs::openat(
                &entry.folder,
                &entry.name,
                flags | OFlags::EXCL,
                self.new_mode(mode)?,
            ) {
                Err(Errno::EXIST) if !only_new => {}
                created => return created.map(Opened::File),
            }
            // Either a link whose target is to be made, or a file that has just appeared.
            let target = fs::readlinkat(&entry.folder, &entry.name, Vec::new())
                .ok()
                .filter(|_| follow);
            let path = target.map_or(entry.name.into(), |target| {
                OsStr::from_bytes(target.as_bytes()).into()
            });
            place = Place {
                base: Some(entry.folder),
                path,
            };
        }
        Err(Errno::LOOP)
    }

    fn open_existing(&self, found: Found, flags: OFlags, access: Access) -> Result<Opened> {
        match found.kind() {
            kind if kind != FileType::Directory && flags.contains(OFlags::DIRECTORY) => {
                return Err(Errno::NOTDIR);
            }
            FileType::Symlink => return Err(Errno::LOOP),
            FileType::CharacterDevice if found.path == Path::new("/dev/tty") => {
                return Err(Errno::NXIO);
            }
            _ => self.judge_open(&found, access)?,
        }
        if found.kind() == FileType::Fifo
            && found.path.is_absolute()
            && !flags.contains(OFlags::NONBLOCK)
        {
            return Ok(Opened::Fifo(found));
        }
        reopen(self.resolver.descriptors, &found.handle, flags).map(Opened::File)
    }

    /// Reads a crate that the sandbox's cache lacks from the person's own, so that what builds offline for them does here.
    fn open_downloaded_crate(&self, path: &Path, flags: OFlags) -> Result<Opened> {
        let rest = path
            .strip_prefix(&self.rights.own.cargo)
            .map_err(|_| Errno::NOENT)?;
        let theirs = self
            .rights
            .toolchains
            .cargo_home()
            .canonicalize()
            .map_err(|_| Errno::NOENT)?;
        let found = self.resolver.find(
            &Place {
                base: None,
                path: theirs.join(rest),
            },
            true,
        )?;
        let is_download = ["registry/cache", "registry/index"]
            .iter()
            .any(|folder| found.path.starts_with(theirs.join(folder)));
        if !is_download
            || found.kind() != FileType::RegularFile
            || self.rights.closes(&found.path, Access::Read)
        {
            return Err(Errno::NOENT);
        }
        reopen(self.resolver.descriptors, &found.handle, flags).map(Opened::File)
    }

    pub fn make_folder(&self, place: Place, mode: u32) -> Result<()> {
        let entry = self.resolver.entry(place, Errno::EXIST)?;
        self.judge_new(&entry, FileType::Directory)?;
        fs::mkdirat(&entry.folder, &entry.name, self.new_mode(mode)?)
    }

    pub fn make_node(&self, place: Place, mode: u32) -> Result<()> {
        let kind = if mode & libc::S_IFMT == 0 {
            FileType::RegularFile
        } else {
            FileType::from_raw_mode(mode)
        };
        if !matches!(kind, FileType::Fifo | FileType::RegularFile) {
            return Err(Errno::PERM);
        }
        let entry = self.resolver.entry(place, Errno::EXIST)?;
        self.judge_new(&entry, kind)?;
        fs::mknodat(&entry.folder, &entry.name, kind, self.new_mode(mode)?, 0)
    }

    pub fn make_symlink(&self, target: &Path, place: Place) -> Result<()> {
        let entry = self.resolver.entry(place, Errno::EXIST)?;
        self.judge_new(&entry, FileType::Symlink)?;
        fs::symlinkat(target, &entry.folder, &entry.name)
    }

    /// A second name would be a way round the first one's rules, so the source must be writable too.
    pub fn make_hard_link(&self, source: &Place, follow: bool, place: Place) -> Result<()> {
        let (source, entry) = (
            self.changeable(source, follow)?,
            self.resolver.entry(place, Errno::EXIST)?,
        );
        self.judge_new(&entry, source.kind())?;
        fs::linkat(
            CWD,
            source.by_handle(),
            &entry.folder,
            &entry.name,
            AtFlags::SYMLINK_FOLLOW,
        )
    }

    pub fn remove(&self, place: Place, flags: AtFlags) -> Result<()> {
        let entry = self.resolver.entry(place, Errno::INVAL)?;
        entry.stat()?;
        self.judge_entry(&entry, Access::Delete)?;
        fs::unlinkat(&entry.folder, &entry.name, flags)
    }

    pub fn rename(&self, from: Place, to: Place, flags: RenameFlags) -> Result<()> {
        if !(RenameFlags::EXCHANGE | RenameFlags::NOREPLACE).contains(flags) {
            return Err(Errno::INVAL);
        }
        let (from, to) = (
            self.resolver.entry(from, Errno::BUSY)?,
            self.resolver.entry(to, Errno::BUSY)?,
        );
        self.judge_move(&from, &to)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.judge_move(&to, &from)?;
        }
        fs::renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags)
    }

    fn changeable(&self, place: &Place, follow: bool) -> Result<Found> {
        let found = self.resolver.find(place, follow)?;
        self.judge_found(&found, Access::Write)?;
        Ok(found)
    }

    pub fn truncate(&self, place: &Place, length: u64) -> Result<()> {
        let found = self.resolver.find(place, true)?;
        if found.kind() != FileType::RegularFile {
            return Err(Errno::INVAL);
        }
        self.judge_open(&found, Access::Delete)?;
        fs::ftruncate(
            reopen(self.resolver.descriptors, &found.handle, OFlags::WRONLY)?,
            length,
        )
    }

    pub fn set_mode(&self, place: &Place, follow: bool, mode: u32) -> Result<()> {
        let found = self.changeable(place, follow)?;
        let kept_bits = match found.kind() {
            FileType::Symlink => return Err(Errno::OPNOTSUPP),
            FileType::Directory => 0o3777,
            _ => 0o1777,
        };
        fs::chmod(found.by_handle(), Mode::from_raw_mode(mode & kept_bits))
    }

    /// Like any user, a child cannot give a file away.
    pub fn set_owner(&self, place: &Place, follow: bool, user: u32, group: u32) -> Result<()> {
        let found = self.changeable(place, follow)?;
        let own_group = rustix::process::getegid();
        if ![u32::MAX, found.stat.st_uid].contains(&user) {
            return Err(Errno::PERM);
        }
        match group {
            _ if [u32::MAX, found.stat.st_gid].contains(&group) => Ok(()),
            _ if group == own_group.as_raw() => fs::chownat(
                &found.handle,
                "",
                None,
                Some(own_group),
                AtFlags::EMPTY_PATH,
            ),
            _ => Err(Errno::PERM),
        }
    }

    pub fn set_times(&self, place: &Place, follow: bool, times: &Timestamps) -> Result<()> {
        fs::utimensat(
            CWD,
            self.changeable(place, follow)?.by_handle(),
            times,
            AtFlags::empty(),
        )
    }
}

/// Opens the very file that `handle` refers to.
pub fn reopen(descriptors: &OwnedFd, handle: &OwnedFd, flags: OFlags) -> Result<OwnedFd> {
    let flags = flags.difference(OFlags::CREATE | OFlags::NOFOLLOW) | OFlags::CLOEXEC;
    fs::openat(
        descriptors,
        rustix::path::DecInt::from_fd(handle),
        flags,
        Mode::empty(),
    )
}
