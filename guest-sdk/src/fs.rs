//! Paths as people type them, and a cheap way to read many files.
//!
//! [`std::fs`] works as it is. But its `read_dir` makes the host stat every entry, and each file
//! that it opens is found again from the root. [`Folder`] does neither.

use std::io::{self, BufRead, ErrorKind, Read};
use std::path::{Path, PathBuf};

use wasip2::filesystem::preopens;
use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, ErrorCode, OpenFlags, PathFlags,
};

use crate::{Error, Result};

/// The person's home folder.
pub fn home() -> Result<String> {
    let variables = wasip2::cli::environment::get_environment();
    let home = variables.into_iter().find(|(name, _)| name == "HOME");
    home.map(|(_, folder)| folder)
        .ok_or_else(|| Error::failed("There is no home folder for `~`."))
}

/// A path as someone typed it, made absolute. A leading `~` is the home folder, which `std::fs`
/// does not know. `..` is kept, because only the host can tell where it leads past a link.
pub fn absolute(path: &str) -> Result<String> {
    if path.is_empty() {
        return Err(Error::failed("The path is empty."));
    }
    if path.contains('\0') {
        return Err(Error::failed("The path holds a NUL character."));
    }
    let full = match Path::new(path).strip_prefix("~") {
        Ok(rest) => Path::new(&home()?).join(rest),
        Err(_) => std::env::current_dir()?.join(path),
    };
    Ok(full
        .components()
        .collect::<PathBuf>()
        .to_string_lossy()
        .into_owned())
}

/// What a folder's entry is. Links are not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A plain file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Link,
    /// A device, socket or named pipe.
    Other,
}

/// One name in a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The name alone, without its folder.
    pub name: String,
    /// What it is.
    pub kind: Kind,
}

/// What a folder holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// The entries, sorted by name.
    pub entries: Vec<Entry>,
    /// How many more have a name that is not UTF-8, which WASI cannot pass on.
    pub unnamed: usize,
}

/// An open folder.
#[derive(Debug)]
pub struct Folder(Descriptor);

impl Folder {
    /// Opens a folder by its [`absolute`] path.
    pub fn open(path: &str) -> io::Result<Self> {
        open_absolute(path, OpenFlags::DIRECTORY).map(Self)
    }

    /// Opens a folder inside this one. The name must not be a link.
    pub fn folder(&self, name: &str) -> io::Result<Self> {
        open_at(&self.0, PathFlags::empty(), name, OpenFlags::DIRECTORY).map(Self)
    }

    /// Opens a file inside this folder for reading. The name must not be a link.
    pub fn file(&self, name: &str) -> io::Result<Reader> {
        open_at(&self.0, PathFlags::empty(), name, OpenFlags::empty()).map(Reader::new)
    }

    /// Lists the folder.
    pub fn list(&self) -> io::Result<Listing> {
        let stream = self.0.read_directory().map_err(io_error)?;
        let mut listing = Listing::default();
        loop {
            match stream.read_directory_entry() {
                Ok(Some(entry)) => {
                    let kind = match entry.type_ {
                        DescriptorType::RegularFile => Kind::File,
                        DescriptorType::Directory => Kind::Folder,
                        DescriptorType::SymbolicLink => Kind::Link,
                        _ => Kind::Other,
                    };
                    listing.entries.push(Entry {
                        name: entry.name,
                        kind,
                    });
                }
                Ok(None) => break,
                Err(ErrorCode::IllegalByteSequence) => listing.unnamed += 1,
                Err(code) => return Err(io_error(code)),
            }
        }
        listing.entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(listing)
    }
}

/// A file that is open for reading, with its own buffer.
#[derive(Debug)]
pub struct Reader {
    file: Descriptor,
    chunk: Vec<u8>,
    used: usize,
    offset: u64,
    /// How much to ask for next. Zero once the end has been seen.
    wanted: usize,
}

const CHUNK: usize = 64 * 1024;

impl Reader {
    fn new(file: Descriptor) -> Self {
        Self {
            file,
            chunk: Vec::new(),
            used: 0,
            offset: 0,
            wanted: CHUNK,
        }
    }

    /// Opens a file by its [`absolute`] path.
    pub fn open(path: &str) -> io::Result<Self> {
        open_absolute(path, OpenFlags::empty()).map(Self::new)
    }
}

impl BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.used == self.chunk.len() && self.wanted > 0 {
            // Freed first, so that the next chunk lands in the same memory.
            (self.chunk, self.used) = (Vec::new(), 0);
            let (chunk, end) = self
                .file
                .read(self.wanted as u64, self.offset)
                .map_err(io_error)?;
            self.wanted = match chunk.len() {
                length if end || length == 0 => 0,
                // A short read is nearly always the end, so spare the host a large buffer.
                length if length < self.wanted => 64,
                _ => CHUNK,
            };
            self.offset += chunk.len() as u64;
            self.chunk = chunk;
        }
        Ok(&self.chunk[self.used..])
    }

    fn consume(&mut self, amount: usize) {
        self.used = self.chunk.len().min(self.used + amount);
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

fn open_absolute(path: &str, flags: OpenFlags) -> io::Result<Descriptor> {
    let roots = preopens::get_directories();
    let (root, _) = roots
        .iter()
        .find(|(_, name)| name == "/")
        .ok_or(ErrorKind::PermissionDenied)?;
    let path = match path.strip_prefix('/').ok_or(ErrorKind::InvalidInput)? {
        "" => ".",
        path => path,
    };
    open_at(root, PathFlags::SYMLINK_FOLLOW, path, flags)
}

fn open_at(
    at: &Descriptor,
    how: PathFlags,
    path: &str,
    flags: OpenFlags,
) -> io::Result<Descriptor> {
    at.open_at(how, path, flags, DescriptorFlags::READ)
        .map_err(io_error)
}

fn io_error(code: ErrorCode) -> io::Error {
    match code {
        ErrorCode::Access | ErrorCode::NotPermitted => ErrorKind::PermissionDenied.into(),
        ErrorCode::NoEntry => io::Error::new(ErrorKind::NotFound, "No such file or directory"),
        ErrorCode::NotDirectory => io::Error::new(ErrorKind::NotADirectory, "Not a directory"),
        ErrorCode::IsDirectory => io::Error::new(ErrorKind::IsADirectory, "Is a directory"),
        code => io::Error::other(code.message().split([',', '.']).next().unwrap_or_default()),
    }
}
