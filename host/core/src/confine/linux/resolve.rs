//! Turns a child's path into a handle and its real name, as the kernel would have for that child.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use super::request::{Request, Status};

/// The kernel's own limit on links in one path.
pub const MAX_LINKS: usize = 40;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A path, and the folder that it starts from unless it is absolute.
pub struct Place {
    pub base: Option<OwnedFd>,
    pub path: PathBuf,
}

/// Something that exists. It is judged by `path` and used through `handle`, so it cannot be swapped in between.
pub struct Found {
    pub handle: OwnedFd,
    pub path: PathBuf,
    pub stat: Stat,
    /// What it was called at each link on the way.
    pub aliases: Vec<PathBuf>,
}

impl Found {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }

    /// A path that leads to the handle, for calls that take no descriptor.
    pub fn by_handle(&self) -> String {
        format!("/proc/thread-self/fd/{}", self.handle.as_raw_fd())
    }
}

/// A name in a folder, whether or not it exists.
pub struct Entry {
    pub folder: OwnedFd,
    /// One segment, with any slashes that followed it.
    pub name: OsString,
    pub path: PathBuf,
    pub aliases: Vec<PathBuf>,
}

impl Entry {
    pub fn stat(&self) -> Result<Stat> {
        fs::statat(
            &self.folder,
            self.path.file_name().ok_or(Errno::INVAL)?,
            fs::AtFlags::SYMLINK_NOFOLLOW,
        )
    }
}

pub struct Resolver<'a> {
    pub request: Request<'a>,
    /// The host's own `/proc/thread-self/fd`.
    pub descriptors: &'a OwnedFd,
}

