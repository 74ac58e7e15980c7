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
pub use world::{Ran, World, can_isolate, guest, program, toolchain_homes};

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

/// Whether a test can go on. Without what it needs, it says that it skipped, and in CI it fails.
pub fn is_at_hand(what: &str, found: bool) -> bool {
    if !found {
        assert!(std::env::var_os("CI").is_none(), "CI needs {what}");
        // Written past the harness, which hides what a passing test prints.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let notice = format!("SKIPPED {test}: it needs {what}\n");
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    found
}
