//! How much memory a tree of processes holds.

use std::fs;

/// What a process cannot give back by dropping pages of files.
const HELD: [&str; 3] = ["RssAnon:", "RssShmem:", "VmSwap:"];

/// In bytes, of all that descend from `keeper`. That one shares the host's memory, and is left out.
pub fn held_beneath(keeper: i32) -> u64 {
    let (mut open, mut kibibytes) = (children(keeper), 0);
    while let Some(process) = open.pop() {
        let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
        let amount = |line: &str| {
            let rest = HELD.iter().find_map(|key| line.strip_prefix(key))?;
            rest.split_whitespace().next()?.parse::<u64>().ok()
        };
        kibibytes += String::from_utf8_lossy(&status)
            .lines()
            .filter_map(amount)
            .sum::<u64>();
        open.extend(children(process));
    }
    kibibytes << 10
}

fn children(process: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{process}/task"));
    let lists = threads.into_iter().flatten().flatten();
    let lists: String = lists
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists.split_whitespace().flat_map(str::parse).collect()
}
