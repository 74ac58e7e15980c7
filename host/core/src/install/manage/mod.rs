//! Reviewing, installing and removing extensions.
//!
//! An install goes: find the reviewed entry, fetch it into memory, verify and inspect it, ask, compile or unpack,
//! switch.

mod addon;
mod api;
mod archive;
mod candidate;
mod catalog;
mod consent;
mod grants;
mod inventory;
mod lists;
mod oci;
mod pins;
mod remote_list;
mod review;
mod source;
mod steps;
mod wording;

pub use api::NewApi;
pub use catalog::{Reviewed, Wanted};
pub(super) use consent::InstallPermit;
pub use grants::Grants;
pub use inventory::{InspectedTool, Inspection, Listed};
pub use review::NewReview;
pub use steps::Outcome;
pub use wording::need_in_words;

use crate::admin::Admin;
use crate::host::Shared;
use crate::{Approver, Listener, Notice};

/// Reviews, installs and removes extensions, for a person.
#[derive(Clone)]
pub struct Installs<'a> {
    admin: Admin<'a>,
    approver: Option<&'a dyn Approver>,
    listener: Option<Listener>,
}

impl<'a> Admin<'a> {
    /// The reviewed lists and what is installed from them.
    pub fn installs(&self) -> Installs<'a> {
        Installs {
            admin: *self,
            approver: None,
            listener: None,
        }
    }
}

impl<'a> Installs<'a> {
    /// Who is asked, unless the approvals app is running.
    pub fn asking(self, approver: Option<&'a dyn Approver>) -> Self {
        Self { approver, ..self }
    }

    /// Who hears of warnings, and of how far a download or a compile has got. Each ends with `done` at `total`.
    pub fn telling(self, listener: Listener) -> Self {
        Self {
            listener: Some(listener),
            ..self
        }
    }

    fn host(&self) -> &'a std::sync::Arc<Shared> {
        &self.admin.host.shared
    }

    fn tell(&self, notice: Notice<'_>) {
        if let Some(listener) = &self.listener {
            listener(notice);
        }
    }

    fn warn(&self, message: impl ToString) {
        self.tell(Notice::Log {
            level: "warn",
            message: &message.to_string(),
        });
    }

    fn progress(&self, message: &str, done: u64, total: Option<u64>) {
        self.tell(Notice::Progress {
            done: done as f64,
            total: total.map(|total| total as f64),
            message,
        });
    }
}
