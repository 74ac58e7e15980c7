//! The guards as a whole: generated file operations, faults at random points, and load. `docs/testing.md` says how
//! to run them at their full counts.
#![cfg(target_os = "linux")]

mod faults;
mod kill;
mod load;
mod mounts;
mod operations;
mod sequences;
mod trial;

/// How many times to do something: a few, or with `PORTCULLIS_FULL` set, the full count.
fn rounds(quick: u64, full: u64) -> u64 {
    match std::env::var_os("PORTCULLIS_FULL") {
        Some(_) => full,
        None => quick,
    }
}
