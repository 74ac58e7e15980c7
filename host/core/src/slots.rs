//! Bounds how many calls run, and how many wait for their turn.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, ErrorKind, Result};

/// Each queued call holds its arguments, so a client that never stops sending would use all memory.
const MAX_QUEUED: usize = 10_000;

pub(crate) type Slot = OwnedSemaphorePermit;

pub(crate) struct Slots {
    pub(crate) total: u32,
    running: Arc<Semaphore>,
    queued: Semaphore,
    /// Calls that wait for a person may hold half of the slots, so that they never hold up the others.
    pub(crate) asking: Arc<Semaphore>,
}

impl Slots {
    pub(crate) fn new(total: u32) -> Self {
        Self {
            total,
            running: Arc::new(Semaphore::new(total as usize)),
            queued: Semaphore::new(MAX_QUEUED),
            asking: Arc::new(Semaphore::new(total.div_ceil(2) as usize)),
        }
    }

    pub(crate) async fn take(&self) -> Result<Slot> {
        if let Ok(slot) = self.running.clone().try_acquire_owned() {
            return Ok(slot);
        }
        let _place = self.queued.try_acquire().map_err(|_| {
            let message = format!(
                "the host is busy: {} calls are running and {MAX_QUEUED} are waiting. Try again when some have finished",
                self.total
            );
            Error::new(ErrorKind::Limit, message)
        })?;
        self.running
            .clone()
            .acquire_owned()
            .await
            .map_err(Error::failed)
    }

    pub(crate) async fn all_free(&self) {
        drop(self.running.acquire_many(self.total).await);
    }
}
