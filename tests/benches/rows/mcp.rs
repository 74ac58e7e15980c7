//! Calls to a running MCP server, beside ACT.

use anyhow::Result;

use crate::Bench;
use crate::client::Call;
use crate::contender::{Contender, Language, sides};
use crate::table::{Goal, HALF, Row};
use crate::timing::{Times, interleave, on_one_cpu};

pub fn echo(bench: &Bench) -> Result<Vec<Row>> {
    both_ways(bench, "MCP echo of 64 B", HALF, |contender| {
        Ok(contender.echo(64))
    })
}

pub fn read(bench: &Bench) -> Result<Vec<Row>> {
    both_ways(bench, "MCP read of 4 KiB", Goal::None, |contender| {
        contender.read("4k.txt")
    })
}

/// With every CPU, and with the client and the server on one.
fn both_ways(
    bench: &Bench,
    work: &str,
    p99: Goal,
    call: fn(&Contender) -> Result<Call>,
) -> Result<Vec<Row>> {
    let both = Contender::both(bench, Language::Rust);
    let measure = || {
        let sides = sides(&both, |contender| {
            Ok(contender.client()?.repeating(call(contender)?))
        });
        interleave(bench.rounds(40, 500), sides)
    };
    let rows = |(place, times): (&str, [Times; 2])| {
        [
            Row::new(
                format!("{work}{place}, median"),
                "ACT",
                times.each_ref().map(Times::median),
                HALF,
            ),
            Row::new(
                format!("{work}{place}, p99"),
                "ACT",
                times.each_ref().map(Times::p99),
                p99,
            ),
        ]
    };
    Ok([("", measure()), (" on one CPU", on_one_cpu(measure)?)]
        .into_iter()
        .flat_map(rows)
        .collect())
}

pub fn large(bench: &Bench) -> Result<Vec<Row>> {
    let both = Contender::both(bench, Language::Rust);
    let sides = sides(&both, |contender| {
        Ok(contender.client()?.repeating(contender.echo(1 << 20)))
    });
    let times = interleave(bench.rounds(20, 10), sides);
    Ok(vec![Row::new(
        "MCP echo of 1 MiB",
        "ACT",
        times.map(|times| times.median()),
        HALF,
    )])
}

pub fn pipelined(bench: &Bench) -> Result<Vec<Row>> {
    let both = Contender::both(bench, Language::Rust);
    let row = |work, call: fn(&Contender) -> Result<Call>| {
        let sides = sides(&both, |contender| {
            let (mut client, call) = (contender.client()?, call(contender)?);
            Ok(Box::new(move |count| {
                Ok(vec![client.pipelined(&call, count)?])
            }))
        });
        let times = interleave(bench.rounds(11, 2000), sides);
        Row::new(
            work,
            "ACT",
            times.map(|times| times.per_second()),
            Goal::AtLeast(2.0),
        )
    };
    Ok(vec![
        row("Pipelined echoes, none lost", |contender| {
            Ok(contender.echo(64))
        }),
        row("Pipelined reads, none lost", |contender| {
            contender.read("4k.txt")
        }),
    ])
}
