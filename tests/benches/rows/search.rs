//! `files_search` beside ripgrep, over copies of the crates that cargo has unpacked.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use super::grouped;
use crate::Bench;
use crate::peers::{crate_sources, files_in};
use crate::site::{Site, output};
use crate::table::{Goal, Row};
use crate::timing::{Side, each, interleave, timed};

/// The only line that the patterns match, so that the right result is known whatever the crates hold.
const PLANTED: &str = "fn raise_portcullis(gate: Gate2048Hinge) {}";
const PATTERNS: [(&str, &str); 2] = [
    ("a word", "raise_portcullis"),
    ("a pattern", r"\b[A-Z][a-z]+\d{4}Hinge\b"),
];

pub fn search(bench: &Bench) -> Result<Vec<Row>> {
    let (site, count) = (Site::new(&bench.program)?, bench.size(20_000));
    let (planted, bytes) = copy_sources(&site, count)?;
    let row = |(kind, pattern): (&str, &str)| {
        let ours = site.command(&[
            "call",
            "files_search",
            "--args",
            &json!({"pattern": pattern}).to_string(),
        ]);
        let ripgrep = bench.peers.debian("ripgrep", "rg").map(|program| {
            let mut command = site.other(program);
            command.args(["-j1", "--hidden", "--line-number", "--no-heading", pattern]);
            finding(command, &planted)
        });
        let times = interleave(bench.rounds(9, 1), [Ok(finding(ours, &planted)), ripgrep]);
        let work = format!(
            "`files_search` for {kind} in {} files, {} MiB",
            grouped(count),
            bytes >> 20
        );
        Row::new(
            work,
            "`rg -j1`",
            times.map(|times| times.median()),
            Goal::AtMost(2.0),
        )
    };
    Ok(PATTERNS.map(row).into())
}

/// Gives the lines that a search should print, and the size of the copies. Too few files are copied again.
fn copy_sources(site: &Site, count: usize) -> Result<(BTreeSet<String>, u64)> {
    let mut sources = Vec::new();
    for registry in crate_sources()? {
        for file in files_in(&registry)? {
            sources.push((file.strip_prefix(&registry)?.to_owned(), file));
        }
    }
    let (mut planted, mut bytes) = (BTreeSet::new(), 0);
    for (number, (name, source)) in sources.iter().cycle().take(count).enumerate() {
        let name = format!("copy{}/{}", number / sources.len(), name.display());
        let mut content = fs::read(source)?;
        if name.ends_with("/src/lib.rs") && planted.len() * 200 <= number {
            content.push(b'\n');
            let line = content.split(|byte| *byte == b'\n').count();
            content.extend(PLANTED.bytes());
            planted.insert(format!("{name}:{line}:{PLANTED}"));
        }
        bytes += content.len() as u64;
        site.write(name, content)?;
    }
    ensure!(!planted.is_empty(), "cargo has unpacked no crates");
    Ok((planted, bytes))
}

fn finding(mut command: Command, planted: &BTreeSet<String>) -> Side<'_> {
    each(move || {
        let (time, printed) = timed(|| output(&mut command))?;
        let found: BTreeSet<_> = printed
            .lines()
            .filter(|line| !line.starts_with('['))
            .map(String::from)
            .collect();
        let wrong: Vec<_> = found.symmetric_difference(planted).collect();
        ensure!(wrong.is_empty(), "missed or wrongly found: {wrong:?}");
        Ok(time)
    })
}
