//! Where a call runs. Most calls end within microseconds, and a hand-off between threads would cost more than
//! they do. So a call starts on its caller's thread, and moves to one of its own the first time that it would
//! wait, block or compute for long.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::call::Call;
use crate::slots::Slot;
use crate::{Error, ErrorKind, Reply, Result, sandbox};

thread_local! {
    static ON_CALLERS_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// Whether blocking here would hold up other calls.
#[inline(never)] // A call changes threads, so the address of the thread-local must not be kept.
pub(crate) fn on_callers_thread() -> bool {
    ON_CALLERS_THREAD.get()
}

/// Moves the call to its own thread, where it may block.
pub(crate) async fn step_aside() {
    std::future::poll_fn(|_| {
        if on_callers_thread() {
            Poll::Pending
        } else {
            Poll::Ready(())
        }
    })
    .await;
}

pub(crate) enum Started {
    Done(Result<Reply>),
    Running(Running),
}

/// A call on its own thread. Dropping this cancels it.
pub(crate) struct Running {
    pub(crate) call: Arc<Call>,
    pub(crate) thread: JoinHandle<Result<Reply>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.call.desk.cancel.notify_one();
    }
}

pub(crate) fn start(call: Arc<Call>, slot: Slot) -> Started {
    let mut work: Pin<Box<dyn Future<Output = Result<Reply>> + Send>> = Box::pin(run(call.clone()));
    let outer = ON_CALLERS_THREAD.replace(true);
    // No waker is needed: a call that is not done is polled again on its own thread.
    let first = work.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    ON_CALLERS_THREAD.set(outer);
    if let Poll::Ready(result) = first {
        return Started::Done(call.finish(result));
    }

    let moved = call.clone();
    let thread = tokio::task::spawn_blocking(move || {
        let result = Handle::current().block_on(async {
            tokio::select! {
                biased;
                () = moved.desk.cancel.notified() => Err(Error::failed("the call was cancelled")),
                result = work => result,
                () = moved.clock.run_out(moved.limits.timeout) => Err(timed_out(&moved)),
            }
        });
        let result = moved.finish(result);
        drop(slot);
        result
    });
    Started::Running(Running { call, thread })
}

async fn run(call: Arc<Call>) -> Result<Reply> {
    #[cfg(feature = "addons")]
    if let Some(addon) = &call.plugin().addon {
        return Box::pin(crate::addon::run(&call, addon)).await;
    }
    let permit = call.authorize(call.as_action()).await?;
    sandbox::run(&call, permit).await
}

fn timed_out(call: &Call) -> Error {
    let message = format!(
        "{} was stopped at its time limit of {:?}. `extensions.{}.limits.timeout` in the settings raises it",
        call.tool_name,
        call.limits.timeout,
        call.plugin().name()
    );
    Error::new(ErrorKind::Limit, message)
}
