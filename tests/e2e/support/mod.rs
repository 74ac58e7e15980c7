//! What the tests run in and talk through.

mod browser;
mod installs;
mod mcp;
mod mock;
mod terminal;
mod web;
mod world;

pub use browser::Browser;
pub use installs::{component, counting, entry, list, sha256};
pub use mcp::{Mcp, text_of};
pub use mock::{Mock, Seen, Served};
pub use terminal::Terminal;
pub use web::{Listening, Response, request};
pub use world::{Ran, World, guest};

use std::time::{Duration, Instant};

/// Long enough for a loaded machine. No test passes or fails by being quick.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}
