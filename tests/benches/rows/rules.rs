//! A read under very many rules or remembered answers, beside the same read under ten.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Bench;
use crate::contender::{Contender, ECHO_MAY_READ, Language, sides, text};
use crate::table::{FLAT, Row};
use crate::timing::{Times, interleave};

const COUNTS: [usize; 2] = [10_000, 10];

pub fn rules(bench: &Bench) -> Result<Vec<Row>> {
    let both = COUNTS.map(|count| {
        let ours = Contender::ours(bench, Language::Rust)?;
        let (allow, deny) = (rule_list("allow", count / 2), rule_list("deny", count / 2));
        ours.site
            .settings(&format!("{ECHO_MAY_READ}rules:\n{allow}{deny}"))?;
        Ok(ours)
    });
    Ok(reads(bench, &both, "rules", "src/gate/4k.txt"))
}

/// Rules of every shape, none of which matches the read.
fn rule_list(name: &str, count: usize) -> String {
    let rule = |n: usize| match n % 5 {
        0 => format!("    - fs(./src/{name}{n}/**)\n"),
        1 => format!("    - fs(*.{name}{n})\n"),
        2 => format!("    - fs(**/{name}{n}/*.txt)\n"),
        3 => format!("    - exec(git {name}{n} *)\n"),
        _ => format!("    - net(*.{name}{n}.example.com/v1/**)\n"),
    };
    format!("  {name}:\n{}", (0..count).map(rule).collect::<String>())
}

/// The file is outside the project, so only a remembered answer lets it be read.
pub fn remembered(bench: &Bench) -> Result<Vec<Row>> {
    const FILE: &str = "../elsewhere/4k.txt";
    let both = COUNTS.map(|count| {
        let ours = Contender::ours(bench, Language::Rust)?;
        let path = format!("path={}", ours.site.write(FILE, "")?.display());
        ensure!(ours.site.run(&["call", "echo_read", &path]).is_err(), "the read did not ask");
        let questions: Value = serde_json::from_str(&ours.site.run(&["approvals", "list", "--json"])?)?;
        let id = questions[0]["id"].as_str().context("no question waits")?;
        ours.site.run(&["approvals", "approve", id, "--remember"])?;

        // Giving the others one by one would take minutes, so they are copies of that one for other folders.
        let copies = rusqlite::Connection::open(ours.site.state().join("state.db"))?.execute(
            "WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
             INSERT INTO remembered SELECT project, extension, digest,
                 replace(scope, 'elsewhere', 'other' || n), replace(text, 'elsewhere', 'other' || n), created
             FROM remembered, numbers",
            [u32::try_from(count)?],
        )?;
        ensure!(copies + 1 == count, "{copies} answers were copied");
        Ok(ours)
    });
    Ok(reads(bench, &both, "remembered answers", FILE))
}

fn reads(bench: &Bench, both: &[Result<Contender>; 2], under: &str, file: &str) -> Vec<Row> {
    let servers = sides(both, |ours| Ok(ours.client()?.repeating(ours.read(file)?)));
    let served = interleave(bench.rounds(20, 500), servers);
    let commands = sides(both, |ours| {
        Ok(ours.one_shot(
            "read",
            json!({"path": ours.site.project.join(file)}),
            text(4096),
        ))
    });
    let one_shot = interleave(bench.rounds(30, 1), commands);
    let row = |(work, times): (&str, [Times; 2])| {
        Row::new(
            format!("{work} under 10,000 {under}"),
            format!("10 {under}"),
            times.map(|times| times.median()),
            FLAT,
        )
    };
    [("MCP read", served), ("One-shot read", one_shot)]
        .map(row)
        .into()
}
