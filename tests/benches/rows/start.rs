//! Starting a server or a one-shot call, with compiled code already cached.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Bench;
use crate::client::Client;
use crate::contender::{Contender, Language, padded_echo, set_up, sides, text};
use crate::table::{A_TENTH, FLAT, Figure, Goal, HALF, Measured, Row};
use crate::timing::{each, interleave, timed};

pub fn one_plugin(bench: &Bench) -> Result<Vec<Row>> {
    let [times, memory] = starts(bench, &Contender::both(bench, Language::Rust), [1, 1]);
    Ok(vec![
        Row::new("Start to a complete tool list", "ACT", times, HALF),
        Row::new("Peak memory by then", "ACT", memory, Goal::AtMost(1.0)),
    ])
}

pub fn fifty_plugins(bench: &Bench) -> Result<Vec<Row>> {
    let (plugins, many) = (bench.size(50), Contender::ours(bench, Language::Rust)?);
    for number in 1..plugins {
        many.site.install(
            &format!("echo{number}"),
            &padded_echo(&number.to_le_bytes()),
        )?;
    }
    let [times, memory] = starts(
        bench,
        &[Ok(many), Contender::ours(bench, Language::Rust)],
        [plugins, 1],
    );
    let work = format!("Start with {plugins} plugins");
    let wassette = Err("its makers do not publish it on PyPI, crates.io or conda-forge".into());
    Ok(vec![
        Row::new(&work, "1 plugin", times.clone(), FLAT),
        Row::new(
            format!("Peak memory with {plugins} plugins"),
            "1 plugin",
            memory,
            FLAT,
        ),
        Row::new(&work, "Wassette", [times[0].clone(), wassette], Goal::None),
    ])
}

/// The median times and peak memories of servers that have so many echo guests.
fn starts(
    bench: &Bench,
    contenders: &[Result<Contender>; 2],
    guests: [usize; 2],
) -> [[Measured; 2]; 2] {
    let peaks = [const { RefCell::new(Vec::new()) }; 2];
    let sides = [0, 1].map(|index| {
        let (contender, peaks) = (set_up(&contenders[index])?, &peaks[index]);
        let mut command = contender.server()?;
        Ok(each(move || {
            let (time, (listed, client)) = timed(|| {
                let mut client = Client::start(&mut command)?;
                Ok((client.list()?, client))
            })?;
            peaks.borrow_mut().push(client.peak_memory()?);
            let echoes = echoes_in(&listed)?;
            ensure!(echoes == guests[index], "the list has {echoes} echo tools");
            Ok(time)
        }))
    });
    let times = interleave(bench.rounds(100, 1), sides).map(|times| times.median());
    let memory = [0, 1].map(|index| {
        times[index].as_ref()?;
        let mut peaks = peaks[index].take();
        peaks.sort_by(f64::total_cmp);
        Ok(Figure::Bytes(peaks[peaks.len() / 2]))
    });
    [times, memory]
}

fn echoes_in(listed: &[u8]) -> Result<usize> {
    let reply: Value = serde_json::from_slice(listed)?;
    ensure!(
        reply["result"]["nextCursor"].is_null(),
        "the list is not complete"
    );
    let tools = reply["result"]["tools"]
        .as_array()
        .context("no list of tools")?;
    let names = tools.iter().filter_map(|tool| tool["name"].as_str());
    Ok(names.filter(|name| name.ends_with("echo")).count())
}

pub fn one_shot(bench: &Bench) -> Result<Vec<Row>> {
    let both = Contender::both(bench, Language::Rust);
    Ok(vec![Row::new(
        "One-shot `call`",
        "ACT",
        one_shots(bench, &both, 100),
        HALF,
    )])
}

/// One case, since compiling the guests takes longer than measuring them.
pub fn python(bench: &Bench) -> Result<Vec<Row>> {
    let both = Contender::both(bench, Language::Python);
    let servers = sides(&both, |contender| {
        Ok(contender.client()?.repeating(contender.echo(64)))
    });
    let echoes = interleave(bench.rounds(20, 500), servers).map(|times| times.median());
    Ok(vec![
        Row::new(
            "One-shot `call` of a Python guest",
            "ACT",
            one_shots(bench, &both, 20),
            A_TENTH,
        ),
        Row::new(
            "MCP echo by a Python guest, `instance: reuse`",
            "ACT",
            echoes,
            HALF,
        ),
    ])
}

fn one_shots(bench: &Bench, both: &[Result<Contender>; 2], turns: usize) -> [Measured; 2] {
    let sides = sides(both, |contender| {
        Ok(contender.one_shot("echo", json!({"text": text(64)}), text(64)))
    });
    interleave(bench.rounds(turns, 1), sides).map(|times| times.median())
}
