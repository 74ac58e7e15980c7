//! A call's own time, which does not count waiting for a person, a compile or a child process.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(crate) struct Clock(Mutex<State>);

struct State {
    used: Duration,
    since: Instant,
    stops: u32,
}

impl State {
    fn used(&self) -> Duration {
        self.used
            + if self.stops == 0 {
                self.since.elapsed()
            } else {
                Duration::ZERO
            }
    }
}

/// The clock stands still until this is dropped.
pub(crate) struct Stopped<'a>(&'a Clock);

/// A clock that is otherwise stopped runs until this is dropped.
pub(crate) struct Resumed<'a>(&'a Clock);

impl Clock {
    pub(crate) fn stopped() -> Self {
        let clock = Self::start();
        clock.0.lock().stops = 1;
        clock
    }

    pub(crate) fn resume(&self) -> Resumed<'_> {
        drop(Stopped(self));
        Resumed(self)
    }

    pub(crate) fn start() -> Self {
        Self(Mutex::new(State {
            used: Duration::ZERO,
            since: Instant::now(),
            stops: 0,
        }))
    }

    pub(crate) fn stop(&self) -> Stopped<'_> {
        let mut state = self.0.lock();
        state.used = state.used();
        state.stops += 1;
        Stopped(self)
    }

    /// Returns once the clock has run for `limit`.
    pub(crate) async fn run_out(&self, limit: Duration) {
        loop {
            let left = limit.saturating_sub(self.0.lock().used());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }
}

impl Drop for Resumed<'_> {
    fn drop(&mut self) {
        std::mem::forget(self.0.stop());
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.stops -= 1;
        state.since = Instant::now();
    }
}
