//! Finds the other names of a hard-linked file. Nothing in a path shows that it is the same file as a denied one,
//! so we look through the project, and the places that the floor and the rules close, once in a call.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use portcullis_policy::{Access, Action, By, Decision, Scope};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::FileId;
use super::judge::closed_on_the_way;
use super::target::{Target, resolve};
use super::tree::Tree;
use crate::call::Call;
use crate::task::step_aside;

/// The paths on one device, by inode.
type OnDevice = HashMap<u64, Vec<PathBuf>>;
pub(super) type Names = HashMap<u64, OnDevice>;

impl Call {
    /// Adds the file's other names to those that it is judged by.
    pub(super) async fn add_other_names(&self, target: &mut Target, access: Access) {
        let Some((device, _)) = linked_id(target) else {
            return;
        };
        let is_known = self
            .files
            .lock()
            .names
            .get(&access)
            .is_some_and(|names| names.contains_key(&device));
        if !is_known {
            step_aside().await;
            let governed = self.governed.lock().clone();
            let viewpoint = Viewpoint {
                scope: &governed.scope,
                tool: Some(self.tool),
                project: self.project(),
            };
            let found = viewpoint.names_on(device, access).await;
            self.files
                .lock()
                .names
                .entry(access)
                .or_default()
                .insert(device, found);
        }
        let files = self.files.lock();
        if let Some(names) = files.names.get(&access).and_then(|all| all.get(&device)) {
            add_from(names, target);
        }
    }
}

fn linked_id(target: &Target) -> Option<FileId> {
    let linked = target.kind() == Some(FileType::RegularFile)
        && target.stat.is_ok_and(|stat| stat.st_nlink > 1);
    target.id().filter(|_| linked)
}

fn add_from(names: &OnDevice, target: &mut Target) {
    let id = target.id();
    let found = id.and_then(|(_, inode)| names.get(&inode));
    let others = found
        .into_iter()
        .flatten()
        .filter(|name| **name != target.path && resolve(name, false).id() == id);
    target.aliases.extend(others.cloned());
}

/// Who would use a file, and where. It needs no call, so `explain` can have one too.
pub(crate) struct Viewpoint<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) tool: Option<usize>,
    pub(crate) project: &'a Path,
}

impl Viewpoint<'_> {
    /// The action that the gate would judge for an operation on an absolute path.
    pub(crate) async fn action(&self, path: &Path, access: Access) -> Action {
        let mut target = resolve(path, access != Access::Delete);
        if let Some((device, _)) = linked_id(&target) {
            add_from(&self.names_on(device, access).await, &mut target);
        }
        closed_on_the_way(&target, |action| self.scope.decide(self.tool, action))
            .unwrap_or_else(|| target.action(access))
    }

    /// The first thing in a folder that may not be deleted, which refuses removing or moving the whole.
    pub(crate) async fn denied_beneath(&self, folder: &Path) -> Option<Action> {
        let (mut tree, mut denied) = (Tree::beneath(&resolve(folder, false).path), None);
        loop {
            let visit = |entry: super::tree::Entry<'_>| {
                let action = entry.target().action(Access::Delete);
                if self.scope.decide(self.tool, &action).decision == Decision::Deny {
                    denied.get_or_insert(action);
                }
                Ok::<_, Errno>(())
            };
            if tree.step(None, visit).await != Ok(true) || denied.is_some() {
                return denied;
            }
        }
    }

    async fn names_on(&self, device: u64, access: Access) -> OnDevice {
        let anchors = self.scope.closed_anchors();
        let is_closed = |anchor: &Target| {
            let verdict = self.scope.decide(self.tool, &anchor.action(access));
            verdict.decision != Decision::Allow
                && matches!(verdict.by, By::Floor | By::Rule | By::Protected)
        };
        let mut starts: Vec<Target> = anchors
            .iter()
            .map(|anchor| resolve(anchor, true))
            .filter(is_closed)
            .collect();
        starts.push(resolve(self.project, true));
        starts.sort_by(|a, b| a.path.cmp(&b.path));
        starts.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));

        let mut names = OnDevice::new();
        for start in starts {
            match start.id() {
                Some((on, _)) if on == device && start.is_folder() => {
                    let mut tree = Tree::beneath(&start.path);
                    let mut note = |entry: super::tree::Entry<'_>| {
                        names
                            .entry(entry.inode)
                            .or_default()
                            .push(entry.folder.join(entry.name));
                        Ok::<_, Errno>(())
                    };
                    // A folder that the person cannot list hides nothing that a rule of theirs protects.
                    while tree.step(Some(device), &mut note).await != Ok(false) {}
                }
                Some((on, inode)) if on == device => {
                    names.entry(inode).or_default().push(start.path)
                }
                _ => {}
            }
        }
        names
    }
}
