//! The permission model, tested through the crate's public interface.

mod decisions;
mod edits;
mod errors;
mod properties;
mod scopes;
mod world;