impl Resolver<'_> {
    /// Finds what `place` names. An empty path is its base.
    pub fn find(&self, place: &Place, follow: bool) -> Result<Found> {
        let base = place.base.as_ref().map_or(CWD, std::os::fd::AsFd::as_fd);
        if place.path.as_os_str().is_empty() {
            return self.describe(rustix::io::fcntl_dupfd_cloexec(base, 0)?, Vec::new());
        }
        let flags = if follow {
            HANDLE
        } else {
            HANDLE | OFlags::NOFOLLOW
        };
        if !place.path.starts_with("/proc") {
            match fs::openat2(
                base,
                &place.path,
                flags,
                Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            ) {
                Err(Errno::LOOP) => {}
                direct => return self.describe(direct?, Vec::new()),
            }
        }
        self.walk(
            fs::openat(
                base,
                if place.path.is_absolute() { "/" } else { "." },
                HANDLE,
                Mode::empty(),
            )?,
            &place.path,
            follow,
        )
    }

    /// Finds the folder that holds `place`. A last segment of `.` or `..` is no entry, and gives `dots`.
    pub fn entry(&self, place: Place, dots: Errno) -> Result<Entry> {
        let bytes = place.path.as_os_str().as_bytes();
        let end = bytes
            .iter()
            .rposition(|byte| *byte != b'/')
            .map_or(0, |last| last + 1);
        let start = bytes[..end]
            .iter()
            .rposition(|byte| *byte == b'/')
            .map_or(0, |slash| slash + 1);
        let segment = OsStr::from_bytes(&bytes[start..end]);
        if matches!(segment.as_bytes(), b"" | b"." | b"..") {
            return Err(dots);
        }
        let folder = self.find(
            &Place {
                base: place.base,
                path: OsStr::from_bytes(&bytes[..start]).into(),
            },
            true,
        )?;
        Ok(Entry {
            folder: folder.handle,
            name: OsStr::from_bytes(&bytes[start..]).into(),
            path: folder.path.join(segment),
            aliases: folder
                .aliases
                .iter()
                .map(|alias| alias.join(segment))
                .collect(),
        })
    }

    fn name_of(&self, handle: &OwnedFd) -> Result<PathBuf> {
        let name = fs::readlinkat(
            self.descriptors,
            rustix::path::DecInt::from_fd(handle),
            Vec::new(),
        )?;
        Ok(OsString::from_vec(name.into_bytes()).into())
    }

    fn describe(&self, handle: OwnedFd, aliases: Vec<PathBuf>) -> Result<Found> {
        Ok(Found {
            path: self.name_of(&handle)?,
            stat: fs::fstat(&handle)?,
            handle,
            aliases,
        })
    }

    /// Goes one segment at a time, because `/proc/self` and the links beneath it mean something else to the host.
    fn walk(&self, mut here: OwnedFd, path: &Path, follow: bool) -> Result<Found> {
        let mut ahead = segments(path);
        let mut aliases = Vec::new();
        let mut links = 0;
        while let Some(mut segment) = ahead.pop() {
            if let Some(own) = self.own_process(&here, &segment)? {
                ahead.extend(segments(own.as_ref()));
                segment = ahead.pop().ok_or(Errno::NOENT)?;
            }
            let flags = if ahead.is_empty() && !follow {
                HANDLE | OFlags::NOFOLLOW
            } else {
                HANDLE
            };
            match fs::openat2(
                &here,
                &segment,
                flags,
                Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            ) {
                Err(Errno::LOOP) if links < MAX_LINKS => links += 1,
                next => {
                    here = next?;
                    continue;
                }
            }
            let link = self.name_of(&here)?.join(&segment);
            if is_procfs(&here)? && link.parent() != Some("/proc".as_ref()) {
                self.beneath_own_process(&link).ok_or(Errno::ACCESS)?;
                here = fs::openat(&here, &segment, HANDLE, Mode::empty())?;
                continue;
            }
            if !ahead.iter().any(|later| later == "..") {
                aliases.push(
                    ahead
                        .iter()
                        .rev()
                        .filter(|later| *later != ".")
                        .fold(link, |alias, later| alias.join(later)),
                );
            }
            let target = PathBuf::from(OsString::from_vec(
                fs::readlinkat(&here, &segment, Vec::new())?.into_bytes(),
            ));
            if target.is_absolute() {
                here = fs::open("/", HANDLE, Mode::empty())?;
            }
            ahead.extend(segments(&target));
        }
        self.describe(here, aliases)
    }

    /// The host's name for `segment`, if that is how the caller names itself in `/proc`.
    fn own_process(&self, folder: &OwnedFd, segment: &OsStr) -> Result<Option<String>> {
        let number = segment.to_str().and_then(|text| text.parse::<u32>().ok());
        if (number.is_none() && segment != "self" && segment != "thread-self")
            || self.name_of(folder)? != Path::new("/proc")
        {
            return Ok(None);
        }
        let status = Status::of(self.request.thread)?;
        let process = status.process()?;
        match number {
            None if segment == "thread-self" => {
                Ok(Some(format!("{process}/task/{}", self.request.thread)))
            }
            Some(number) if number != status.process_inside()? && number != process => {
                Err(Errno::ACCESS)
            }
            _ => Ok(Some(process.to_string())),
        }
    }

    /// The rest of `path`, if it lies in the caller's own folder in `/proc`.
    pub fn beneath_own_process<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let process = Status::of(self.request.thread).ok()?.process().ok()?;
        path.strip_prefix(format!("/proc/{process}")).ok()
    }
}

pub fn is_procfs(handle: &OwnedFd) -> Result<bool> {
    Ok(fs::fstatfs(handle)?.f_type == fs::PROC_SUPER_MAGIC)
}

/// A path's segments, last first. A final slash becomes `.`, which also insists on a folder.
fn segments(path: &Path) -> Vec<OsString> {
    let bytes = path.as_os_str().as_bytes();
    let named = bytes
        .rsplit(|byte| *byte == b'/')
        .filter(|segment| !segment.is_empty());
    bytes
        .ends_with(b"/")
        .then_some(&b"."[..])
        .into_iter()
        .chain(named)
        .map(|segment| OsStr::from_bytes(segment).into())
        .collect()
}
