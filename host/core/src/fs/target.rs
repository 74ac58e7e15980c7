//! Turns a path into an open folder and a name in it, following links ourselves so that we know where they led.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use portcullis_policy::{Access, Action, FsAction};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Stat, openat, readlinkat, statat};
use rustix::io::Errno;

use super::FileId;
use crate::task::{on_callers_thread, step_aside};

/// Linux's own limits.
const MAX_LINKS: usize = 40;
const MAX_PATH: usize = 4096;

#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH
    .union(OFlags::DIRECTORY)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::CLOEXEC);
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::DIRECTORY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::CLOEXEC);

/// Where a path really leads. A path that leads nowhere is a target too, because it is judged before the guest
/// may learn that.
pub(crate) struct Target {
    parent: Result<Arc<OwnedFd>, Errno>,
    /// Absolute, with no link and no `..` in it.
    pub(crate) path: PathBuf,
    /// The other spellings that the path had on the way.
    pub(super) aliases: Vec<PathBuf>,
    /// Folders that the path showed to hold a folder, by going into that and out again with `..`.
    pub(super) probed: Vec<PathBuf>,
    /// What is there now, not following a link.
    pub(crate) stat: Result<Stat, Errno>,
    /// The path ended in `/` or `/.`.
    pub(super) must_be_folder: bool,
}

impl Target {
    /// The open folder and the name in it. Operations on these must not follow a link.
    pub(crate) fn place(&self) -> Result<(BorrowedFd<'_>, &OsStr), Errno> {
        Ok((
            self.parent.as_ref().map_err(|errno| *errno)?.as_fd(),
            self.path.file_name().unwrap_or(".".as_ref()),
        ))
    }

    pub(crate) fn kind(&self) -> Option<FileType> {
        self.stat
            .as_ref()
            .ok()
            .map(|stat| FileType::from_raw_mode(stat.st_mode))
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.kind() == Some(FileType::Directory)
    }

    pub(crate) fn id(&self) -> Option<FileId> {
        self.stat.as_ref().ok().map(id_of)
    }

    /// The path, and what it was at each link on the way.
    #[cfg(target_os = "linux")]
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &Path> {
        self.aliases
            .iter()
            .chain([&self.path])
            .map(PathBuf::as_path)
    }

    pub(crate) fn action(&self, access: Access) -> Action {
        Action::Fs(FsAction {
            access,
            path: self.path.clone(),
            aliases: self.aliases.clone(),
        })
    }

    fn new(parent: Result<Arc<OwnedFd>, Errno>, path: PathBuf) -> Self {
        let mut target = Self {
            parent,
            path,
            aliases: Vec::new(),
            probed: Vec::new(),
            stat: Err(Errno::NOENT),
            must_be_folder: false,
        };
        target.look();
        target
    }

    fn look(&mut self) {
        self.stat = self
            .place()
            .and_then(|(parent, name)| statat(parent, name, AtFlags::SYMLINK_NOFOLLOW));
    }

    /// The entry called `name` in the folder that is this target, and is open as `folder`.
    pub(super) fn child(path: &Path, folder: &Arc<OwnedFd>, name: &OsStr) -> Self {
        Self::new(Ok(folder.clone()), path.join(name))
    }

    /// What is at `path`, without finding the folder again, if that is a plain entry of the same one.
    pub(super) fn sibling(&self, path: &Path) -> Option<Self> {
        let (folder, name) = (self.path.parent()?, path.file_name()?);
        let target = (path.parent()? == folder && !ends_as_folder(path))
            .then(|| Some(Self::child(folder, self.parent.as_ref().ok()?, name)))??;
        (target.kind() != Some(FileType::Symlink)).then_some(target)
    }

    /// Whether the folder and what it holds under the name are still the ones that were judged.
    pub(super) fn is_current(&self) -> bool {
        let now = resolve(&self.path, false);
        let parent = |target: &Self| {
            target
                .place()
                .and_then(|(parent, _)| rustix::fs::fstat(parent))
                .map(|stat| id_of(&stat))
        };
        self.parent.is_err()
            || (now.path == self.path && now.id() == self.id() && parent(&now) == parent(self))
    }
}

#[allow(
    clippy::unnecessary_cast,
    reason = "the types of these fields differ by platform"
)]
pub(crate) fn id_of(stat: &Stat) -> FileId {
    (stat.st_dev as u64, stat.st_ino as u64)
}

/// Resolves an absolute path. `follow` is whether a link at its very end is followed.
pub(crate) fn resolve(path: &Path, follow: bool) -> Target {
    let found =
        direct(path, follow, false).unwrap_or_else(|| walk(path, follow || ends_as_folder(path)));
    found.ending_as(path)
}

/// The same for a call, which moves to its own thread if the answer is not already in the kernel's memory.
pub(super) async fn resolve_for_call(path: &Path, follow: bool) -> Target {
    if on_callers_thread() {
        if let Some(found) = direct(path, follow, true) {
            return found.ending_as(path);
        }
        step_aside().await;
    }
    resolve(path, follow)
}

impl Target {
    fn ending_as(mut self, typed: &Path) -> Self {
        self.must_be_folder |= ends_as_folder(typed);
        if self.must_be_folder && self.stat.is_ok() && !self.is_folder() {
            self.stat = Err(Errno::NOTDIR);
        }
        self
    }
}

fn ends_as_folder(path: &Path) -> bool {
    let bytes = path.as_os_str().as_bytes();
    bytes.ends_with(b"/") || bytes.ends_with(b"/.")
}

