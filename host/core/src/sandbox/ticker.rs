//! Advances the engine's epoch, which is what interrupts running wasm. It sleeps while no call runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(2);
/// Ticks to go on for after the last call, so that a stream of short calls need not wake the thread each time.
const LINGER: u32 = 50;

#[derive(Default)]
struct State {
    calls: AtomicUsize,
    was_used: AtomicBool,
    stop: AtomicBool,
}

pub(super) struct Ticker {
    state: Arc<State>,
    thread: Thread,
}

pub(super) struct Ticking<'a>(&'a State);

impl Ticker {
    pub(super) fn start(engine: &Engine) -> std::io::Result<Self> {
        let state = Arc::<State>::default();
        let (engine, shared) = (engine.clone(), state.clone());
        let tick = move || {
            while !shared.stop.load(SeqCst) {
                if !shared.was_used.swap(false, SeqCst) && shared.calls.load(SeqCst) == 0 {
                    thread::park();
                }
                for _ in 0..LINGER {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        };
        let thread = thread::Builder::new()
            .name("portcullis-ticker".into())
            .stack_size(64 << 10)
            .spawn(tick)?;
        Ok(Self {
            state,
            thread: thread.thread().clone(),
        })
    }

    pub(super) fn keep_ticking(&self) -> Ticking<'_> {
        self.state.calls.fetch_add(1, SeqCst);
        if !self.state.was_used.swap(true, SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.state)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.state.stop.store(true, SeqCst);
        self.thread.unpark();
    }
}
