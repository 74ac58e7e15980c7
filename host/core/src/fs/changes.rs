//! The operations that change the tree. Each is judged, then kept for `undo`, then done.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use portcullis_policy::Access;
use rustix::fs::{
    AtFlags, FileType, Mode, Timestamps, linkat, mkdirat, renameat, symlinkat, unlinkat,
};
use rustix::io::Errno;
use tokio::sync::{Mutex, MutexGuard};

use super::FsError;
use super::judge::moving;
use super::open::{open_to_read, stamp_judged};
use super::target::{Target, id_of, resolve};
use crate::approvals::Want;
use crate::call::Call;
use crate::task::step_aside;
use crate::undo::Journal;
use crate::{Error, Permit};

/// Held from the last look at a target to its change, so that no other call can move its folder in between.
static TREE: Mutex<()> = Mutex::const_new(());

/// Leave to change targets that are still what was judged.
pub(super) struct Change {
    pub(super) permit: Permit,
    _tree: MutexGuard<'static, ()>,
}

impl Call {
    /// Keeps what is at the first target for `undo`. If that fails, a change to it is a `delete` after all, and on a
    /// full disk it is refused.
    pub(super) async fn begin_change(
        &self,
        targets: &[&Target],
        access: Access,
        mut permit: Permit,
    ) -> Result<Change, FsError> {
        step_aside().await;
        let check = || {
            let are_current = targets.iter().all(|target| target.is_current());
            are_current.then_some(()).ok_or(Errno::AGAIN)
        };
        // Someone may have made the file while a question waited, and `undo` must not take it for the call's.
        check()?;
        if let Some(target) = targets.first().filter(|_| !self.host.has_own_undo) {
            let kept = self.keep(target);
            // The change would most likely fail half way too, and leave neither the old contents nor the new.
            if kept.as_ref().is_err_and(|cause| {
                matches!(
                    cause.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                )
            }) {
                return Err(Errno::NOSPC.into());
            }
            if let Err(cause) = kept
                && access < Access::Delete
                && self.access_to_remove(target) == Access::Delete
                && target.stat.is_ok()
            {
                let say_why = |refusal: &Error| {
                    let why = format!(
                        "That counts as a delete, because no copy could be kept for undo: {cause}"
                    );
                    self.refuse(refusal.saying(why));
                };
                permit = self
                    .authorize_want(Want::in_place(target.action(Access::Delete)))
                    .await
                    .inspect_err(say_why)?;
            }
        }
        let tree = TREE.lock().await;
        check()?;
        Ok(Change {
            permit,
            _tree: tree,
        })
    }

    /// A change shows under each of a file's hard links, and may outlast the name that it was made through.
    fn keep(&self, target: &Target) -> io::Result<()> {
        let others = target.aliases.iter().map(|name| resolve(name, false));
        let mut others = others.filter(|other| target.stat.is_ok() && other.id() == target.id());
        let mut files = self.files.lock();
        let journal = match &mut files.journal {
            Some(journal) => journal,
            none => none.insert(Journal::start(self)?),
        };
        journal.keep(target)?;
        others.try_for_each(|other| journal.keep(&other))
    }

    /// Writes in the journal, if the call has one.
    fn journal(&self, write: impl FnOnce(&mut Journal) -> io::Result<()>) -> io::Result<()> {
        self.files.lock().journal.as_mut().map_or(Ok(()), write)
    }

    async fn authorize_change(
        &self,
        doomed: Option<Errno>,
        target: &Target,
        access: Access,
    ) -> Result<Change, FsError> {
        let permit = self.authorize_unless(doomed, target, access).await?;
        self.begin_change(&[target], access, permit).await
    }

    fn note_made(&self, target: &Target) {
        self.files
            .lock()
            .made
            .extend(resolve(&target.path, false).id());
    }

    /// The system gives a removed file's inode to the next file that anyone makes.
    fn note_removed(&self, target: &Target) {
        if let Some(id) = target.id() {
            self.files.lock().made.remove(&id);
        }
    }

    pub(super) async fn make_folder(&self, target: &Target) -> Result<(), FsError> {
        let _change = self
            .authorize_change(in_the_way(target), target, Access::Write)
            .await?;
        let (parent, name) = target.place()?;
        mkdirat(parent, name, Mode::from_raw_mode(0o777))?;
        self.note_made(target);
        Ok(())
    }

    /// Removes a file or link, or with `folder` an empty folder.
    pub(super) async fn remove(&self, target: &Target, folder: bool) -> Result<(), FsError> {
        let wrong_kind = if target.is_folder() {
            (!folder).then_some(Errno::ISDIR)
        } else {
            (folder || target.must_be_folder).then_some(Errno::NOTDIR)
        };
        let (doomed, access) = (
            target.stat.err().or(wrong_kind),
            self.access_to_remove(target),
        );
        let permit = self
            .authorize_want_unless(doomed, target, target.action(access).into())
            .await?;
        let _change = self.begin_change(&[target], access, permit).await?;
        let (parent, name) = target.place()?;
        unlinkat(
            parent,
            name,
            if folder {
                AtFlags::REMOVEDIR
            } else {
                AtFlags::empty()
            },
        )?;
        self.note_removed(target);
        Ok(())
    }

