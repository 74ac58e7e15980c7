//! The exec gate: starts programs for a guest.

mod program;

pub(crate) use program::locate;
