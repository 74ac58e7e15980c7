//! Which action a file operation is, for `authorize` to judge.

use std::io::Read;
use std::path::{Path, PathBuf};

use portcullis_policy::{Access, Action, By, Decision, FsAction, Risk, Verdict, printable};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::FsError;
use super::open::open_to_read;
use super::target::{Target, resolve, resolve_for_call};
use super::tree::Tree;
use crate::approvals::{Manner, Want};
use crate::call::Call;
use crate::task::step_aside;
use crate::{Permit, undo};

/// The most of a file that a question shows a diff of.
const MAX_DIFFED_BYTES: u64 = 1 << 20;

impl Call {
    /// An operation on a file, for an application's own function to [`authorize`](Self::authorize). A relative
    /// path starts in the caller's folder. Links are resolved, so carry the effect out on the action's `path`.
    pub async fn file_action(&self, access: Access, path: impl AsRef<Path>) -> FsAction {
        let mut target =
            resolve_for_call(&self.host.cwd.join(path), access != Access::Delete).await;
        self.add_other_names(&mut target, access).await;
        FsAction {
            access,
            path: target.path,
            aliases: target.aliases,
        }
    }

    /// Where an absolute path leads.
    pub(crate) async fn find(&self, path: &Path, follow: bool) -> Result<Target, FsError> {
        // So that a permission error from the system is not put down to an earlier refusal.
        self.take_latest_refusal();
        let target = resolve_for_call(path, follow).await;
        if let Some(listing) = closed_on_the_way(&target, |action| self.decide(action)) {
            self.judge(&listing.into())?;
        }
        Ok(target)
    }

    /// Lets the guest see what is at a path. It may see the folders above what it may read, though not list them.
    pub(super) async fn authorize_look(&self, target: &Target) -> Result<(), FsError> {
        if !self.is_on_the_way(target) {
            let _seen = self.authorize(target.action(Access::Read)).await?;
        }
        Ok(())
    }

    /// Whether the guest could see what is at a path with no question.
    pub(super) fn may_look(&self, target: &Target) -> bool {
        self.is_on_the_way(target) || self.allows(target.action(Access::Read))
    }

    fn is_on_the_way(&self, target: &Target) -> bool {
        target.is_folder()
            && (self
                .governed
                .lock()
                .scope
                .passes_through(Some(self.tool), &target.path)
                || self.grants.lock().lie_beneath(&target.path))
    }

    /// Authorizes an operation that leaves the target in place, unless it is sure to fail for a reason that the guest
    /// may know. Nobody should be asked about deleting a file that is not there.
    pub(super) async fn authorize_unless(
        &self,
        doomed: Option<Errno>,
        target: &Target,
        access: Access,
    ) -> Result<Permit, FsError> {
        self.authorize_want_unless(doomed, target, Want::in_place(target.action(access)))
            .await
    }

    /// The same for any operation, such as one that takes the target away.
    pub(super) async fn authorize_want_unless(
        &self,
        doomed: Option<Errno>,
        target: &Target,
        want: Want,
    ) -> Result<Permit, FsError> {
        match doomed {
            Some(errno)
                if self.may_look(target)
                    && (errno == Errno::EXIST
                        || self.decide(&want.action).decision != Decision::Deny) =>
            {
                Err(errno.into())
            }
            _ => {
                let permit = self.authorize_want(want).await?;
                doomed.map_or(Ok(permit), |errno| Err(errno.into()))
            }
        }
    }

    fn loses_nothing(&self, target: &Target) -> bool {
        target
            .id()
            .is_none_or(|id| self.files.lock().made.contains(&id))
    }

    /// The level of removing what is there, or of renaming it away.
    pub(super) fn access_to_remove(&self, target: &Target) -> Access {
        if target.stat.is_ok() && self.loses_nothing(target) {
            Access::Write
        } else {
            Access::Delete
        }
    }

    /// The level of changing what is there. `replaces` is truncating it or renaming over it.
    pub(super) fn access_to_change(&self, target: &Target, replaces: bool) -> Access {
        let overwrites = replaces && self.risk() > Risk::Write;
        let can_keep = || {
            self.host.has_own_undo
                || (self.host.home.is_some()
                    && undo::has_room(self.files.lock().journal.as_ref(), target))
        };
        if self.loses_nothing(target) || (!overwrites && can_keep()) {
            Access::Write
        } else {
            Access::Delete
        }
    }

