//! What confinement adds to running a program, beside what bubblewrap adds.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use super::grouped;
use crate::Bench;
use crate::client::{Call, Client};
use crate::site::{Site, output};
use crate::table::{Goal, HALF, Row};
use crate::timing::{Side, each, interleave, timed};

const BUBBLEWRAP: &str =
    "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all --die-with-parent";
const READ_ALL: &str = "find src -type f -exec cat {} + | wc -c";

/// Our time is a whole `shell_run` call over MCP.
pub fn confined(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for files in [10, bench.size(100_000)] {
        let site = Site::new(&bench.program)?;
        site.settings("rules: {allow: ['exec(true)', 'exec(sh)']}")?;
        // A protected file, which confinement has to keep from the program.
        site.write(".env", "")?;
        for file in 0..files {
            site.write(format!("src/{}/{file}.txt", file / 100), "x")?;
        }

        let sides = [
            in_portcullis(&site, "true", String::new()),
            in_bubblewrap(bench, &site, &["/bin/true"])
                .map(|command| printing(command, String::new())),
            Ok(printing(site.other("/bin/true"), String::new())),
        ];
        let [ours, theirs, bare] = interleave(bench.rounds(60, 5), sides);
        let work = format!(
            "Added to `/bin/true`, in a project of {} files",
            grouped(files)
        );
        rows.push(Row::new(
            work,
            "bubblewrap",
            [ours.added_to(&bare), theirs.added_to(&bare)],
            HALF,
        ));

        if files > 10 {
            let sides = [
                in_portcullis(&site, &format!("sh -c '{READ_ALL}'"), files.to_string()),
                in_bubblewrap(bench, &site, &["sh", "-c", READ_ALL])
                    .map(|command| printing(command, files.to_string())),
            ];
            let times = interleave(bench.rounds(3, 1), sides).map(|times| times.median());
            rows.push(Row::new(
                "A confined `cat` of all those files",
                "bubblewrap",
                times,
                Goal::None,
            ));
        }
    }
    Ok(rows)
}

fn in_portcullis<'a>(site: &Site, line: &str, expected: String) -> Result<Side<'a>> {
    let call = Call::new("shell_run", json!({"command": line}), move |got| {
        got.starts_with(&expected)
    });
    Ok(Client::start(&mut site.server(&["serve"])?)?.repeating(call))
}

/// The project is a writable mount, as it is for our children.
fn in_bubblewrap(bench: &Bench, site: &Site, words: &[&str]) -> Result<Command> {
    let mut command = site.other(bench.peers.debian("bubblewrap", "bwrap")?);
    command
        .args(BUBBLEWRAP.split(' '))
        .arg("--bind")
        .args([&site.project, &site.project])
        .args(words);
    Ok(command)
}

fn printing<'a>(mut command: Command, expected: String) -> Side<'a> {
    each(move || {
        let (time, got) = timed(|| output(&mut command))?;
        ensure!(got.trim_end() == expected, "a wrong result: {got}");
        Ok(time)
    })
}
