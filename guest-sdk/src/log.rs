//! Words for the person, apart from the tool's result.

use crate::host::log::{self, Level};

/// Logs detail that only the plugin's author needs.
pub fn debug(message: &str) {
    log::log(Level::Debug, message);
}

/// Logs a step of ordinary work.
pub fn info(message: &str) {
    log::log(Level::Info, message);
}

/// Logs a problem that the tool worked around.
pub fn warn(message: &str) {
    log::log(Level::Warn, message);
}

/// Logs a failure. This does not fail the call.
pub fn error(message: &str) {
    log::log(Level::Error, message);
}

/// Reports how far the call has come, in any unit. `done` should only grow.
pub fn progress(done: f64, total: Option<f64>, message: &str) {
    log::progress(done, total, message);
}
