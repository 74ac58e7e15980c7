//! A kill, a full disk or a read-only home in the middle of a change. What was acknowledged is there, and what was
//! not is there whole or not at all.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::operations::snapshot;
use super::trial::{Fault, Trial};
use super::{mounts, rounds};
use crate::support::{Mcp, Mock, Served, World, assert_has, assert_lacks, counting, sha256};

macro_rules! under_each_fault {
    ($($work:ident in $world:expr),*) => {$(
        mod $work {
            use super::*;

            #[test]
            fn survive_a_kill() {
                Trial::run(Fault::Kill, $world, $work);
            }

            #[test]
            fn survive_a_full_disk() {
                Trial::run(Fault::FullDisk, $world, $work);
            }

            #[test]
            fn survive_a_read_only_home() {
                Trial::run(Fault::ReadOnlyHome, $world, $work);
            }
        }
    )*};
}

under_each_fault!(
    installs in || World::cold("proj"),
    settings_edits in World::new,
    answers in World::new,
    file_changes in World::new
);

fn installs(trial: &mut Trial) {
    let working = |world: &World| {
        let ran = world.run(&["call", "hello_count"]);
        (ran.code != Some(3))
            .then(|| serde_json::from_str::<Value>(&ran.ok()).unwrap()["result"].take())
    };
    let in_database = |world: &World, sql| {
        let database = rusqlite::Connection::open(world.state.join("state.db")).unwrap();
        database.execute(sql, []).unwrap()
    };
    let (mut number, mut old) = (0, None);
    while trial.goes_on() {
        number += 1;
        let (file, code) = (format!("{number}.wasm"), counting(number, &["count"]));
        trial.world.write(&file, &code);
        let review = ["review", "add", &file, "--name", "hello"];
        if !(number % 4 == 0 && trial.attempt(&review)) {
            trial.world.run(&review).ok();
        }
        trial.world.approve(&sha256(&code));
        let done = trial.attempt(&["install", "hello"]);
        let now = working(&trial.world);
        assert!(
            now == Some(json!(number)) || (!done && now == old),
            "{now:?}, after {old:?}"
        );
        old = now;
        if old.is_some() && trial.random.u8(..3) == 0 {
            in_database(
                &trial.world,
                "REPLACE INTO state VALUES ('/p', 'hello', 'token', x'00')",
            );
            let done = trial.attempt(&["remove", "hello"]);
            let now = working(&trial.world);
            assert!(
                now.is_none() || (!done && now == old),
                "{now:?}, after {old:?}"
            );
            let left = in_database(&trial.world, "DELETE FROM state");
            assert!(
                now.is_some() || left == 0,
                "the next `hello` would get this one's state"
            );
            old = now;
        }
    }
}

fn settings_edits(trial: &mut Trial) {
    trial
        .world
        .write("~/dotfiles/p.yaml", "# mine\n")
        .link("~/.portcullis/settings.yaml", "../dotfiles/p.yaml");
    trial
        .world
        .run(&["permissions", "allow", "exec(first)", "--project"])
        .ok();
    let files =
        |world: &World| world.read("~/dotfiles/p.yaml") + &world.read(".portcullis/settings.yaml");
    let (mut number, mut rules) = (0, BTreeSet::new());
    while trial.goes_on() {
        number += 1;
        let before = files(&trial.world);
        let revoked = trial
            .random
            .choice(&rules)
            .filter(|_| trial.random.u8(..4) == 0)
            .cloned();
        let rule = revoked.clone().unwrap_or(format!("exec(p{number})"));
        let done = match (revoked, trial.random.bool()) {
            (Some(_), _) => trial.attempt(&["permissions", "revoke", &rule]),
            (None, true) => trial.attempt(&["permissions", "allow", &rule, "--project"]),
            (None, false) => trial.attempt(&["permissions", "deny", &rule]),
        };
        let after = files(&trial.world);
        assert!(after != before || !done);
        if after != before && !rules.remove(&rule) {
            rules.insert(rule.clone());
        }
        assert!(
            after.starts_with("# mine\n") && rules.iter().all(|rule| after.contains(rule)),
            "{after}"
        );
        assert_eq!(after.contains(&rule), rules.contains(&rule), "{after}");
        let explained = trial
            .world
            .run(&["permissions", "explain", "shell", "exec(first)", "--json"])
            .ok();
        assert_eq!(
            serde_json::from_str::<Value>(&explained).unwrap()["decision"],
            "allow",
            "trust was lost"
        );
    }

    // What a killed edit left in the dotfiles goes with a later one.
    let dotfiles = || snapshot(&trial.world.path("~/dotfiles")).into_keys();
    dotfiles().for_each(|file| File::open(file).unwrap().set_modified(UNIX_EPOCH).unwrap());
    trial.world.run(&["permissions", "deny", "exec(last)"]).ok();
    assert_eq!(
        dotfiles().collect::<Vec<_>>(),
        [trial.world.path("~/dotfiles/p.yaml")]
    );
}

