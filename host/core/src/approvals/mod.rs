//! Asking a person, and everything that their answers leave behind.

mod auto;
#[cfg(feature = "installs")]
mod consent;
mod desk;
mod grants;
#[cfg(feature = "installs")]
mod installs;
mod presence;
mod question;
mod queue;
mod remembered;
mod request;
mod want;

use std::sync::Arc;

use jiff::Timestamp;

pub use auto::{AutoKind, AutoWindow};
pub(crate) use desk::{Desk, Silence, Turn};
pub(crate) use grants::{Answered, Grants};
pub use presence::Presence;
pub use question::{Answer, Approver, Asking, Question};
pub use remembered::Remembered;
#[cfg(feature = "installs")]
pub(crate) use remembered::Scopes;
pub(crate) use want::{Manner, Want};

use crate::database::Database;
use crate::{Home, Result};

/// The questions, remembered answers and auto-approval window that every process with this home shares.
#[derive(Clone)]
pub struct Approvals {
    pub(crate) database: Arc<Database>,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
}

impl Approvals {
    /// The approvals in `home`. Nothing is opened until it is needed.
    pub fn new(home: Home) -> Self {
        Self {
            database: Arc::new(Database::new(home)),
            clock: Arc::new(Timestamp::now),
        }
    }

    /// A number that moves when any process stores something. It costs far less than reading that.
    pub fn revision(&self) -> Result<u64> {
        self.database.read(|database| {
            let by_others: u32 =
                database.pragma_query_value(None, "data_version", |row| row.get(0))?;
            Ok(u64::from(by_others) + database.total_changes())
        })
    }

    /// Seconds since 1970, as the database holds times.
    fn now(&self) -> i64 {
        (self.clock)().as_second()
    }
}

#[cfg(test)]
mod tests;
