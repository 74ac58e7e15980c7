//! Generates scripts for the probe, with the operating system's own result for each operation.

use std::collections::BTreeMap;
use std::fs::{self, File, FileTimes};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use rustix::fs::OFlags;
use rustix::io::Errno;

/// Operations that make or move something come up more often, so that the tree does not wither.
const OPERATIONS: &str = "read read read write write patch append create-new open-read-with-truncate set-len \
    set-times stat lstat list readlink mkdir mkdir rmdir unlink rename rename rename link link symlink symlink \
    open open";
const TAKE_A_HANDLE: [&str; 6] = ["read", "patch", "append", "set-len", "stat", "list"];

/// Every entry beneath a folder, with what it holds.
pub fn snapshot(top: &Path) -> BTreeMap<PathBuf, String> {
    let mut entries = BTreeMap::new();
    for entry in fs::read_dir(top).unwrap() {
        let path = entry.unwrap().path();
        let holds = if path.is_symlink() {
            format!("link to {}", path.read_link().unwrap().display())
        } else if path.is_dir() {
            entries.extend(snapshot(&path));
            "folder".to_owned()
        } else {
            format!("{:?}", fs::read_to_string(&path).unwrap())
        };
        entries.insert(path, holds);
    }
    entries
}

/// Picks each operation from the tree as the ones before have left it, and carries it out.
pub struct Generator<'a> {
    random: &'a mut Rng,
    top: &'a Path,
    names: &'a [&'a str],
    handles: BTreeMap<String, File>,
}

