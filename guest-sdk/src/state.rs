//! A key-value store for this extension in this project. It survives updates and needs no
//! permission. Each call is a fresh instance, so statics do not last and this does.

use crate::{Result, host::state};

/// The value of a key, if it has one.
pub fn get(key: &str) -> Result<Option<Vec<u8>>> {
    state::get(key)
}

/// Stores a value. This fails if the store would pass its quota.
pub fn set(key: &str, value: impl AsRef<[u8]>) -> Result<()> {
    state::set(key, value.as_ref())
}

/// Removes a key.
pub fn delete(key: &str) -> Result<()> {
    state::delete(key)
}

/// The keys that start with `prefix`.
pub fn keys(prefix: &str) -> Result<Vec<String>> {
    state::keys(prefix)
}