/// The usual case in one system call: a path with no link and no `..` is already its own answer.
#[cfg(target_os = "linux")]
fn direct(path: &Path, follow: bool, cached: bool) -> Option<Target> {
    use rustix::fs::{ResolveFlags, openat2};
    let mut clean = PathBuf::with_capacity(path.as_os_str().len());
    for part in path.components() {
        (part != Component::ParentDir).then(|| clean.push(part))?;
    }
    let how = ResolveFlags::NO_SYMLINKS
        | if cached {
            ResolveFlags::CACHED
        } else {
            ResolveFlags::empty()
        };
    let parent = openat2(
        CWD,
        clean.parent()?,
        PASS_THROUGH - OFlags::NOFOLLOW,
        Mode::empty(),
        how,
    );
    let parent = match parent {
        Ok(parent) => Ok(Arc::new(parent)),
        Err(errno @ (Errno::NOENT | Errno::NOTDIR)) => Err(errno),
        Err(_) => return None,
    };
    let target = Target::new(parent, clean);
    (target.kind() != Some(FileType::Symlink) || !(follow || ends_as_folder(path)))
        .then_some(target)
}

#[cfg(not(target_os = "linux"))]
fn direct(_: &Path, _: bool, _: bool) -> Option<Target> {
    None
}

/// One name at a time. `..` goes back to the folder that we came from, whatever has been renamed since.
fn walk(typed: &Path, follow: bool) -> Target {
    let mut folders = vec![openat(CWD, "/", PASS_THROUGH, Mode::empty()).map(Arc::new)];
    let mut failure = (typed.as_os_str().len() >= MAX_PATH).then_some(Errno::NAMETOOLONG);
    let (mut path, mut aliases, mut probed) = (PathBuf::from("/"), Vec::new(), Vec::new());
    let mut must_be_folder = false;
    let mut rest = names_last_first(typed);
    while let Some(name) = rest.pop() {
        if name == ".." {
            if path.pop() {
                folders.pop();
                probed.push(path.clone());
            }
            continue;
        }
        let here =
            failure.map_or_else(|| folders.last().cloned().unwrap_or(Err(Errno::NOENT)), Err);
        let link = here
            .as_ref()
            .ok()
            .filter(|_| follow || !rest.is_empty())
            .and_then(|here| readlinkat(here, &name, Vec::new()).ok());
        path.push(&name);
        match link {
            Some(link) if aliases.len() < MAX_LINKS => {
                aliases.push(spelling(&path, &rest));
                let link = PathBuf::from(OsString::from_vec(link.into_bytes()));
                must_be_folder |= rest.is_empty() && ends_as_folder(&link);
                path.pop();
                if link.is_absolute() {
                    folders.truncate(1);
                    path = PathBuf::from("/");
                }
                rest.extend(names_last_first(&link));
            }
            Some(_) => {
                failure = Some(Errno::LOOP);
                folders.push(Err(Errno::LOOP));
            }
            None if rest.is_empty() => folders.push(Err(Errno::NOENT)),
            None => {
                let next = here.and_then(|here| {
                    openat(here, &name, PASS_THROUGH, Mode::empty()).map(Arc::new)
                });
                failure = next.as_ref().err().copied();
                folders.push(next);
            }
        }
    }
    let parent = failure.map_or_else(|| folders.swap_remove(folders.len().saturating_sub(2)), Err);
    aliases.retain(|alias| *alias != path);
    Target {
        aliases,
        probed,
        must_be_folder,
        ..Target::new(parent, path)
    }
}

fn names_last_first(path: &Path) -> Vec<OsString> {
    let names = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    names
        .rev()
        .map(|name| name.as_os_str().to_owned())
        .collect()
}

/// The whole path as it would be if the link at `so_far` were not one.
fn spelling(so_far: &Path, rest: &[OsString]) -> PathBuf {
    let mut path = so_far.to_owned();
    for name in rest.iter().rev() {
        if name == ".." {
            _ = path.pop()
        } else {
            path.push(name)
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, symlink};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn paths_lead_where_the_operating_system_says(paths in prop::collection::vec(prop::collection::vec(0..12usize, 1..5), 200)) {
            const NAMES: [&str; 12] = ["a", "b", "file", "up", "absolute", "to-file", "loop", "dangling", "missing", "..", ".", ""];
            let top = tempfile::tempdir().unwrap();
            let start = top.path().canonicalize().unwrap().join("1/2/3/4");
            std::fs::create_dir_all(start.join("a/b")).unwrap();
            for folder in [start.clone(), start.join("a")] {
                std::fs::write(folder.join("file"), "").unwrap();
                for (link, to) in [("up", Path::new("..")), ("absolute", &start.join("a/b")), ("to-file", "./file".as_ref()), ("loop", "loop".as_ref()), ("dangling", "missing".as_ref())] {
                    symlink(to, folder.join(link)).unwrap();
                }
            }
            for names in paths {
                let path = PathBuf::from(format!("{}/{}", start.display(), names.iter().map(|&name| NAMES[name]).collect::<Vec<_>>().join("/")));
                for (follow, theirs) in [(true, path.metadata()), (false, path.symlink_metadata())] {
                    let theirs = theirs.map(|file| file.ino()).map_err(|error| error.raw_os_error().unwrap());
                    let ours = resolve(&path, follow);
                    prop_assert_eq!(ours.stat.map(|stat| id_of(&stat).1).map_err(Errno::raw_os_error), theirs, "{:?} {}", path, follow);
                    if follow && theirs.is_ok() {
                        prop_assert_eq!(ours.path, path.canonicalize().unwrap());
                    }
                }
            }
        }
    }
}
