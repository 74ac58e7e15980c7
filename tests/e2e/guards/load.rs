//! One server under many calls, past its limits, and in little address space.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::process::CommandExt;

use fastrand::Rng;
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value, json};

use super::rounds;
use crate::support::{Mcp, World, assert_has, counting, eventually, text_of};

const RUNNING: usize = 64;
const QUEUED: usize = 10_000;

const ENDLESS: &str = r#"(component
    (core module $m (func (export "f") (loop br 0)))
    (core instance $i (instantiate $m))
    (func (export "run") (canon lift (core func $i "f"))))"#;

fn busy_world() -> World {
    let world = World::new();
    world.write("endless.wasm", wat::parse_str(ENDLESS).unwrap());
    world
        .install("probe")
        .install_file(&world.path("endless.wasm"), "endless");
    world.write("open", "some text").write("closed", "SECRET").settings(
        "rules: {allow: ['exec(echo)', 'exec(sleep)', 'exec(uname)'], deny: ['fs(./closed)']}\n\
         extensions: {endless: {limits: {timeout: 5ms}}, probe: {limits: {timeout: 1h, memory: 8MiB}}}",
    );
    world
}

/// A tool, its arguments, and what its reply holds. A call with no such text never ends, and is cancelled.
fn mixed_call(random: &mut Rng, number: u64) -> (&'static str, Value, Option<String>) {
    let own = format!("<{number}>");
    let (tool, arguments, reply) = match random.u16(..1000) {
        0..2 => return ("probe_spin", json!({}), None),
        2..12 => return ("probe_sleep", json!({"ms": 3_000_000}), None),
        12 => {
            return (
                "probe_run",
                json!({"program": "sleep", "args": ["3000"]}),
                None,
            );
        }
        13 => ("probe_run", json!({"program": "uname"}), "Linux"),
        14..16 => ("endless_run", json!({}), "time limit"),
        16..18 => ("probe_grow", json!({"mib": 9}), "memory limit"),
        18..22 => (
            "probe_fs_write",
            json!({"ops": [format!("append log{} x", number % 64)]}),
            "ok",
        ),
        22 => ("files_delete", json!({"path": "open"}), "Blocked:"),
        23..30 => (
            "probe_state_set",
            json!({"key": (number % 64).to_string(), "value": own}),
            "",
        ),
        30..80 => ("probe_trap", json!({}), "crashed"),
        80..110 => ("files_read", json!({"path": "closed"}), "Blocked:"),
        110..130 => ("probe_echo", json!({"wrong": 1}), "wrong"),
        130..150 => ("no_such_tool", json!({}), "no_such_tool"),
        150..200 => (
            "probe_fs_read",
            json!({"ops": ["open h open", "leak h"]}),
            "ok",
        ),
        200..400 => ("files_read", json!({"path": "open"}), "some text"),
        _ => ("probe_echo", json!({"text": own}), own.as_str()),
    };
    (tool, arguments, Some(reply.to_owned()))
}

fn cancel(server: &mut Mcp, id: u64) {
    server.notify("notifications/cancelled", json!({"requestId": id}));
}

fn next_reply(server: &mut Mcp) -> (u64, String) {
    let reply = server.receive(|message| message["method"].is_null());
    (reply["id"].as_u64().unwrap(), text_of(&reply))
}

#[derive(Debug)]
struct Usage {
    kib: u64,
    threads: u64,
    descriptors: usize,
    children: usize,
}

fn usage(server: &Mcp) -> Usage {
    let process = format!("/proc/{}", server.child.id());
    let status = fs::read_to_string(format!("{process}/status")).unwrap();
    let number = |key| {
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix(key))
            .unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    let threads = fs::read_dir(format!("{process}/task")).unwrap().flatten();
    let children =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    Usage {
        kib: number("RssAnon:"),
        threads: number("Threads:"),
        descriptors: fs::read_dir(format!("{process}/fd")).unwrap().count(),
        children: children.map(|ids| ids.split_whitespace().count()).sum(),
    }
}