    /// What a plugin's `file` request amounts to, so that one question covers the operations that follow it.
    pub(crate) async fn wants_for(
        &self,
        path: &Path,
        access: Access,
        recursive: bool,
        content: Option<&str>,
    ) -> Result<Vec<Want>, FsError> {
        let removes = access == Access::Delete && content.is_none();
        let (target, access) = self.meant_by(path, access, None).await?;
        let mut want = if removes {
            target.action(access).into()
        } else {
            Want::in_place(target.action(access))
        };
        want.beneath =
            recursive && (target.is_folder() || (access == Access::Write && target.stat.is_err()));
        if let Some(content) =
            content.filter(|_| self.decide(&want.action).decision == Decision::Ask)
        {
            step_aside().await;
            want.stamp = Some(stamp(&target));
            want.detail = diff(&target, content);
        }
        self.judge(&want)?;
        let mut wants = vec![want];
        if access > Access::Read {
            wants.extend(missing_folders_above(&target));
        }
        if recursive && access > Access::Read {
            self.add_wants_beneath(&target, access, None, &mut wants)
                .await?;
        }
        Ok(wants)
    }

    /// The same for a request to move what is at `from`.
    pub(crate) async fn wants_for_move(
        &self,
        from: &Path,
        to: &Path,
    ) -> Result<Vec<Want>, FsError> {
        let (from, leaving) = self.meant_by(from, Access::Delete, None).await?;
        let (to, arriving) = self.meant_by(to, Access::Write, None).await?;
        let mut wants = self.wants_to_move(&from, leaving, &to, arriving).await?;
        wants.extend(missing_folders_above(&to));
        Ok(wants)
    }

    /// Both ends of a move, and whatever in it asks for a reason of its own.
    pub(super) async fn wants_to_move(
        &self,
        from: &Target,
        leaving: Access,
        to: &Target,
        arriving: Access,
    ) -> Result<Vec<Want>, FsError> {
        let whole = |want| Want {
            beneath: from.is_folder(),
            ..want
        };
        let mut wants = vec![
            whole(moving(from, leaving, to)),
            whole(Want::in_place(to.action(arriving))),
        ];
        self.add_wants_beneath(from, leaving, Some(to), &mut wants)
            .await?;
        Ok(wants)
    }

    /// Whether a plugin's `file` request would go ahead with no question. `last` holds the one before, since a walk
    /// asks about a whole folder at once.
    pub(crate) async fn allows_file(
        &self,
        path: &Path,
        access: Access,
        last: &mut Option<Target>,
    ) -> bool {
        let meant = self.meant_by(path, access, last.take()).await;
        meant.is_ok_and(|(target, access)| self.allows(last.insert(target).action(access)))
    }

    async fn meant_by(
        &self,
        path: &Path,
        access: Access,
        last: Option<Target>,
    ) -> Result<(Target, Access), FsError> {
        let mut target = match last.and_then(|last| last.sibling(path)) {
            Some(target) => target,
            // Deleting a link deletes the link, and not what it leads to.
            None => self.find(path, access != Access::Delete).await?,
        };
        let access = match access {
            Access::Read => Access::Read,
            Access::Write => self.access_to_change(&target, false),
            Access::Delete if target.stat.is_err() && self.may_look(&target) => Access::Write,
            Access::Delete => self.access_to_remove(&target),
        };
        self.add_other_names(&mut target, access).await;
        Ok((target, access))
    }

