//! Finds the other names of a hard-linked file. Nothing in a path shows that it is the same file as a denied one,
//! so we look through the project, and the places that the floor and the rules close.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use portcullis_policy::{Access, By, Decision};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::FileId;
use super::target::{Target, id_of, resolve};
use super::tree::Tree;
use super::viewpoint::Viewpoint;
use crate::call::Call;
use crate::task::step_aside;

/// The paths on one device, by inode.
type OnDevice = HashMap<u64, Vec<PathBuf>>;

/// What one call has seen. No place is walked twice, unless the call may have changed it.
#[derive(Default)]
pub(super) struct Names {
    places: HashMap<Access, Vec<Place>>,
    walked: HashMap<(Place, u64), OnDevice>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    path: PathBuf,
    /// It is under the floor, so no rename or link of the call's changes what it holds.
    is_sealed: bool,
    /// Such as `/usr/lib`: closed only to writing, and too large to walk for a file whose names are all known.
    is_systems: bool,
}

impl Names {
    /// Follows a rename or a new link.
    pub(super) fn moved(&mut self) {
        self.walked.retain(|(place, _), _| place.is_sealed);
    }
}

impl Call {
    /// Adds the file's other names to those that it is judged by.
    pub(super) async fn add_other_names(&self, target: &mut Target, access: Access) {
        if links_of(target).is_none() {
            return;
        }
        step_aside().await;
        let governed = self.governed.lock().clone();
        let viewpoint = Viewpoint {
            scope: &governed.scope,
            tool: Some(self.tool),
            project: self.project(),
        };
        let mut names = std::mem::take(&mut self.files.lock().names);
        viewpoint.add_other_names(target, access, &mut names).await;
        self.files.lock().names = names;
    }
}

/// A file that has several names, and how many.
fn links_of(target: &Target) -> Option<(FileId, usize)> {
    let links = target.stat.ok()?.st_nlink as usize;
    let is_linked = target.kind() == Some(FileType::RegularFile) && links > 1;
    Some((target.id()?, links)).filter(|_| is_linked)
}

/// A name by its folder and not its path, since a mount can show one folder twice.
fn link_of(target: &Target) -> Option<(FileId, OsString)> {
    let (folder, name) = target.place().ok()?;
    Some((id_of(&rustix::fs::fstat(folder).ok()?), name.to_owned()))
}

fn is_untouched(target: &Target) -> bool {
    let changed = |target: &Target| {
        target
            .stat
            .map(|stat| (id_of(&stat), stat.st_ctime, stat.st_ctime_nsec))
    };
    changed(&resolve(&target.path, false)) == changed(target)
}

impl Viewpoint<'_> {
    pub(super) async fn add_other_names(
        &self,
        target: &mut Target,
        access: Access,
        names: &mut Names,
    ) {
        let Some((id @ (device, inode), links)) = links_of(target) else {
            return;
        };
        let mut found: HashSet<_> = link_of(target).into_iter().collect();
        for place in names
            .places
            .entry(access)
            .or_insert_with(|| self.places(access))
        {
            // A name that is renamed meanwhile could be counted twice, but that shows in the file's change time.
            if place.is_systems && found.len() >= links && is_untouched(target) {
                return;
            }
            let key = (place.clone(), device);
            if !names.walked.contains_key(&key) {
                names
                    .walked
                    .insert(key.clone(), walk(&place.path, device).await);
            }
            for name in names.walked[&key].get(&inode).into_iter().flatten() {
                let other = resolve(name, false);
                if other.id() == Some(id) && other.path != target.path {
                    found.extend(link_of(&other));
                    target.aliases.push(other.path);
                }
            }
        }
    }

    /// The system's come last.
    fn places(&self, access: Access) -> Vec<Place> {
        let closed = |anchor: &PathBuf| {
            let anchor = resolve(anchor, true);
            let verdict = self.scope.decide(self.tool, &anchor.action(access));
            let is_closed = verdict.decision != Decision::Allow
                && matches!(verdict.by, By::Floor | By::Rule | By::Protected);
            let is_sealed = verdict.by == By::Floor;
            let reading = self.scope.decide(self.tool, &anchor.action(Access::Read));
            is_closed.then_some(Place {
                is_systems: is_sealed && reading.by != By::Floor && anchor.is_folder(),
                is_sealed,
                path: anchor.path,
            })
        };
        let mut places: Vec<_> = self
            .scope
            .closed_anchors()
            .iter()
            .filter_map(closed)
            .collect();
        places.push(Place {
            path: resolve(self.project, true).path,
            is_sealed: false,
            is_systems: false,
        });
        places.sort_by(|a, b| a.path.cmp(&b.path));
        places.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));
        places.sort_by_key(|place| place.is_systems);
        places
    }
}

/// The names at and beneath a path, if it is on `device`.
async fn walk(path: &Path, device: u64) -> OnDevice {
    let (start, mut names) = (resolve(path, false), OnDevice::new());
    match start.id() {
        Some((on, _)) if on == device && start.is_folder() => {
            let mut tree = Tree::beneath(path);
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
        Some((on, inode)) if on == device => names.entry(inode).or_default().push(start.path),
        _ => {}
    }
    names
}
