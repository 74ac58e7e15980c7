//! Reads an add-on's archive, and refuses one that could put anything outside its own folder.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use portcullis_policy::printable;
use tar::EntryType;

use crate::{Error, ErrorKind, Result};

const MAX_UNPACKED_BYTES: u64 = 1 << 30;
/// Files, links and folders together, with the folders that are only implied.
const MAX_ENTRIES: usize = 100_000;
const MAX_PATH_BYTES: usize = 1024;
/// The tar library reads a long name or other extended header whole into memory.
const MAX_HEADER_BYTES: u64 = 64 << 10;
const SETUID_OR_SETGID: u32 = 0o6000;

const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK";

pub(super) fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(GZIP) || bytes.starts_with(ZIP)
}

/// Checks every entry, and writes nothing. `program` is a path that must be in the archive.
pub(super) fn check(shown: &str, bytes: &[u8], program: Option<&str>) -> Result<()> {
    let seen = Reader::read(shown, bytes, None)?.seen;
    let Some(program) = program else {
        return Ok(());
    };
    let path = inside(program.as_ref()).unwrap_or_default();
    let is_link = |part| matches!(seen.get(part), Some(Seen::Link));
    let problem = match seen.get(&path) {
        Some(Seen::File { runs: true, .. }) => return Ok(()),
        Some(Seen::File { .. }) => "is not marked as executable in",
        _ if path.ancestors().any(is_link) => return Ok(()),
        _ => "is not a file in",
    };
    Err(Error::usage(printable(&format!(
        "the command's program, {program}, {problem} {shown}"
    ))))
}

/// Fills an empty folder.
pub(super) fn unpack(shown: &str, bytes: &[u8], folder: &Path) -> Result<()> {
    // Links come last, so that nothing is written through one even where two spellings name one file.
    for (path, target) in Reader::read(shown, bytes, Some(folder))?.links {
        symlink(target, folder.join(&path)).map_err(Error::at("unpack", &path))?;
    }
    Ok(())
}

enum Item<'a> {
    Folder,
    File {
        size: u64,
        content: &'a mut dyn Read,
    },
    Link(PathBuf),
    HardLink(PathBuf),
    Special,
}

#[derive(Clone, Copy)]
enum Seen {
    Folder,
    File { size: u64, runs: bool },
    Link,
}

/// Why an archive is refused.
enum Fault {
    Unsafe(&'static str),
    Over(String),
    Io(io::Error),
}

impl<E: Into<io::Error>> From<E> for Fault {
    fn from(cause: E) -> Self {
        Self::Io(cause.into())
    }
}

#[derive(Default)]
struct Reader<'a> {
    folder: Option<&'a Path>,
    seen: HashMap<PathBuf, Seen>,
    links: Vec<(PathBuf, PathBuf)>,
    entries: usize,
    bytes: u64,
    /// The entry in hand, as the archive names it.
    current: PathBuf,
}

impl<'a> Reader<'a> {
    fn read(shown: &str, bytes: &[u8], folder: Option<&'a Path>) -> Result<Self> {
        let mut reader = Self {
            folder,
            ..Self::default()
        };
        let read = if bytes.starts_with(GZIP) {
            reader.read_tar(bytes)
        } else if bytes.starts_with(ZIP) {
            reader.read_zip(bytes)
        } else {
            Err(io::Error::other("it is neither a tar.gz nor a zip archive").into())
        };
        let (kind, why) = match read {
            Ok(()) => return Ok(reader),
            Err(Fault::Unsafe(why)) => {
                let entry = reader.current.to_string_lossy();
                let entry = &entry[..entry.floor_char_boundary(200)];
                (
                    ErrorKind::Verification,
                    format!("its entry `{entry}` {why}"),
                )
            }
            Err(Fault::Over(limit)) => {
                (ErrorKind::Limit, format!("it is over the limit of {limit}"))
            }
            // It has been read once already, so the disk is at fault.
            Err(Fault::Io(cause)) if folder.is_some() => (ErrorKind::Failed, cause.to_string()),
            Err(Fault::Io(cause)) => (ErrorKind::Usage, cause.to_string()),
        };
        let message = format!("cannot unpack {shown}: {why}");
        Err(Error::new(kind, printable(&message)))
    }

