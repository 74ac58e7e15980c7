//! How reading a long audit grows.

use std::fs;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use portcullis::Record;

use super::{grouped, growth};
use crate::Bench;
use crate::site::Site;
use crate::table::Row;
use crate::timing::{each, timed};
use crate::web::{Connection, Listening};

const HISTORY: (usize, &str) = (100_000, "lines");
/// The tool of the oldest record alone, so that finding it takes the whole history.
const RARE: &str = "files_rare";

/// A home whose audit has a line for each of the last so many seconds, in files of the size at which it rotates.
fn with_history(bench: &Bench, lines: usize) -> Result<Site> {
    const FILE_BYTES: usize = 32 << 20;
    let site = Site::new(&bench.program)?;
    site.write("a.txt", "")?;
    site.run(&["call", "files_read", "path=a.txt"])?;
    let real = fs::read_to_string(site.state().join("audit/audit.jsonl"))?;
    let mut record: Record =
        serde_json::from_str(real.lines().last().context("the call left no record")?)?;
    record.time = Timestamp::now() - SignedDuration::from_secs(lines.try_into()?);

    let (mut full, mut current) = (Vec::new(), Vec::new());
    for number in 0..lines {
        if current.len() >= FILE_BYTES {
            full.push(std::mem::take(&mut current));
        }
        record.time += SignedDuration::from_secs(1);
        record.call = format!("{:012x}", number / 2);
        record.tool = if number == 0 { RARE } else { "files_read" }.into();
        record.action = format!("fs(read:./src/{number}.rs)");
        serde_json::to_writer(&mut current, &record)?;
        current.push(b'\n');
    }
    site.write(site.state().join("audit/audit.jsonl"), current)?;
    for (age, file) in full.iter().rev().enumerate() {
        site.write(
            site.state().join(format!("audit/audit.{}.jsonl", age + 1)),
            file,
        )?;
    }
    Ok(site)
}

pub fn audit(bench: &Bench) -> Result<Vec<Row>> {
    let query = |work, options: &'static [&str], expected: fn(usize) -> usize| {
        growth(bench, work, HISTORY, |lines| {
            let site = with_history(bench, lines)?;
            Ok(each(move || {
                let (time, printed) =
                    timed(|| site.run(&[&["permissions", "audit", "--json"], options].concat()))?;
                let found = printed.lines().count();
                ensure!(
                    found == expected(lines),
                    "it printed {} records",
                    grouped(found)
                );
                Ok(time)
            }))
        })
    };
    Ok(vec![
        query("Query the audit for one record", &["--tool", RARE], |_| 1),
        query("Print the whole audit", &[], |lines| lines),
    ])
}

/// From asking a newly started `portcullis ui` for the audit view, to having its panel.
pub fn page(bench: &Bench) -> Result<Vec<Row>> {
    let view = |work, query: String, expected: fn(usize) -> String| {
        growth(bench, work, HISTORY, |lines| {
            let (site, path) = (
                with_history(bench, lines)?,
                format!("/live?view=audit{query}"),
            );
            Ok(each(move || {
                let server = Listening::start(&mut site.server(&["ui"])?)?;
                let mut tab = server.connect(server.path.trim_start_matches("/#token="))?;
                let request = tab.request("GET", &path, "");
                let (time, panel) = timed(|| audit_panel(&mut tab, &request))?;
                ensure!(
                    panel.contains(&expected(lines)),
                    "the record is not in {panel:.400}"
                );
                Ok(time)
            }))
        })
    };
    Ok(vec![
        view("Open the page's audit", String::new(), |lines| {
            format!("{}.rs", lines - 1)
        }),
        view(
            "Search the page's audit for one record",
            format!("&text={RARE}"),
            |_| "0.rs".into(),
        ),
    ])
}

fn audit_panel(tab: &mut Connection, request: &str) -> Result<String> {
    tab.send(request)?;
    let mut line = Vec::new();
    while !line.starts_with(br#"{"panel":"audit""#) {
        line.clear();
        ensure!(tab.chunk(&mut line)?, "the stream ended");
    }
    Ok(String::from_utf8(line)?)
}