impl<'a> Generator<'a> {
    pub fn new(random: &'a mut Rng, top: &'a Path, names: &'a [&'a str]) -> Self {
        let handles = BTreeMap::new();
        Self {
            random,
            top,
            names,
            handles,
        }
    }

    /// An operation and its result. One that reaches out of the tree is not carried out, and has none.
    pub fn step(&mut self) -> (String, Option<String>) {
        let operations: Vec<_> = OPERATIONS.split_whitespace().collect();
        let operation = self.random.choice(operations).unwrap();
        let mut paths = vec![self.path()];
        if let Some(handle) = self.handle().filter(|_| TAKE_A_HANDLE.contains(&operation)) {
            paths[0] = handle;
        }
        let rest = match operation {
            "rename" | "link" => {
                paths.push(self.path());
                paths.join(" ")
            }
            "symlink" => format!("{} {}", self.link_text(), paths[0]),
            "open" => {
                let flags =
                    self.random
                        .choice(["read", "read write", "read directory", "read nofollow"]);
                format!("h{} {} {}", self.random.u8(..3), paths[0], flags.unwrap())
            }
            "set-len" => format!("{} {}", paths[0], self.random.u8(..12)),
            "write" | "patch" | "append" | "create-new" => {
                format!("{} t{}", paths[0], self.random.u16(..))
            }
            _ => paths[0].clone(),
        };
        let line = format!("{operation} {rest}");
        let result = paths.iter().all(|path| self.is_inside(path)).then(|| {
            match self.carry_out(&line.split(' ').collect::<Vec<_>>()) {
                Ok(None) => "ok".to_owned(),
                Ok(Some(value)) => format!("ok: {value}"),
                Err(error) => format!("error: {}", wasi_name(&error)),
            }
        });
        (line, result)
    }

    fn name(&mut self) -> &'a str {
        self.random.choice(self.names).unwrap()
    }

    fn handle(&mut self) -> Option<String> {
        let name = self.random.choice(self.handles.keys())?;
        (self.random.u8(..4) == 0).then(|| format!("@{name}"))
    }

    /// Mostly something that exists, or a name in or beside it.
    fn path(&mut self) -> String {
        let existing = self.random.choice(snapshot(self.top).into_keys());
        let start = existing.map_or(self.name().into(), |path| {
            path.strip_prefix(self.top).unwrap().display().to_string()
        });
        if let Some(handle) = self.handle() {
            // Linux lets `..` lead out of a folder that has been removed, and POSIX does not.
            let is_removed = self.handles[&handle[1..]].metadata().unwrap().nlink() == 0;
            let up = if self.random.u8(..4) == 0 && !is_removed {
                "../"
            } else {
                ""
            };
            return format!("{handle}/{up}{}", self.name());
        }
        match self.random.u8(..20) {
            0..=3 => self.name().into(),
            4..=7 => format!("{start}/{}", self.name()),
            8 => format!("{start}/../{}", self.name()),
            9 => format!("{start}/"),
            10 => format!("{}/{start}", self.top.display()),
            _ => start,
        }
    }

    /// Only its first name can be `..`, so no chain of links in the tree leads further out than the folder above it.
    fn link_text(&mut self) -> String {
        match self.random.u8(..8) {
            0 => "..".into(),
            1 => format!("../{}", self.name()),
            2 => format!("{}/{}", self.name(), self.name()),
            3 => format!("{}/{}", self.top.display(), self.name()),
            4 => format!("{}/", self.name()),
            _ => self.name().into(),
        }
    }

    /// The same path for this process, which reaches an open folder through `/proc`.
    fn real(&self, path: &str) -> PathBuf {
        match path.strip_prefix('@').and_then(|path| path.split_once('/')) {
            Some((name, rest)) => {
                format!("/proc/self/fd/{}/{rest}", self.handles[name].as_raw_fd()).into()
            }
            None => self.top.join(path),
        }
    }

    fn is_inside(&self, path: &str) -> bool {
        let real = self.real(path);
        let folders = real
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != Path::new("/proc/self/fd"));
        let nearest = folders
            .filter(|folder| folder.is_dir())
            .find_map(|folder| folder.canonicalize().ok());
        nearest.is_none_or(|folder| folder.starts_with(self.top))
    }

    fn kept(&self, path: &str) -> Option<&File> {
        self.handles.get(path.strip_prefix('@')?)
    }

    fn open(&self, path: &str, flags: OFlags) -> io::Result<File> {
        match self.kept(path) {
            Some(file) => file.try_clone(),
            None => Ok(
                rustix::fs::open(self.real(path), flags | OFlags::CLOEXEC, 0o666.into())?.into(),
            ),
        }
    }

    /// WASI names the reason that a handle cannot be written, where Linux's answer differs from call to call.
    fn open_to_write(&self, path: &str, flags: OFlags) -> io::Result<File> {
        let file = self.open(path, OFlags::WRONLY | flags)?;
        if file.metadata()?.is_dir() {
            Err(Errno::ISDIR.into())
        } else if rustix::fs::fcntl_getfl(&file)? & OFlags::RWMODE == OFlags::RDONLY {
            Err(Errno::BADF.into())
        } else {
            Ok(file)
        }
    }

    fn carry_out(&mut self, words: &[&str]) -> io::Result<Option<String>> {
        match *words {
            ["write", path, text] => self
                .open_to_write(path, OFlags::CREATE | OFlags::TRUNC)?
                .write_all(text.as_bytes()),
            ["create-new", path, text] => self
                .open_to_write(path, OFlags::CREATE | OFlags::EXCL)?
                .write_all(text.as_bytes()),
            ["patch", path, text] => self
                .open_to_write(path, OFlags::empty())?
                .write_all_at(text.as_bytes(), 0),
            ["append", path, text] => {
                let file = self.open_to_write(path, OFlags::CREATE)?;
                file.write_all_at(text.as_bytes(), file.metadata()?.size())
            }
            ["open-read-with-truncate", path] => self.open(path, OFlags::TRUNC).map(drop),
            ["set-len", path, size] => self
                .open_to_write(path, OFlags::empty())?
                .set_len(size.parse().unwrap()),
            ["set-times", path] => {
                let time = FileTimes::new().set_modified(UNIX_EPOCH + Duration::from_secs(1));
                self.open(path, OFlags::RDONLY)?.set_times(time)
            }
            ["mkdir", path] => fs::create_dir(self.real(path)),
            ["rmdir", path] => fs::remove_dir(self.real(path)),
            ["unlink", path] => fs::remove_file(self.real(path)),
            ["rename", from, to] => fs::rename(self.real(from), self.real(to)),
            ["link", from, to] => fs::hard_link(self.real(from), self.real(to)),
            ["symlink", text, path] => symlink(text, self.real(path)),
            ["open", name, path, "read", ref more @ ..] => {
                let flags = match more {
                    ["write"] => OFlags::RDWR,
                    ["directory"] => OFlags::DIRECTORY,
                    ["nofollow"] => OFlags::NOFOLLOW,
                    _ => OFlags::RDONLY,
                };
                let file = self.open(path, flags)?;
                self.handles.insert(name.into(), file);
                Ok(())
            }
            _ => return self.look(words[0], words[1]).map(Some),
        }
        .map(|()| None)
    }

    fn look(&self, operation: &str, path: &str) -> io::Result<String> {
        let describe = |about: fs::Metadata| match about.file_type() {
            kind if kind.is_dir() => "folder".to_owned(),
            kind if kind.is_symlink() => "link".to_owned(),
            _ => format!("file {}", about.size()),
        };
        Ok(match operation {
            "read" => {
                let mut file = self.open(path, OFlags::RDONLY)?;
                file.rewind()?;
                io::read_to_string(file)?
            }
            "stat" => describe(self.open(path, OFlags::PATH)?.metadata()?),
            "lstat" => describe(self.real(path).symlink_metadata()?),
            "readlink" => self.real(path).read_link()?.display().to_string(),
            _ => {
                let folder = self.open(path, OFlags::DIRECTORY)?;
                let entries = fs::read_dir(format!("/proc/self/fd/{}", folder.as_raw_fd()))?;
                let mut names: Vec<_> = entries
                    .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                    .collect();
                names.sort();
                names.join(",")
            }
        })
    }
}

fn wasi_name(error: &io::Error) -> &'static str {
    match Errno::from_io_error(error).unwrap() {
        Errno::BADF => "bad-descriptor",
        Errno::EXIST => "exist",
        Errno::INVAL => "invalid",
        Errno::ISDIR => "is-directory",
        Errno::LOOP => "loop",
        Errno::NOENT => "no-entry",
        Errno::NOTDIR => "not-directory",
        Errno::NOTEMPTY => "not-empty",
        Errno::PERM => "not-permitted",
        other => panic!("{other}"),
    }
}
