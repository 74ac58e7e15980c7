//! Carries out a child's file calls, each on the handle or the folder that was judged.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::RwLock;
use portcullis_policy::Access;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, RenameFlags, Timestamps};
use rustix::io::{Errno, Result};

use super::request::Status;
use super::resolve::{Found, MAX_LINKS, Place, Resolver};
use crate::confine::rights::Rights;

/// Held exclusively for a rename, so that no other child moves a folder between a judgement and its effect.
pub static NAMES: RwLock<()> = RwLock::new(());

pub enum Opened {
    File(OwnedFd),
    /// Allowed, but opening it waits for the other end.
    Fifo(Found),
}

pub struct Files<'a> {
    pub rights: &'a Rights,
    pub resolver: Resolver<'a>,
}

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

/// Opens a FIFO for reading and writing at once, even if the child has since taken its permissions away.
pub fn open_both_ends(descriptors: &OwnedFd, fifo: &OwnedFd) -> Result<OwnedFd> {
    let open = || reopen(descriptors, fifo, OFlags::RDWR | OFlags::NONBLOCK);
    let set_mode = |mode| {
        fs::chmodat(
            descriptors,
            rustix::path::DecInt::from_fd(fifo),
            mode,
            AtFlags::empty(),
        )
    };
    open().or_else(|_| {
        let before = Mode::from_raw_mode(fs::fstat(fifo)?.st_mode);
        let ends = set_mode(Mode::RUSR | Mode::WUSR).and_then(|()| open());
        set_mode(before).and(ends)
    })
}