    /// Judges everything in a folder, here and where it is moving `to`. A deny on anything refuses the whole, and
    /// whatever asks for a reason of its own joins the question.
    pub(super) async fn add_wants_beneath(
        &self,
        folder: &Target,
        access: Access,
        to: Option<&Target>,
        wants: &mut Vec<Want>,
    ) -> Result<(), FsError> {
        if !folder.is_folder() {
            return Ok(());
        }
        step_aside().await;
        let mut named = crate::approvals::Grants::default();
        for want in wants.iter_mut() {
            want.verdict = Some(self.judge(want)?);
            if want
                .verdict
                .as_ref()
                .is_some_and(|verdict| verdict.decision == Decision::Ask)
            {
                named.add(
                    std::slice::from_ref(want),
                    crate::approvals::Answered::Person,
                );
            }
        }
        let mut tree = Tree::beneath(&folder.path);
        let mut visit = |entry: super::tree::Entry<'_>| -> Result<(), FsError> {
            let found = entry.target();
            let inner = found.path.strip_prefix(&folder.path).unwrap_or(&found.path);
            let level = if access == Access::Delete || to.is_some() {
                self.access_to_remove(&found)
            } else {
                access
            };
            let manner = to.map_or(Manner::Any, |to| Manner::MoveTo(to.path.join(inner)));
            for (end, access, manner) in [(folder, level, manner)]
                .into_iter()
                .chain(to.map(|to| (to, Access::Write, Manner::Any)))
            {
                let aliases: Vec<PathBuf> =
                    end.aliases.iter().map(|alias| alias.join(inner)).collect();
                let mut want = Want::from(Action::Fs(FsAction {
                    access,
                    path: end.path.join(inner),
                    aliases,
                }));
                (want.beneath, want.manner) = (found.is_folder(), manner);
                let verdict = self.judge(&want)?;
                if verdict.decision == Decision::Ask && !named.cover(&want, verdict.by) {
                    want.verdict = Some(verdict);
                    named.add(
                        std::slice::from_ref(&want),
                        crate::approvals::Answered::Person,
                    );
                    wants.push(want);
                }
            }
            Ok(())
        };
        while tree.step(None, &mut visit).await? {}
        Ok(())
    }
}

/// The end of a move that something leaves.
pub(super) fn moving(from: &Target, access: Access, to: &Target) -> Want {
    Want {
        manner: Manner::MoveTo(to.path.clone()),
        ..from.action(access).into()
    }
}

/// The listing of a denied folder that the path looked into, by going in and out again with `..`.
pub(super) fn closed_on_the_way(
    target: &Target,
    decide: impl Fn(&Action) -> Verdict,
) -> Option<Action> {
    let mut listings = target.probed.iter().map(|folder| {
        Action::Fs(FsAction {
            access: Access::Read,
            path: folder.clone(),
            aliases: Vec::new(),
        })
    });
    listings.find(|listing| {
        let verdict = decide(listing);
        verdict.decision == Decision::Deny && matches!(verdict.by, By::Floor | By::Rule)
    })
}

/// Differs once the file has been edited, replaced, made or removed.
pub(crate) fn stamp(target: &Target) -> String {
    let times = |stat: rustix::fs::Stat| (stat.st_size, stat.st_ctime, stat.st_ctime_nsec);
    format!("{:?}", (target.id(), target.stat.ok().map(times)))
}

/// The folders that must be made for a file to be. The guest may not be allowed to look, so it cannot name them.
fn missing_folders_above(target: &Target) -> impl Iterator<Item = Want> {
    let above = target
        .path
        .ancestors()
        .skip(1)
        .take_while(|_| target.place().err() == Some(Errno::NOENT));
    let missing = above
        .map(|folder| resolve(folder, false))
        .take_while(|folder| folder.stat.err() == Some(Errno::NOENT));
    missing.map(|folder| folder.action(Access::Write).into())
}

/// The change that a plugin says that it will make. The queue is under the floor, and only a person reads it.
fn diff(target: &Target, content: &str) -> Option<String> {
    let mut old = String::new();
    if target.kind() == Some(FileType::RegularFile) {
        open_to_read(target)
            .ok()?
            .take(MAX_DIFFED_BYTES + 1)
            .read_to_string(&mut old)
            .ok()?;
    }
    if old.len().max(content.len()) as u64 > MAX_DIFFED_BYTES {
        return None;
    }
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(old.as_str(), content);
    let diff = diff.unified_diff().to_string();
    let lines = diff
        .lines()
        .map(|line| printable(&line.replace('\t', "    ")).into_owned());
    Some(
        ["The change, as the plugin describes it:".to_owned()]
            .into_iter()
            .chain(lines)
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
