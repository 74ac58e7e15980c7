//! Spares a burst of calls from looking at every watched file each time: the kernel says whether any was touched.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::{Errno, ioctl_fionread, read};

use crate::fs::resolve;

/// The kernel does not report a new mount, or what another machine writes, so its silence counts only this long.
const TRUSTED_FOR: Duration = Duration::from_millis(5);
/// Looks within that time that make a burst. A person has few inotify instances, and a calm host needs none.
const BURST: u32 = 16;

#[derive(Default)]
pub(super) struct Alarm {
    inotify: Option<OwnedFd>,
    is_set: bool,
    /// When the files were last found unchanged, and how many looks have come since.
    since: Option<Instant>,
    looks: u32,
}

impl Alarm {
    /// Gives what `look` would, without calling it if none of the files can have changed since it was true.
    pub(super) fn unless_silent<'a>(
        &mut self,
        files: impl Iterator<Item = &'a Path>,
        look: impl FnOnce() -> bool,
    ) -> bool {
        let now = Instant::now();
        let is_recent = self.since.is_some_and(|since| now - since < TRUSTED_FOR);
        self.is_set &= self.inotify.as_ref().map(ioctl_fionread) == Some(Ok(0));
        if is_recent && self.is_set {
            return true;
        }
        self.looks = if is_recent { self.looks + 1 } else { 0 };
        if self.looks == BURST {
            // Set before the look, so that no change falls between the two.
            self.is_set = self.set(files).is_ok();
        }
        let unchanged = look();
        if !unchanged || !is_recent {
            self.since = unchanged.then_some(now);
        }
        unchanged
    }

    fn set<'a>(&mut self, files: impl Iterator<Item = &'a Path>) -> Result<(), Errno> {
        let inotify = match self.inotify.take() {
            Some(inotify) => inotify,
            None => inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
        };
        let inotify = &*self.inotify.insert(inotify);
        while read(inotify, &mut [0; 4096]).is_ok() {}

        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let itself = WatchFlags::ATTRIB | WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
        let watch = |path: &Path, events| {
            match inotify::add_watch(inotify, path, events | itself | WatchFlags::MASK_ADD) {
                // The folder above it reports its coming.
                Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => Ok(()),
                Err(errno) => Err(errno),
            }
        };
        let mut watched = BTreeSet::<PathBuf>::new();
        for file in files {
            let target = resolve(file, true);
            for spelling in target.spellings().chain([file]) {
                // From the top down, so that a folder is never made unseen.
                let folders: Vec<_> = spelling.ancestors().skip(1).collect();
                for folder in folders.into_iter().rev() {
                    if watched.insert(folder.to_owned()) {
                        watch(folder, names)?;
                    }
                }
            }
            watch(file, WatchFlags::MODIFY)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn every_way_of_changing_a_file_is_heard() {
        type Change = fn(&Path) -> std::io::Result<()>;
        let changes: [Change; 7] = [
            |top| fs::write(top.join("dotfiles/real"), "new"),
            |top| fs::write(top.join("elsewhere/hard"), "new"),
            |top| fs::rename(top.join("elsewhere/other"), top.join("dotfiles/real")),
            |top| fs::rename(top.join("dotfiles"), top.join("moved")),
            |top| fs::remove_file(top.join("home/linked")),
            |top| fs::create_dir(top.join("home/missing")),
            |top| fs::rename(top.join("home"), top.join("moved")),
        ];
        for (number, change) in changes.into_iter().enumerate() {
            let folder = tempfile::tempdir().unwrap();
            let top = folder.path().join("top");
            for name in ["home", "dotfiles", "elsewhere"] {
                fs::create_dir_all(top.join(name)).unwrap();
            }
            fs::write(top.join("dotfiles/real"), "old").unwrap();
            fs::write(top.join("elsewhere/other"), "new").unwrap();
            fs::hard_link(top.join("dotfiles/real"), top.join("elsewhere/hard")).unwrap();
            symlink("../dotfiles/real", top.join("home/linked")).unwrap();
            let files = [top.join("home/linked"), top.join("home/missing/file")];

            let mut alarm = Alarm::default();
            alarm.set(files.iter().map(PathBuf::as_path)).unwrap();
            change(&top).unwrap();
            // Never too old, however slow this machine is.
            alarm.since = Some(Instant::now() + Duration::from_secs(3600));
            alarm.is_set = true;
            assert!(!alarm.unless_silent([].into_iter(), || false), "{number}");
        }
    }
}