    fn read_tar(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let left = Cell::new(MAX_HEADER_BYTES);
        let mut archive =
            tar::Archive::new(Rationed(flate2::read::MultiGzDecoder::new(bytes), &left));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (path, size) = (entry.path()?.into_owned(), entry.size());
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let mode = entry.header().mode()?;
            let item = match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous => {
                    left.set(size);
                    Item::File {
                        size,
                        content: &mut entry,
                    }
                }
                // Git's archives start with one, which names the commit.
                EntryType::XGlobalHeader => continue,
                EntryType::Directory => Item::Folder,
                EntryType::Symlink => Item::Link(target),
                EntryType::Link => Item::HardLink(target),
                _ => Item::Special,
            };
            self.add(path, mode, item)?;
            left.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn read_zip(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let (path, size) = (PathBuf::from(entry.name()), entry.size());
            let mode = entry.unix_mode().unwrap_or_default();
            let item = match mode & 0o170_000 {
                _ if entry.is_dir() => Item::Folder,
                0o040_000 => Item::Folder,
                0o120_000 => {
                    let mut target = Vec::new();
                    entry
                        .take(MAX_PATH_BYTES as u64 + 1)
                        .read_to_end(&mut target)?;
                    Item::Link(OsStr::from_bytes(&target).into())
                }
                0 | 0o100_000 => Item::File {
                    size,
                    content: &mut entry,
                },
                _ => Item::Special,
            };
            self.add(path, mode, item)?;
        }
        Ok(())
    }

    fn add(&mut self, named: PathBuf, mode: u32, item: Item<'_>) -> Result<(), Fault> {
        self.current = named;
        let path = inside(&self.current).map_err(Fault::Unsafe)?;
        self.count(1, 0)?;
        let (runs, seen) = (mode & 0o100 != 0, self.seen.get(&path));
        let seen = match &item {
            Item::Special => {
                return Err(Fault::Unsafe("is a device, a pipe or another special file"));
            }
            Item::Folder => return self.make_folders(&path, 1),
            _ if mode & SETUID_OR_SETGID != 0 => return Err(Fault::Unsafe("is setuid or setgid")),
            _ if seen.is_some() || path.as_os_str().is_empty() => {
                return Err(Fault::Unsafe("has the name of an earlier entry"));
            }
            Item::File { size, .. } => Seen::File { size: *size, runs },
            Item::Link(target) => check_link(&path, target).map(|()| Seen::Link)?,
            Item::HardLink(target) => match inside(target).ok().and_then(|to| self.seen.get(&to)) {
                Some(file @ Seen::File { .. }) => *file,
                _ => {
                    return Err(Fault::Unsafe(
                        "is a hard link to no earlier file of the archive",
                    ));
                }
            },
        };
        if let Seen::File { size, .. } = seen {
            self.count(0, size)?;
        }
        self.make_folders(path.parent().unwrap_or(&path), 0)?;
        self.seen.insert(path.clone(), seen);
        match (item, self.folder) {
            (Item::Link(target), _) => self.links.push((path, target)),
            (Item::HardLink(target), Some(folder)) => {
                self.write(&path, seen, &mut File::open(folder.join(target))?)?;
            }
            (Item::File { content, .. }, _) => self.write(&path, seen, content)?,
            _ => {}
        }
        Ok(())
    }

    /// `counted` says how many of them the entry in hand has been counted as.
    fn make_folders(&mut self, path: &Path, counted: usize) -> Result<(), Fault> {
        let mut new = Vec::new();
        for folder in path.ancestors().filter(|part| !part.as_os_str().is_empty()) {
            match self.seen.get(folder) {
                Some(Seen::Folder) => break,
                Some(_) => return Err(Fault::Unsafe("lies beneath a link or a file")),
                None => new.push((folder.to_owned(), Seen::Folder)),
            }
        }
        self.count(new.len().saturating_sub(counted), 0)?;
        if let Some(top) = self.folder.filter(|_| !new.is_empty()) {
            fs::create_dir_all(top.join(path))?;
        }
        self.seen.extend(new);
        Ok(())
    }

    fn count(&mut self, entries: usize, bytes: u64) -> Result<(), Fault> {
        self.entries += entries;
        self.bytes = self.bytes.saturating_add(bytes);
        if self.entries > MAX_ENTRIES {
            Err(Fault::Over(format!("{MAX_ENTRIES} files and folders")))
        } else if self.bytes > MAX_UNPACKED_BYTES {
            Err(Fault::Over(format!(
                "{} GiB when unpacked",
                MAX_UNPACKED_BYTES >> 30
            )))
        } else {
            Ok(())
        }
    }

    fn write(&self, path: &Path, file: Seen, content: &mut dyn Read) -> Result<(), Fault> {
        let Seen::File { size, runs } = file else {
            return Ok(());
        };
        let mut content = content.take(size + 1);
        let length = match self.folder {
            None => io::copy(&mut content, &mut io::sink())?,
            Some(folder) => {
                let mut options = File::options();
                options.write(true).create_new(true);
                options.mode(if runs { 0o700 } else { 0o600 });
                io::copy(&mut content, &mut options.open(folder.join(path))?)?
            }
        };
        match length == size {
            true => Ok(()),
            false => Err(Fault::Unsafe("does not have the size that it states")),
        }
    }
}

/// An entry's path without its `.` parts, if it stays in the folder.
fn inside(path: &Path) -> Result<PathBuf, &'static str> {
    let bytes = path.as_os_str().as_bytes();
    if bytes.len() > MAX_PATH_BYTES {
        return Err("has a path of over 1,024 bytes");
    }
    if bytes.contains(&b'\\') || bytes.contains(&0) {
        return Err("has a backslash or a NUL in its name");
    }
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| match part {
            Component::Normal(name) => Ok(name),
            Component::ParentDir => Err("has `..` in its path"),
            _ => Err("has an absolute path"),
        })
        .collect()
}

/// A link may climb its own folders and then go down. A `..` after a name could follow another link out.
fn check_link(path: &Path, target: &Path) -> Result<(), Fault> {
    let parts = || {
        target
            .components()
            .filter(|part| *part != Component::CurDir)
    };
    let climbs = parts()
        .take_while(|part| *part == Component::ParentDir)
        .count();
    let goes_down = parts()
        .skip(climbs)
        .all(|part| matches!(part, Component::Normal(_)));
    let fits = (1..=MAX_PATH_BYTES).contains(&target.as_os_str().len());
    match fits && goes_down && climbs < path.components().count() {
        true => Ok(()),
        false => Err(Fault::Unsafe(
            "is a link that could lead out of the archive",
        )),
    }
}

/// Gives no more bytes than its cell has left.
struct Rationed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(length as u64);
        self.1
            .set(left.ok_or_else(|| io::Error::other("an entry has a header of over 64 KiB"))?);
        Ok(length)
    }
}