fn answers(trial: &mut Trial) {
    let (mut number, mut remembered) = (0, Vec::new());
    while trial.goes_on() {
        number += 1;
        let (folder, world) = (format!("~/outside/n{number}x"), &trial.world);
        let file = format!("{folder}/file");
        let read = |world: &World| world.call("files_read", json!({"path": file}));
        read(world.write(&file, "SECRET")).blocked(5, "could not ask");
        let id = world.question_id();
        let answers: [&[&str]; 3] = [
            &["approvals", "approve", &id],
            &["approvals", "approve", &id, "--remember"],
            &["approvals", "deny", &id],
        ];
        let answer = trial.random.choice(answers).unwrap();
        let done = trial.attempt(answer);
        let world = &trial.world;
        if !world.questions().is_empty() {
            assert!(!done, "an acknowledged answer was lost");
            assert_lacks(&world.run(&["permissions", "list"]).ok(), &folder);
            world.run(answer).ok();
        }
        match answer {
            [_, "deny", _] => drop(read(world).blocked(4, "declined")),
            _ => assert_eq!(read(world).ok(), "SECRET"),
        }
        remembered.extend(answer.contains(&"--remember").then_some(folder));
        let listed = world.run(&["permissions", "list"]).ok();
        remembered
            .iter()
            .for_each(|folder| assert_has(&listed, folder));
    }
}