#[test]
fn mixed_calls_lose_no_reply_and_leave_nothing_behind() {
    const BATCH: u64 = 200;
    let world = busy_world();
    let (mut server, mut random) = (Mcp::start(&world), Rng::with_seed(3));
    let (batches, mut cancelled, mut samples) =
        (rounds(4000, 1_000_000) / BATCH, HashSet::new(), Vec::new());
    for batch in 0..batches {
        let (mut awaited, mut endless) = (HashMap::new(), Vec::new());
        for number in batch * BATCH..(batch + 1) * BATCH {
            let (tool, arguments, reply) = mixed_call(&mut random, number);
            let id = server.send_call(tool, arguments);
            match reply {
                Some(reply) => drop(awaited.insert(id, reply)),
                // Half are cancelled as they start, and half once the rest of the batch has been answered.
                None if random.bool() => endless.push(id),
                None => {
                    cancel(&mut server, id);
                    cancelled.insert(id);
                }
            }
        }
        while !awaited.is_empty() {
            let (id, text) = next_reply(&mut server);
            match awaited.remove(&id) {
                Some(expected) => assert_has(&text, &expected),
                None => assert!(
                    cancelled.contains(&id) && text.contains("cancelled"),
                    "{id}: {text}"
                ),
            }
        }
        endless.iter().for_each(|id| cancel(&mut server, *id));
        cancelled.extend(endless);
        if (batch + 1) % (batches / 10) == 0 {
            let now = eventually("every child to end", || {
                Some(usage(&server)).filter(|now| now.children == 0)
            });
            println!(
                "{} calls, {} cancelled: {now:?}",
                (batch + 1) * BATCH,
                cancelled.len()
            );
            samples.push(now);
        }
    }
    // By half way through a full run the pools are full. The margins are for calls that are still ending.
    let (early, late) = (&samples[2..5], &samples[7..]);
    let grew = |measure: fn(&Usage) -> u64| {
        let least = late.iter().map(measure).min().unwrap();
        least.saturating_sub(early.iter().map(measure).max().unwrap())
    };
    // A short run is still warming the pool, whose slots each keep up to 4 MiB.
    assert!(grew(|usage| usage.kib) < rounds(64, 8) << 10);
    assert!(grew(|usage| usage.descriptors as u64) <= 4);
    assert!(grew(|usage| usage.threads) < RUNNING as u64);
    assert!(server.close().success());
}

#[test]
fn calls_queue_past_the_running_limit_and_are_refused_past_the_queues() {
    const REFUSED: usize = 25;
    let world = busy_world();
    world
        .write("one.wasm", counting(1, &["count"]))
        .install_file(&world.path("one.wasm"), "one");
    let mut server = Mcp::start(&world);
    let sleepers: Vec<_> = (0..RUNNING)
        .map(|_| server.send_call("probe_sleep", json!({"ms": 3_000_000})))
        .collect();
    server.request("ping", json!({}));
    let mut waiting: HashSet<_> = (0..QUEUED + REFUSED)
        .map(|_| server.send_call("one_count", json!({})))
        .collect();
    let mut expect = |server: &mut Mcp, count, part| {
        let replies = std::iter::repeat_with(|| next_reply(server));
        for (id, text) in replies.filter(|(id, _)| !sleepers.contains(id)).take(count) {
            assert!(waiting.remove(&id));
            assert_has(&text, part);
        }
    };
    expect(
        &mut server,
        REFUSED,
        "busy: 64 calls are running and 10000 are waiting. Try again",
    );
    sleepers.iter().for_each(|id| cancel(&mut server, *id));
    expect(&mut server, QUEUED, r#""result""#);
}

#[test]
fn a_server_works_where_address_space_is_capped() {
    let world = busy_world();
    for mib in [512, 1024, 4096, 65_536]
        .into_iter()
        .take(rounds(2, 4) as usize)
    {
        let mut command = world.command(&["serve"]);
        let limit = Rlimit {
            current: Some(mib << 20),
            maximum: Some(mib << 20),
        };
        #[allow(unsafe_code)]
        // SAFETY: the child makes one system call, and allocates nothing.
        unsafe {
            command.pre_exec(move || Ok(setrlimit(Resource::As, limit)?))
        };
        let mut server = Mcp::with(command, json!({}));
        assert_eq!(
            server.call("files_read", json!({"path": "open"})),
            "some text"
        );
        assert_has(
            &server.call("probe_grow", json!({"mib": 9})),
            "memory limit",
        );
        assert_has(
            &server.call("probe_run", json!({"program": "uname"})),
            "Linux",
        );
        let ids: Vec<_> = (0..2 * RUNNING)
            .map(|_| server.send_call("probe_sleep", json!({"ms": 20})))
            .collect();
        let failed: Vec<_> = ids
            .into_iter()
            .map(|id| server.response(id))
            .filter(|reply| reply["result"]["isError"] != false)
            .collect();
        assert!(
            failed.is_empty(),
            "{} failed under {mib} MiB: {}",
            failed.len(),
            failed[0]
        );
        assert!(server.close().success());
    }
}
