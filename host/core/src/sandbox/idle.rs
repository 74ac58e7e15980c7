//! The instances that `instance: reuse` keeps between calls.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Instance;
use crate::call::Call;

/// Each holds its memory, and a place in the pool.
pub(super) const MAX_IDLE: u32 = 16;

/// At most one for each extension, the one that was used last at the end.
#[derive(Default)]
pub(crate) struct Idle(Mutex<Vec<Instance>>);

impl Idle {
    /// The extension's kept instance. Those that were made under another policy are dropped.
    pub(super) fn take(&self, call: &Call) -> Option<Instance> {
        let mut idle = self.0.lock();
        idle.retain(|instance| Arc::ptr_eq(&instance.store.data().call.snapshot, &call.snapshot));
        let index = idle.iter().position(|instance| instance.serves(call))?;
        Some(idle.remove(index))
    }

    /// Keeps an instance, unless it still has something open: no handle may outlive the call that was allowed it.
    pub(super) fn keep(&self, mut instance: Instance, call: &Call, limit: u32) {
        let mut idle = self.0.lock();
        if !instance.store.data_mut().holds_anything_open()
            && !idle.iter().any(|other| other.serves(call))
        {
            if idle.len() >= limit as usize {
                idle.remove(0);
            }
            idle.push(instance);
        }
    }
}

impl Instance {
    fn serves(&self, call: &Call) -> bool {
        Arc::ptr_eq(&self.store.data().call.extension, &call.extension)
    }
}