fn file_changes(trial: &mut Trial) {
    trial.world.settings("mode: full-control");
    let top = trial.world.path("work");
    let (old, new) = ("old line\n".repeat(2000), "a new line\n".repeat(3000));
    let edited = format!("start{old}").replacen("start", &new, 1);
    let plant = |world: &World| {
        for folder in [&top, &world.state.join("undo")] {
            let _ = fs::remove_dir_all(folder);
        }
        world
            .write("work/file", format!("start{old}"))
            .write("work/folder/a", &old)
            .write("work/folder/b", "b");
    };
    let changes = [
        (
            "files_edit",
            json!({"path": "work/file", "old": "start", "new": new}),
        ),
        (
            "files_overwrite",
            json!({"path": "work/file", "content": edited}),
        ),
        (
            "files_create",
            json!({"path": "work/deep/new", "content": new}),
        ),
        (
            "files_move",
            json!({"from": "work/folder", "to": "work/deep/moved"}),
        ),
        ("files_delete", json!({"path": "work/folder"})),
    ];
    let changes = changes.map(|(tool, arguments)| {
        plant(&trial.world);
        trial.world.call(tool, arguments.clone()).ok();
        (tool, arguments.to_string(), snapshot(&top))
    });
    while trial.goes_on() {
        plant(&trial.world);
        let before = snapshot(&top);
        let (tool, arguments, after) = trial.random.choice(&changes).unwrap();
        let recorded = |world: &World| {
            world
                .read("~/.portcullis/audit/audit.jsonl")
                .matches(r#""decision":"allow""#)
                .count()
        };
        let earlier = recorded(&trial.world);
        let done = trial.attempt(&["call", tool, "--args", arguments]);
        let found = snapshot(&top);
        assert!(!done || found == *after, "{tool} lost what it acknowledged");
        assert!(
            found == before || recorded(&trial.world) > earlier + 1,
            "{tool} is not in the audit"
        );

        // An undo meets the fault too, and the next one must finish its work.
        let has_copies = fs::read_dir(trial.world.state.join("undo"))
            .is_ok_and(|mut calls| calls.next().is_some());
        let undone = has_copies && trial.random.bool() && trial.attempt(&["undo"]);
        if !undone {
            let ran = trial.world.run(&["undo"]);
            assert!(matches!(ran.code, Some(0 | 3)), "{tool}: {ran:#?}");
        }
        let restored = snapshot(&top);
        for (path, holds) in &before {
            // With no room for a copy, a change goes ahead only as a delete, which Full Control allows.
            let is_new = found.get(path) == after.get(path)
                && restored.get(path) == after.get(path)
                && trial.may_lack_copies();
            assert!(
                restored.get(path) == Some(holds) || is_new,
                "{tool} lost {path:?}: {:?}",
                restored.keys()
            );
        }
        if *tool == "files_move" {
            assert!(
                restored.values().any(|holds| holds == "\"b\""),
                "{:?}",
                restored.keys()
            );
        }
    }
}

#[test]
fn thirty_two_editors_at_once_lose_nothing() {
    for round in 0..rounds(2, 40) {
        let world = World::new();
        let file = if round % 2 == 0 {
            world.link("~/.portcullis/settings.yaml", "../dotfiles/p.yaml");
            "~/dotfiles/p.yaml"
        } else {
            "~/.portcullis/settings.yaml"
        };
        let doomed: Vec<_> = (0..32)
            .step_by(4)
            .map(|number| format!("exec(p{number})"))
            .collect();
        world.write(file, format!("# mine\nrules:\n  ask: {}\n", json!(doomed)));
        let start = |number: usize| {
            let rule = format!("exec(p{number})");
            let verb = ["revoke", "deny", "allow", "allow"][number % 4];
            let mut editor = world.command(&["permissions", verb, &rule]);
            editor.args((number % 4 == 3).then_some("--project"));
            (rule, editor.stdout(Stdio::null()).spawn().unwrap())
        };
        let mut editors: Vec<_> = (0..32).map(start).collect();
        assert!(
            editors
                .iter_mut()
                .all(|(_, editor)| editor.wait().unwrap().success())
        );
        let listed = world.run(&["permissions", "list"]).ok();
        for (rule, _) in editors {
            assert_eq!(
                listed.contains(&rule),
                !doomed.contains(&rule),
                "{rule} in {listed}"
            );
        }
        assert_has(
            &world
                .run(&["permissions", "explain", "shell", "exec(p3)", "--json"])
                .ok(),
            r#""decision": "allow""#,
        );
        assert!(world.read(file).starts_with("# mine\n"));
        assert_eq!(
            world.path("~/.portcullis/settings.yaml").is_symlink(),
            round % 2 == 0
        );
    }
}

#[test]
fn no_tool_can_write_the_draft_of_a_linked_settings_file() {
    let world = World::new();
    let draft = "~/dotfiles/.portcullis-draft-x1y2z3";
    world.settings("mode: full-control").write(draft, "{}");
    world
        .call("files_overwrite", json!({"path": draft, "content": "x"}))
        .blocked(4, "floor");
    assert_eq!(world.read(draft), "{}");
}

#[test]
fn no_kind_of_change_goes_ahead_without_the_audit() {
    mounts::with_private_mounts(|| {
        let (world, hello) = (World::new(), counting(1, &["count"]));
        mounts::give_a_disk(&world);
        let mock = Mock::http(|_| Served::ok("changed"));
        let settings = format!(
            "mode: full-control\nrules: {{allow: ['net({})']}}",
            mock.address()
        );
        world
            .install("probe")
            .settings(settings)
            .write("hello.wasm", &hello);
        world
            .write("work/file", "old")
            .write("work/folder/inner", "old");
        fs::create_dir(world.path("work/empty")).unwrap();
        world
            .run(&["review", "add", "hello.wasm", "--name", "hello"])
            .ok();
        let ops = [
            "write file x",
            "patch file x",
            "append file x",
            "create-new new",
            "open-read-with-truncate file",
            "set-len file 0",
            "set-times file",
            "mkdir new",
            "rmdir empty",
            "unlink file",
            "rename folder new",
            "link file new",
            "symlink file new",
        ];
        let before = snapshot(&world.path("work"));
        mounts::while_read_only(&world.state.join("audit"), || {
            let ran = world.run(&[
                "-C",
                "work",
                "call",
                "probe_fs_any",
                "--args",
                &json!({"ops": ops}).to_string(),
            ]);
            assert_eq!(ran.ok().matches("error: access").count(), ops.len());
            world
                .call("shell_run", json!({"command": "touch work/new"}))
                .blocked(4, "audit cannot be written");
            world
                .call(
                    "fetch_request",
                    json!({"method": "POST", "url": mock.url("/")}),
                )
                .blocked(4, "audit cannot be written");
            world
                .approve(&sha256(&hello))
                .run(&["install", "hello"])
                .blocked(4, "audit cannot be written");
        });
        assert_eq!(snapshot(&world.path("work")), before);
        assert!(mock.requests().is_empty());
        assert_lacks(&world.run(&["list"]).ok(), "hello");
        mounts::take_away(&world.home);
    });
}

#[test]
fn half_a_line_from_another_process_does_not_swallow_a_servers_record() {
    let world = World::new();
    let mut server = Mcp::start(&world);
    server.call("files_create", json!({"path": "first", "content": ""}));
    let mut audit = File::options()
        .append(true)
        .open(world.state.join("audit/audit.jsonl"))
        .unwrap();
    audit.write_all(br#"{"version":1,"ti"#).unwrap();
    server.call("files_read", json!({"path": "first"}));
    assert!(
        world
            .audit()
            .iter()
            .any(|record| record["action"] == "files_read(first)"),
        "{:#?}",
        world.audit()
    );
}

#[test]
fn a_read_only_home_shows_what_a_killed_server_had_stored() {
    mounts::with_private_mounts(|| {
        let world = World::new();
        mounts::give_a_disk(&world);
        Mcp::start(world.write("a", "a")).call("files_delete", json!({"path": "a"}));
        assert!(world.state.join("state.db-wal").metadata().unwrap().len() > 0);
        assert_eq!(
            mounts::while_read_only(&world.state, || world.questions()).len(),
            1
        );
        mounts::take_away(&world.home);
    });
}
