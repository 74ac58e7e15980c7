//! The cases. Each sets itself up and measures a few rows of the table.

mod confined;
mod files;
mod history;
mod http;
mod library;
mod mcp;
mod rules;
mod search;
mod start;
mod transfers;

use std::fmt::Display;

use anyhow::Result;

use crate::Bench;
use crate::table::{Goal, Row};
use crate::timing::{Side, interleave};

type Case = fn(&Bench) -> Result<Vec<Row>>;

pub const CASES: &[(&str, Case)] = &[
    ("mcp-echo", mcp::echo),
    ("mcp-read", mcp::read),
    ("mcp-large", mcp::large),
    ("mcp-pipelined", mcp::pipelined),
    ("start-one", start::one_plugin),
    ("start-fifty", start::fifty_plugins),
    ("one-shot", start::one_shot),
    ("python", start::python),
    ("library", library::echo),
    ("search", search::search),
    ("confined", confined::confined),
    ("rules", rules::rules),
    ("remembered", rules::remembered),
    ("answer", library::answer),
    ("wide-list", files::list),
    ("wide-edit", files::edit),
    ("wide-undo", files::undo),
    ("wide-download", transfers::download),
    ("wide-install", transfers::install),
    ("wide-audit", history::audit),
    ("wide-page", history::page),
    ("wide-http", http::http),
];

/// Ten times the job may take ten times as long, and a fifth more for noise.
const LINEAR: Goal = Goal::AtMost(12.0);

/// Times some work at its usual size and at ten times that.
fn growth<'a>(
    bench: &Bench,
    work: impl Display,
    (usual, unit): (usize, &str),
    mut side: impl FnMut(usize) -> Result<Side<'a>>,
) -> Row {
    let usual = bench.size(usual);
    let times = interleave(bench.rounds(7, 1), [side(usual * 10), side(usual)]);
    Row::new(
        format!("{work}: {} {unit}", grouped(usual * 10)),
        format!("{} {unit}", grouped(usual)),
        times.map(|times| times.median()),
        LINEAR,
    )
}

fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}
