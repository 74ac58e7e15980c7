//! Finds the tracked files that the policy keeps git from reading.

use std::path::Path;

use portcullis_sdk::policy::{self, Action};
use portcullis_sdk::process::Command;
use portcullis_sdk::{Result, fs};

/// `listing` prints paths from the top of the work tree, each ended by a NUL.
pub fn among(listing: Command) -> Result<Vec<String>> {
    let here = fs::absolute(".")?;
    let is_top = |folder: &&Path| {
        matches!(
            policy::peek(&folder.join(".git").to_string_lossy()),
            Some(Ok(_))
        )
    };
    let Some(top) = Path::new(&here).ancestors().find(is_top) else {
        return Ok(Vec::new());
    };
    let is_closed = |name: &&str| !Action::read(top.join(name).to_string_lossy()).is_allowed();
    let names = listing.output()?.stdout;
    Ok(String::from_utf8_lossy(&names)
        .split_terminator('\0')
        .filter(is_closed)
        .map(String::from)
        .collect())
}
