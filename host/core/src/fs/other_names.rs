//! Finds the other names of a hard-linked file. Nothing in a path shows that it is the same file as a denied one,
//! so we look through the project, and the places that the floor and the rules close, once in a call.

use std::collections::HashMap;
use std::path::PathBuf;

use portcullis_policy::{Access, By, Decision};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::target::{Target, resolve};
use super::tree::Tree;
use crate::call::Call;
use crate::task::step_aside;

/// For each device, the paths on it by inode.
pub(super) type Names = HashMap<u64, HashMap<u64, Vec<PathBuf>>>;

impl Call {
    /// Adds the file's other names to those that it is judged by.
    pub(super) async fn add_other_names(&self, target: &mut Target, access: Access) {
        let linked = target.kind() == Some(FileType::RegularFile)
            && target.stat.is_ok_and(|stat| stat.st_nlink > 1);
        let Some((device, inode)) = target.id().filter(|_| linked) else {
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
            let found = self.names_on(device, access).await;
            self.files
                .lock()
                .names
                .entry(access)
                .or_default()
                .insert(device, found);
        }
        let files = self.files.lock();
        let names = files
            .names
            .get(&access)
            .and_then(|names| names.get(&device)?.get(&inode));
        let others = names.into_iter().flatten().filter(|name| {
            **name != target.path && resolve(name, false).id() == Some((device, inode))
        });
        target.aliases.extend(others.cloned().collect::<Vec<_>>());
    }

    async fn names_on(&self, device: u64, access: Access) -> HashMap<u64, Vec<PathBuf>> {
        let anchors = self.governed.lock().scope.closed_anchors();
        let is_closed = |anchor: &Target| {
            let verdict = self.decide(&anchor.action(access));
            verdict.decision != Decision::Allow
                && matches!(verdict.by, By::Floor | By::Rule | By::Protected)
        };
        let mut starts: Vec<Target> = anchors
            .iter()
            .map(|anchor| resolve(anchor, true))
            .filter(is_closed)
            .collect();
        starts.push(resolve(self.project(), true));
        starts.sort_by(|a, b| a.path.cmp(&b.path));
        starts.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));

        let mut names: HashMap<u64, Vec<PathBuf>> = HashMap::new();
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
