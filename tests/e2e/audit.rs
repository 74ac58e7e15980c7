//! The record of decisions.

use std::sync::{Arc, Mutex};

use portcullis::Record;
use serde_json::json;

use crate::support::{World, assert_has};

#[test]
fn each_decision_is_recorded_with_its_rule_and_can_be_filtered() {
    let world = World::new();
    world
        .settings("rules:\n  deny:\n    - fs(./b)\n")
        .write("a", "a")
        .write("b", "SECRET");
    world.call("files_read", json!({"path": "a"})).ok();
    world
        .call("files_edit", json!({"path": "b", "old": "x", "new": "y"}))
        .blocked(4, "fs(./b)");
    let audit = world.audit();
    let lines: Vec<_> = audit
        .iter()
        .map(|record| {
            format!(
                "{} {} {}",
                record["action"], record["decision"], record["by"]
            )
            .replace('"', "")
        })
        .collect();
    assert_eq!(
        lines,
        [
            "files_read(a) allow mode",
            "fs(read:./a) allow mode",
            "files_edit(b) allow mode",
            "fs(write:./b) deny rule"
        ]
    );
    assert_eq!(
        (&audit[3]["rule"], &audit[3]["line"], &audit[3]["extension"]),
        (&json!("fs(./b)"), &json!(3), &json!("files"))
    );
    let count = |filter: &[&str]| {
        world
            .run(&[&["permissions", "audit"], filter].concat())
            .ok()
            .lines()
            .count()
    };
    assert_eq!(
        [
            count(&["--decision", "deny"]),
            count(&["--tool", "files_read"]),
            count(&["--since", "1h"]),
            count(&["--since", "2999-01-01"])
        ],
        [1, 2, 4, 0]
    );
}

#[tokio::test]
async fn a_change_is_recorded_before_it_happens() {
    let world = World::new();
    let (path, seen) = (world.path("new"), Arc::new(Mutex::new(Vec::new())));
    let sink = {
        let seen = seen.clone();
        move |records: &[Record]| {
            seen.lock().unwrap().extend(
                records
                    .iter()
                    .map(|record| (record.action.clone(), path.exists())),
            );
            Ok(())
        }
    };
    World::script(
        &world.builder().audit(sink).build().unwrap(),
        "write",
        &["write new x"],
    )
    .await;
    assert!(
        seen.lock()
            .unwrap()
            .contains(&("fs(write:./new)".into(), false))
            && world.exists("new")
    );
}

#[test]
fn nothing_changes_while_the_audit_cannot_be_written() {
    let world = World::new();
    world
        .write("~/.portcullis/audit", "in the way")
        .write("a", "a");
    world
        .call("files_create", json!({"path": "new", "content": "x"}))
        .blocked(4, "audit cannot be written");
    assert!(!world.exists("new"));
    let read = world.call("files_read", json!({"path": "a"}));
    assert_has(&read.stderr, "audit");
    assert_eq!(read.ok(), "a");
}

#[tokio::test]
async fn a_long_run_of_reads_is_summed_up() {
    let world = World::new();
    (0..100).for_each(|number| _ = world.write(&format!("f{number}"), "x"));
    World::script(&world.host(), "read", &["repeat 100 read f{i}"]).await;
    let reads: Vec<_> = world
        .audit()
        .into_iter()
        .filter(|record| record["action"].as_str().unwrap().starts_with("fs("))
        .collect();
    assert_eq!(
        (
            reads.len(),
            reads
                .iter()
                .map(|record| record["count"].as_u64().unwrap_or(1))
                .sum::<u64>()
        ),
        (21, 100)
    );
}

#[test]
fn following_prints_new_decisions_with_their_text_escaped() {
    let world = World::new();
    let mut follower =
        crate::support::Terminal::start(world.command(&["permissions", "audit", "--follow"]));
    world
        .call(
            "files_create",
            json!({"path": "a\u{1b}[2Jb", "content": "x"}),
        )
        .ok();
    follower.expect("fs(write:");
    assert!(!follower.screen().contains('\u{1b}'));
}

#[test]
fn an_undo_is_recorded_first_or_does_not_happen() {
    let world = World::new();
    world
        .call("files_create", json!({"path": "a", "content": "x"}))
        .ok();
    let (audit, aside) = (world.state.join("audit"), world.state.join("aside"));
    std::fs::rename(&audit, &aside).unwrap();
    std::fs::write(&audit, "in the way").unwrap();
    world.run(&["undo"]).blocked(4, "audit cannot be written");
    assert!(world.exists("a"));

    std::fs::remove_file(&audit).unwrap();
    std::fs::rename(&aside, &audit).unwrap();
    world.run(&["undo"]).ok();
    let records = world.audit();
    let (first, last) = (&records[0], records.last().unwrap());
    assert_eq!([&last["action"], &last["by"]], ["undo(call)", "person"]);
    for field in ["call", "extension", "tool", "project"] {
        assert_eq!(last[field], first[field], "{field}");
    }
}

#[tokio::test]
async fn a_misspelt_tool_is_named_and_one_that_is_gone_is_still_found() {
    let world = World::new();
    World::script(&world.write("a", "").host(), "read", &["read a"]).await;
    let audit = |tool| world.run(&["permissions", "audit", "--tool", tool]);
    audit("files_raed").fails(3, "Did you mean `files_read`?");
    assert_eq!(audit("files_read").ok(), "");
    assert_has(&audit("probe").ok(), "fs(read:./a)");
}

#[test]
fn a_record_from_a_newer_release_is_refused_and_not_passed_over() {
    let world = World::new();
    world.write("a", "");
    world.call("files_read", json!({"path": "a"})).ok();
    let file = world.path("~/.portcullis/audit/audit.jsonl");
    let ours = std::fs::read_to_string(&file).unwrap();
    for newer in [
        ours.replace("\"version\":1", "\"version\":2"),
        "{\"version\":2}\n".to_owned(),
    ] {
        std::fs::write(&file, format!("{ours}{newer}")).unwrap();
        world
            .run(&["permissions", "audit"])
            .fails(2, "upgrade Portcullis");
    }
}
