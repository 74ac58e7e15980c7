//! The answers that one call has been given.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use portcullis_policy::{Access, Action, By};

use super::want::Group;
use super::{Manner, Want};

/// Where an answer came from, as the audit's `by` gives it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Answered {
    Person,
    Remembered,
    Auto,
}

impl Answered {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Person => "answer",
            Self::Remembered => "remembered",
            Self::Auto => "auto",
        }
    }
}

struct FileGrant {
    access: Access,
    beneath: bool,
    manner: Manner,
    by: By,
    answered: Answered,
}

impl FileGrant {
    /// `inner` is the way from the grant's path to the file's.
    fn permits(&self, access: Access, manner: &Manner, inner: &Path) -> bool {
        self.access >= access
            && match &self.manner {
                Manner::Any => true,
                Manner::Overwrite => access < Access::Delete || *manner == Manner::Overwrite,
                Manner::MoveTo(to) => {
                    access == Access::Read || *manner == Manner::MoveTo(to.join(inner))
                }
            }
    }
}

#[derive(Default)]
pub(crate) struct Grants {
    /// Working on a file takes many operations, so a yes lasts for the call.
    files: HashMap<PathBuf, Vec<FileGrant>>,
    /// A program or a request goes ahead once for each yes.
    others: HashMap<Action, Vec<(Answered, bool)>>,
    declined: Vec<Group>,
}

impl Grants {
    pub(crate) fn add(&mut self, wants: &[Want], answered: Answered) {
        for want in wants {
            self.add_one(want, want.by(), answered);
        }
    }

    pub(crate) fn add_remembered(&mut self, want: &Want) {
        self.add_one(want, By::Mode, Answered::Remembered);
    }

    fn add_one(&mut self, want: &Want, by: By, answered: Answered) {
        match &want.action {
            Action::Fs(file) => {
                let grant = FileGrant {
                    access: file.access,
                    beneath: want.beneath,
                    // A standing yes was given to the whole level, and not to one question's words.
                    manner: match answered {
                        Answered::Person => want.manner.clone(),
                        Answered::Remembered | Answered::Auto => Manner::Any,
                    },
                    by,
                    answered,
                };
                self.files.entry(file.path.clone()).or_default().push(grant);
            }
            other => self
                .others
                .entry(other.clone())
                .or_default()
                .push((answered, want.unconfined)),
        }
    }

    pub(crate) fn cover(&self, want: &Want, by: By) -> bool {
        self.find(want, by).is_some()
    }

    /// Whether a file that has a yes is inside `folder`, which the guest must then be able to pass through.
    pub(crate) fn lie_beneath(&self, folder: &Path) -> bool {
        self.files
            .keys()
            .any(|path| path != folder && path.starts_with(folder))
    }

    /// Uses the yes for `want`, if there is one.
    pub(crate) fn spend(&mut self, want: &Want, by: By) -> Option<Answered> {
        let answered = self.find(want, by)?;
        // One tunnel can carry any number of requests, so a second to the same place is no more to allow.
        if !matches!(&want.action, Action::Net(request) if request.method().is_none()) {
            self.others.get_mut(&want.action).and_then(Vec::pop);
        }
        Some(answered)
    }

    fn find(&self, want: &Want, by: By) -> Option<Answered> {
        let Action::Fs(file) = &want.action else {
            let &(answered, unconfined) = self.others.get(&want.action)?.last()?;
            let suffices =
                unconfined >= want.unconfined && (answered == Answered::Person || by == By::Mode);
            return suffices.then_some(answered);
        };
        // A yes to a folder says nothing of a protected file in it, unless the folder was asked about as such.
        file.path.ancestors().enumerate().find_map(|(depth, path)| {
            let grants = self.files.get(path)?;
            let inner = file.path.strip_prefix(path).ok()?;
            let fits = |grant: &&FileGrant| {
                grant.permits(file.access, &want.manner, inner)
                    && (grant.beneath || (depth == 0 && !want.beneath))
                    && (by == By::Mode || by == grant.by)
            };
            Some(grants.iter().find(fits)?.answered)
        })
    }

    pub(crate) fn decline(&mut self, wants: &[Want]) {
        for group in wants.iter().map(Want::group) {
            if !self.declined.contains(&group) {
                self.declined.push(group);
            }
        }
    }

    pub(crate) fn declined_the_like(&self, want: &Want) -> bool {
        self.declined.contains(&want.group())
    }
}
