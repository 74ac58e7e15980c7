//! What an add-on's process may touch. It serves one call at a time, and has that call's grants and no others.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use portcullis_policy::{Access, By};

use crate::call::Call;
use crate::confine::{Grants, Standing};
use crate::exec::{ChildGrants, file_action, is_denied_program, standing};
use crate::snapshot::Governed;

pub(super) enum Duty {
    /// Between calls it has only its own files, the toolchains and its private folders.
    Idle,
    /// To list its tools at install, it may also read what needs no question.
    #[cfg_attr(not(feature = "installs"), allow(dead_code))]
    Listing,
    Serving(Box<Serving>),
}

pub(super) struct Serving {
    grants: ChildGrants,
    call: Arc<Call>,
    /// The names that it has made in this call, which any tool that can write may remove again.
    made: Mutex<HashSet<PathBuf>>,
}

impl Duty {
    pub(super) fn serving(call: &Arc<Call>) -> Self {
        Self::Serving(Box::new(Serving {
            grants: ChildGrants::new(call.clone(), Vec::new()),
            call: call.clone(),
            made: Mutex::default(),
        }))
    }
}

impl Serving {
    /// Any other child may delete wherever it may write, which can be above the tool's tag or out of its reach.
    fn keeps(&self, path: &Path, access: Access) -> bool {
        let by = |access| self.call.decide(&file_action(path, access)).by;
        let is_beyond = || match by(access) {
            By::Reach => by(Access::Write) != By::Reach,
            by => by == By::Risk,
        };
        access == Access::Delete
            && is_beyond()
            && !self.made.lock().contains(path)
            && !is_missing(path)
    }

    fn note_allowed(&self, path: &Path, access: Access) {
        if access > Access::Read && is_missing(path) {
            self.made.lock().insert(path.to_owned());
        }
    }
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|cause| cause.kind() == std::io::ErrorKind::NotFound)
}

pub(super) struct AddonGrants {
    pub(super) duty: Arc<RwLock<Duty>>,
    pub(super) governed: Arc<Governed>,
    /// Its unpacked files. They are under the floor, which keeps it from changing them.
    pub(super) folder: PathBuf,
    pub(super) program: PathBuf,
}

impl Grants for AddonGrants {
    fn file(&self, path: &Path, access: Access) -> Standing {
        let reads = access == Access::Read;
        if reads && path.starts_with(&self.folder) {
            return Standing::Allowed;
        }
        let unasked = || standing(&self.governed.scope.decide(None, &file_action(path, access)));
        let standing = match &*self.duty.read() {
            Duty::Serving(call) if call.keeps(path, access) => Standing::Closed,
            Duty::Serving(call) => {
                let standing = call.grants.file(path, access);
                if standing == Standing::Allowed {
                    call.note_allowed(path, access);
                }
                standing
            }
            Duty::Listing if reads => unasked(),
            _ if unasked() == Standing::Closed => Standing::Closed,
            _ => Standing::Ungranted,
        };
        match standing {
            Standing::Ungranted if reads && path == self.program => Standing::Allowed,
            standing => standing,
        }
    }

    fn answered(&self, path: &Path, access: Access) -> bool {
        let Duty::Serving(call) = &*self.duty.read() else {
            return false;
        };
        let answered = call.grants.answered(path, access);
        if answered {
            call.note_allowed(path, access);
        }
        answered
    }

    fn shelters_closed_names(&self, path: &Path) -> bool {
        match &*self.duty.read() {
            Duty::Serving(call) => call.grants.shelters_closed_names(path),
            _ => true,
        }
    }

    fn denies_program(&self, name: &OsStr) -> bool {
        match &*self.duty.read() {
            Duty::Serving(call) => call.grants.denies_program(name),
            _ => is_denied_program(name, |action| self.governed.scope.decide(None, action)),
        }
    }

    /// These are fixed at the start, so they are those of every tool.
    fn roots(&self) -> Vec<PathBuf> {
        let tools = 0..self.governed.plugin.extension.tools.len();
        let roots = tools.flat_map(|tool| self.governed.scope.roots(Some(tool)));
        let own = [self.folder.clone(), self.program.clone()];
        Vec::from_iter(HashSet::<PathBuf>::from_iter(roots.chain(own)))
    }
}
