//! How a Rust plugin is built. xtask includes this file too, so our plugins and an author's start equally fast.

pub const TARGET: &str = "wasm32-wasip2";

pub const FLAGS: [&str; 3] = [
    "-Ctarget-feature=+simd128",
    // The stack comes first in memory. A small one keeps a call's pages among those that the host
    // keeps resident between instances.
    "-Clink-arg=-zstack-size=262144",
    // Enough that a small call never grows its memory, which costs the host system calls.
    "-Clink-arg=--initial-heap=262144",
];