    pub(super) async fn rename(&self, from: &Target, to: &Target) -> Result<(), FsError> {
        let (leaving, arriving) = (self.access_to_remove(from), self.access_to_change(to, true));
        if let Some(errno) = from.stat.err() {
            return self
                .authorize_want_unless(Some(errno), from, moving(from, leaving, to))
                .await
                .map(drop);
        }
        let wants = self.wants_to_move(from, leaving, to, arriving).await?;
        self.settle(wants).await?;
        let _left = self.authorize_want(moving(from, leaving, to)).await?;
        let not_a_folder = (to.must_be_folder && !from.is_folder()).then_some(Errno::NOTDIR);
        let permit = self
            .authorize_unless(to.place().err().or(not_a_folder), to, arriving)
            .await?;
        if from.id() == to.id() {
            return Ok(());
        }
        let _change = self.begin_change(&[to, from], arriving, permit).await?;
        self.check_nothing_crept_in(from, leaving, to).await?;
        self.carry_mode_over(from, to)?;
        // Without this line, `undo` would take what was moved for something that the call made, and remove it.
        self.journal(|journal| journal.moving(&from.path, &to.path))?;
        let ((old_parent, old_name), (new_parent, new_name)) = (from.place()?, to.place()?);
        if let Err(errno) = renameat(old_parent, old_name, new_parent, new_name) {
            self.journal(Journal::take_back)?;
            return Err(errno.into());
        }
        self.note_removed(to);
        self.files.lock().names.moved();
        Ok(())
    }

    /// A folder may have gained entries while its question waited.
    async fn check_nothing_crept_in(
        &self,
        from: &Target,
        leaving: Access,
        to: &Target,
    ) -> Result<(), FsError> {
        let mut wants = Vec::new();
        self.add_wants_beneath(from, leaving, Some(to), &mut wants)
            .await?;
        let answered = wants.into_iter().all(|want| self.allows(want));
        if answered {
            Ok(())
        } else {
            Err(Errno::AGAIN.into())
        }
    }

    /// WASI cannot set a mode, so a file that is saved through a temporary one would lose its own.
    fn carry_mode_over(&self, from: &Target, to: &Target) -> Result<(), Errno> {
        let are_files = [from, to]
            .iter()
            .all(|target| target.kind() == Some(FileType::RegularFile));
        if are_files && self.access_to_remove(from) == Access::Write {
            rustix::fs::fchmod(
                open_to_read(from)?,
                Mode::from_raw_mode(to.stat?.st_mode & 0o777),
            )?;
        }
        Ok(())
    }

    /// A hard link can be written through, so it needs `write` on its source, which is kept for `undo`.
    pub(super) async fn hard_link(
        &self,
        source: &mut Target,
        link: &Target,
    ) -> Result<(), FsError> {
        self.add_other_names(source, Access::Write).await;
        self.settle(vec![
            source.action(Access::Write).into(),
            link.action(Access::Write).into(),
        ])
        .await?;
        let linked = self
            .authorize_unless(source.stat.err(), source, Access::Write)
            .await?;
        let permit = self
            .authorize_unless(no_room_for_file(link), link, Access::Write)
            .await?;
        if source.is_folder() {
            return Err(Errno::PERM.into());
        }
        drop(self.begin_change(&[source], Access::Write, linked).await?);
        let _change = self
            .begin_change(&[link, source], Access::Write, permit)
            .await?;
        let ((old_parent, old_name), (new_parent, new_name)) = (source.place()?, link.place()?);
        linkat(old_parent, old_name, new_parent, new_name, AtFlags::empty())?;
        self.files.lock().names.moved();
        Ok(())
    }

    /// Programs outside the sandbox follow links too, so a link needs `read` on where it leads.
    pub(super) async fn symlink(&self, text: &str, link: &Target) -> Result<(), FsError> {
        let leads_to = self
            .find(
                &link.path.parent().unwrap_or(Path::new("/")).join(text),
                true,
            )
            .await?;
        self.settle(vec![
            leads_to.action(Access::Read).into(),
            link.action(Access::Write).into(),
        ])
        .await?;
        let _change = self
            .authorize_change(no_room_for_file(link), link, Access::Write)
            .await?;
        let (parent, name) = link.place()?;
        symlinkat(text, parent, name)?;
        self.note_made(link);
        Ok(())
    }

    pub(super) async fn set_times(
        &self,
        target: &mut Target,
        times: &Timestamps,
    ) -> Result<(), FsError> {
        let access = self.access_to_change(target, false);
        self.add_other_names(target, access).await;
        let _change = self
            .authorize_change(target.stat.err(), target, access)
            .await?;
        Ok(stamp_judged(target, times)?)
    }

    /// Resizes a file that is open for writing. Cutting it short is judged again, because that can be an overwrite.
    pub(super) async fn resize(&self, file: &File, path: &Path, size: u64) -> Result<(), FsError> {
        step_aside().await;
        let stat = rustix::fs::fstat(file)?;
        let is_ours = self.files.lock().made.contains(&id_of(&stat));
        if size < stat.st_size as u64
            && stat.st_nlink > 0
            && !is_ours
            && self.risk() > portcullis_policy::Risk::Write
        {
            let _overwrite = self
                .authorize_want(Want::in_place(resolve(path, false).action(Access::Delete)))
                .await?;
        }
        Ok(file.set_len(size)?)
    }
}

fn in_the_way(target: &Target) -> Option<Errno> {
    match target.stat {
        Ok(_) => Some(Errno::EXIST),
        Err(Errno::NOENT) => target.place().err(),
        Err(errno) => Some(errno),
    }
}

fn no_room_for_file(target: &Target) -> Option<Errno> {
    in_the_way(target).or(target.must_be_folder.then_some(Errno::NOENT))
}
