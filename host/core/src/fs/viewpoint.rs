//! What the gate would judge, with no call being made.

use std::path::Path;

use portcullis_policy::{Access, Action, Decision, Scope};
use rustix::io::Errno;

use super::judge::closed_on_the_way;
use super::other_names::Names;
use super::target::resolve;
use super::tree::{Entry, Tree};
use crate::undo;

/// Who would use a file, and where. It needs no call, so `explain` can have one too.
pub(crate) struct Viewpoint<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) tool: Option<usize>,
    pub(crate) project: &'a Path,
}

impl Viewpoint<'_> {
    /// The action that the gate would judge for an operation on an absolute path.
    pub(crate) async fn action(&self, path: &Path, mut access: Access) -> Action {
        let mut target = resolve(path, access != Access::Delete);
        if access == Access::Write && !undo::has_room(None, &target) {
            access = Access::Delete;
        }
        self.add_other_names(&mut target, access, &mut Names::default())
            .await;
        closed_on_the_way(&target, |action| self.scope.decide(self.tool, action))
            .unwrap_or_else(|| target.action(access))
    }

    /// What decides deleting a folder whole: the first of the most strictly judged, among it and all in it.
    pub(crate) async fn deletion_of_all(&self, folder: &Path) -> Action {
        let judged = |action: Action| (self.scope.decide(self.tool, &action).decision, action);
        let mut strictest = judged(self.action(folder, Access::Delete).await);
        let mut tree = Tree::beneath(&resolve(folder, false).path);
        while strictest.0 != Decision::Deny {
            let visit = |entry: Entry<'_>| {
                let next = judged(entry.target().action(Access::Delete));
                if next.0 > strictest.0 {
                    strictest = next;
                }
                Ok::<_, Errno>(())
            };
            if tree.step(None, visit).await != Ok(true) {
                break;
            }
        }
        strictest.1
    }
}
