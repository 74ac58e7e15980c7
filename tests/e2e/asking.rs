//! Questions, and what each answer does.

use std::sync::{Arc, Mutex};

use portcullis::{Answer, Caller, ErrorKind, Question};
use serde_json::json;

use crate::support::{Mcp, Ran, Terminal, World, assert_has, assert_lacks, eventually, text_of};

fn delete(world: &World, path: &str) -> Ran {
    world.call("files_delete", json!({"path": path}))
}

fn on_terminal(world: &World, args: &[&str]) -> Terminal {
    Terminal::start(world.command(args))
}

fn last_by(world: &World) -> serde_json::Value {
    world.audit().pop().unwrap()["by"].take()
}

#[test]
fn the_terminal_asks_one_sentence_and_does_what_was_answered() {
    let world = World::new();
    world.write("src/old.rs", "");
    let delete = ["call", "files_delete", "path=src/old.rs"];
    let denied = on_terminal(&world, &delete)
        .expect("Allow?")
        .enter("")
        .expect("Allow?")
        .enter("n")
        .exits(4);
    insta::assert_snapshot!(denied.replace("] \n", "]\n").trim(), @r"
    files wants to delete src/old.rs
      [y] Allow once
      [r] Remember: files may read, write and delete files directly in src, in this project
      [n] Deny
    Allow? [y/r/n]
    Allow? [y/r/n] n
    Blocked: the person declined
      action: fs(delete:./src/old.rs)
    ");
    assert!(world.exists("src/old.rs"));
    on_terminal(&world, &delete)
        .expect("Allow?")
        .enter("y")
        .exits(0);
    assert!(!world.exists("src/old.rs") && world.questions().is_empty());
    assert_eq!(last_by(&world), "answer");
}

#[test]
fn deleting_a_folder_is_one_question() {
    let world = World::new();
    (0..50).for_each(|number| _ = world.write(&format!("d/{}/{number}", number % 5), ""));
    world.write("d/.env", "");
    let screen = on_terminal(&world, &["call", "files_delete", "path=d"])
        .expect("Allow?")
        .enter("y")
        .exits(0);
    assert_has(
        &screen,
        "delete d and everything in it, and delete d/.env (protected)",
    );
    assert_eq!(
        (screen.matches("Allow?").count(), world.exists("d")),
        (1, false)
    );
}

#[test]
fn creating_a_file_with_its_folders_is_one_question() {
    let world = World::new();
    let screen = on_terminal(
        &world,
        &["call", "files_create", "path=../new/deep/a", "content=x"],
    )
    .expect("Allow?")
    .enter("y")
    .exits(0);
    assert_eq!(
        (
            screen.matches("Allow?").count(),
            world.read("~/new/deep/a").as_str()
        ),
        (1, "x")
    );
}

#[test]
fn escapes_and_direction_marks_cannot_disguise_a_prompt() {
    let world = World::new();
    let content = "content=\u{1b}[2J\r\u{202e}x\n  [y] Deny";
    let screen = on_terminal(
        &world,
        &[
            "call",
            "files_create",
            "path=../a\u{1b}[1A\r\n\u{202e}b",
            content,
        ],
    )
    .expect("Allow?")
    .enter("n")
    .exits(4);
    assert!(!screen.contains(['\u{1b}', '\r', '\u{202e}']), "{screen:?}");
    assert!(
        screen
            .lines()
            .any(|line| line.starts_with("files wants to write \"~/a") && line.ends_with("b\"")),
        "{screen}"
    );
    assert_has(&screen, "│ +  [y] Deny");
}

#[test]
fn a_remembered_answer_is_no_wider_than_it_said_and_can_be_revoked() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(./d*/LOCKED.md)']}")
        .write("~/other/.git/HEAD", "");
    for path in [
        "d*/a",
        "d*/b",
        "d*/c",
        "d*/e",
        "d*/LOCKED.md",
        "d*/.env",
        "d*/sub/a",
        "dx/a",
    ] {
        world.write(path, "");
    }
    let mut server = Mcp::start(&world);
    on_terminal(&world, &["call", "files_delete", "path=d*/a"])
        .expect("delete files directly in \"d*\"")
        .expect("Allow?")
        .enter("r")
        .exits(0);
    server.call("files_delete", json!({"path": "d*/b"}));
    assert_eq!(
        (world.exists("d*/b"), last_by(&world)),
        (false, json!("remembered"))
    );
    delete(&world, "d*/LOCKED.md").blocked(4, "LOCKED");
    for path in ["d*/.env", "d*/sub/a", "dx/a"] {
        delete(&world, path).blocked(5, "approval");
    }
    world
        .run(&[
            "-C",
            "../other",
            "call",
            "files_delete",
            "path=../proj/d*/c",
        ])
        .blocked(5, "approval");

    let text = "files may read, write and delete files directly in \"d*\"";
    assert_has(&world.run(&["permissions", "list"]).ok(), text);
    world.run(&["permissions", "revoke", text]).ok();
    assert_has(
        &server.call("files_delete", json!({"path": "d*/e"})),
        "Blocked:",
    );
    assert!(world.exists("d*/c") && world.exists("d*/e"));
}

#[test]
fn only_what_the_mode_asks_can_be_remembered_or_auto_approved() {
    let world = World::new();
    world
        .settings("rules: {ask: ['fs(./asked)']}")
        .write("asked", "SECRET")
        .write(".env", "SECRET");
    world
        .run(&[
            "approvals",
            "auto",
            "start",
            "--for",
            "1h",
            "--kinds",
            "write,delete",
            "--count",
            "9",
        ])
        .ok();
    for path in ["path=asked", "path=.env"] {
        world
            .run(&["--auto-approve", "call", "files_delete", path])
            .blocked(5, "approval");
        let id = world.question_id();
        world
            .run(&["approvals", "approve", &id, "--remember"])
            .fails(2, "cannot be remembered");
        world.run(&["approvals", "deny", &id]).ok();
    }
    assert!(world.exists("asked") && world.exists(".env"));
}

#[test]
fn a_late_answer_lets_the_same_call_through_once() {
    let world = World::new();
    world.write("a", "old");
    let overwrite =
        |content: &str| world.call("files_overwrite", json!({"path": "a", "content": content}));
    let refusal = overwrite("new").blocked(5, "could not ask");
    overwrite("new").blocked(5, "could not ask");
    let id = world.question_id();
    assert_has(&refusal, &format!("portcullis approvals approve {id}"));
    assert_has(world.questions()[0]["detail"].as_str().unwrap(), "+new");
    world.run(&["approvals", "approve", &id]).ok();
    assert_eq!(world.read("a"), "old");
    overwrite("other").blocked(5, "approval");
    overwrite("new").ok();
    assert_eq!(world.read("a"), "new");
    world.write("a", "old");
    overwrite("new").blocked(5, "approval");
    assert_eq!(world.read("a"), "old");
}

#[test]
fn a_late_no_and_a_newer_deny_both_hold() {
    let world = World::new();
    world.write("a", "");
    let mut server = Mcp::start(&world);
    let mut delete = || server.call("files_delete", json!({"path": "a"}));
    delete();
    world.run(&["approvals", "deny", &world.question_id()]).ok();
    assert_has(&delete(), "the person declined this earlier");
    assert_has(&delete(), "paused");
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    world.run(&["permissions", "deny", "fs(delete:./a)"]).ok();
    assert_has(&delete(), "denied by the rule");
    assert!(world.exists("a"));
}

#[tokio::test]
async fn a_retry_resumes_the_paused_call_so_that_no_effect_happens_twice() {
    let world = World::new();
    world.write("a", "");
    let host = world.host();
    let call = async |may_retry, log: &str| {
        let ops = json!({"ops": [format!("append {log} x"), "unlink a"]});
        host.call_for(
            Caller {
                may_retry,
                ..Caller::default()
            },
            "probe_fs_any",
            ops,
        )
        .await
    };
    assert_eq!(
        call(true, "log").await.unwrap_err().kind(),
        ErrorKind::Unanswered
    );
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    assert!(world.exists("a"));
    call(true, "log").await.unwrap();
    assert_eq!(
        (world.read("log").as_str(), world.exists("a")),
        ("x", false)
    );

    world.write("a", "");
    assert_has(
        &call(false, "other").await.unwrap_err().to_string(),
        "had already done this: fs(write:./other)",
    );
}

#[tokio::test]
async fn one_no_answers_the_like_questions_of_a_call() {
    let world = World::new();
    (0..50).for_each(|number| _ = world.write(&format!("f{number}"), ""));
    let asked = Arc::new(Mutex::new(Vec::new()));
    let heard = asked.clone();
    let approver = move |question: &Question| {
        heard.lock().unwrap().push(question.question.clone());
        Answer::Deny
    };
    let results = World::script(
        &world.builder().approver(approver).build().unwrap(),
        "any",
        &["repeat 50 unlink f{i}"],
    )
    .await;
    assert_eq!(results, ["50 x error: access"]);
    assert_eq!(*asked.lock().unwrap(), ["probe wants to delete f0"]);
    assert!((0..50).all(|number| world.exists(&format!("f{number}"))));
}

#[test]
fn the_calls_clock_stops_while_a_question_waits() {
    let world = World::new();
    world
        .settings("extensions: {files: {limits: {timeout: 1s}}}")
        .write("a", "");
    let mut terminal = on_terminal(&world, &["call", "files_delete", "path=a"]);
    terminal.expect("Allow?");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    terminal.exits(0);
    assert!(!world.exists("a"));
}

#[test]
fn a_running_app_comes_first_and_a_dead_one_does_not_count() {
    let world = World::new();
    world.write("a", "").write("b", "");
    let mut app = on_terminal(&world, &["approvals", "watch"]);
    app.expect("Waiting for questions");
    let mut server = Mcp::with(world.command(&["serve"]), json!({"elicitation": {}}));
    let id = server.send(
        "tools/call",
        json!({"name": "files_delete", "arguments": {"path": "a"}, "_meta": {"progressToken": 1}}),
    );
    assert_has(
        server.receive_method("notifications/progress")["params"]["message"]
            .as_str()
            .unwrap(),
        "Waiting for approval",
    );
    app.expect("files wants to delete a")
        .expect("Allow?")
        .enter("y");
    assert_lacks(&text_of(&server.response(id)), "Blocked");
    assert!(
        !world.exists("a")
            && server
                .unread
                .iter()
                .all(|message| message["method"] != "elicitation/create")
    );
    drop(app);
    delete(&world, "b").blocked(5, "could not ask");
}

#[test]
fn ask_in_narrows_where_a_question_appears() {
    let world = World::new();
    world.settings("ask_in: [app]").write("a", "");
    assert_lacks(
        &on_terminal(&world, &["call", "files_delete", "path=a"]).exits(5),
        "Allow?",
    );
    let mut server = Mcp::with(world.command(&["serve"]), json!({"elicitation": {}}));
    assert_has(
        &server.call("files_delete", json!({"path": "a"})),
        "could not ask",
    );
    assert!(world.exists("a"));
}

#[test]
fn a_bad_id_and_the_loser_of_a_race_get_an_error() {
    let world = World::new();
    world.write("a", "");
    world
        .run(&["approvals", "approve", "nope"])
        .fails(3, "unknown");
    delete(&world, "a").blocked(5, "approval");
    let id = world.question_id();
    let answers: Vec<Ran> = std::thread::scope(|scope| {
        let racers = ["approve", "deny", "approve", "deny"]
            .map(|verb| scope.spawn(|| world.run(&["approvals", verb, &id])));
        racers.map(|racer| racer.join().unwrap()).into()
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(|ran| ran.code == Some(0));
    assert_eq!(won.len(), 1);
    lost.into_iter()
        .for_each(|ran| drop(ran.fails(3, "already answered")));
    assert_eq!(
        delete(&world, "a").code,
        Some(if won[0].stdout.starts_with("Allowed") {
            0
        } else {
            4
        })
    );
}

#[test]
fn a_corrupt_or_locked_database_allows_nothing() {
    let world = World::new();
    world.write("a", "");
    world
        .run(&[
            "approvals",
            "auto",
            "start",
            "--for",
            "15m",
            "--kinds",
            "delete",
            "--count",
            "5",
        ])
        .ok();
    let other = rusqlite::Connection::open(world.state.join("state.db")).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    delete(&world, "a").blocked(5, "locked");
    drop(other);
    world.write("~/.portcullis/state.db", "junk ".repeat(1000));
    delete(&world, "a").blocked(5, "corrupt");
    world.run(&["approvals", "list"]).fails(1, "state.db");
    assert!(world.exists("a"));
}

#[test]
fn a_window_answers_exactly_its_count_across_processes() {
    let world = World::new();
    (0..12).for_each(|number| _ = world.write(&format!("f{number}"), ""));
    let auto = |args: &[&str]| world.run(&[&["approvals", "auto"], args].concat());
    auto(&["start", "--for", "2h", "--kinds", "delete", "--count", "5"]).fails(2, "15m, 1h or 4h");
    auto(&["start", "--for", "1h", "--kinds", "delete", "--count", "5"]).ok();
    world
        .call("files_create", json!({"path": "../outside", "content": ""}))
        .blocked(5, "approval");
    auto(&["pause"]).ok();
    delete(&world, "f0").blocked(5, "approval");
    assert_has(&auto(&["resume"]).ok(), "Answers left: 5");
    std::thread::scope(|scope| {
        let world = &world;
        (0..12).for_each(|number| drop(scope.spawn(move || delete(world, &format!("f{number}")))));
    });
    assert_eq!(
        (0..12)
            .filter(|number| !world.exists(&format!("f{number}")))
            .count(),
        5
    );
    assert_eq!(
        world
            .audit()
            .iter()
            .filter(|record| record["by"] == "auto")
            .count(),
        5
    );
    assert_has(&auto(&["status"]).ok(), "off");
}

#[tokio::test]
async fn credits_are_capped_per_call_and_in_total() {
    let world = World::new();
    world.settings("mode: full-control");
    let start = |args: &[&str]| {
        world.run(
            &[
                &[
                    "approvals",
                    "auto",
                    "start",
                    "--for",
                    "1h",
                    "--count",
                    "99",
                    "--kinds",
                ],
                args,
            ]
            .concat(),
        )
    };
    start(&["delete"]).fails(2, "does not ask about delete");
    start(&["cost"]).fails(2, "cap");
    let hosts = [world.host(), world.host()];
    let paid = async || {
        futures::future::join_all((0..8).map(|call| hosts[call % 2].call("probe_paid", json!({}))))
            .await
            .iter()
            .flatten()
            .count()
    };
    start(&["cost", "--credits-per-call", "4", "--credits", "100"]).ok();
    assert_eq!(paid().await, 0);
    start(&["cost", "--credits-per-call", "5", "--credits", "17"]).ok();
    assert_eq!(paid().await, 3);
    assert_has(
        &world.run(&["approvals", "auto", "status"]).ok(),
        "Credits left: 2,",
    );
}

#[test]
fn a_client_that_gives_up_does_not_lose_the_question() {
    let world = World::new();
    world.write("a", "");
    let mut server = Mcp::with(world.command(&["serve"]), json!({"elicitation": {}}));
    let id = server.send_call("files_delete", json!({"path": "a"}));
    server.receive_method("elicitation/create");
    server.notify("notifications/cancelled", json!({"requestId": id}));
    server.receive_method("notifications/cancelled");
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    assert!(world.exists("a"));
    server.call("files_delete", json!({"path": "a"}));
    eventually("the delete", || (!world.exists("a")).then_some(()));
}

#[test]
fn a_file_that_changed_while_its_question_was_open_is_not_written() {
    let world = World::new();
    // The plugin may read only the first and last before the answer, and the last has no diff.
    for (path, old) in [
        ("a", &b"old"[..]),
        (".env", b"old"),
        ("../outside", b"old"),
        ("binary", b"\xff"),
    ] {
        let argument = format!("path={path}");
        let args = ["call", "files_overwrite", &argument, "content=new"];
        let mut call = on_terminal(world.write(path, old), &args);
        call.expect("Allow?");
        world.write(path, "by hand");
        let screen = call.enter("y").exits(1);
        assert_has(&screen, "changed while the question was open");
        assert_eq!(world.read(path), "by hand");
    }
}

#[test]
fn a_late_yes_does_not_overwrite_a_newer_edit() {
    let world = World::new();
    let arguments = json!({"path": "a", "content": "new"});
    let approve = || {
        _ = world
            .run(&["approvals", "approve", &world.question_id()])
            .ok()
    };
    world.write("a", "old");
    let mut server = Mcp::start(&world);
    assert_has(&server.call("files_overwrite", arguments.clone()), "paused");
    approve();
    world.write("a", "by hand");
    assert_has(
        &server.call("files_overwrite", arguments.clone()),
        "changed while the question was open",
    );
    assert_eq!(world.read("a"), "by hand");

    let overwrite = || world.call("files_overwrite", arguments.clone());
    world.write("a", b"\xff");
    overwrite().blocked(5, "approval");
    approve();
    world.write("a", b"\xff\xfe");
    overwrite().blocked(5, "approval");
}

#[test]
fn a_move_and_an_overwrite_are_asked_as_what_they_are() {
    let world = World::new();
    for path in ["a", "b", "c", "out", "d/.env", "d/x"] {
        world.write(path, "old");
    }
    for (args, sentence) in [
        (&["files_move", "from=a", "to=new/a"][..], "move a to new/a"),
        (&["files_move", "from=b", "to=../b"], "move b to ~/b"),
        (&["files_overwrite", "path=c", "content=x"], "overwrite c"),
        (
            &["files_move", "from=d", "to=e"],
            "move d/.env (protected) to e/.env, and write e/.env (protected)",
        ),
        (
            &["shell_run", "command=echo x > out"],
            "run `echo x`, and overwrite out",
        ),
    ] {
        let mut call = on_terminal(&world, &[&["call"], args].concat());
        let screen = call.expect("Allow?").enter("y").exits(0);
        assert_has(&screen, &format!(" {sentence}\n"));
        assert_lacks(&screen, "to delete");
    }
    assert!(world.exists("new/a") && world.exists("~/b") && world.exists("e/.env"));
    assert_eq!([world.read("c"), world.read("out")], ["x", "x\n"]);

    world
        .call("files_move", json!({"from": "e/x", "to": "e/y"}))
        .blocked(5, "files wants to move e/x to e/y");
    assert_has(&world.run(&["approvals", "list"]).ok(), "files_move in ");
}

#[tokio::test]
async fn a_yes_to_an_overwrite_or_a_move_is_no_yes_to_a_delete() {
    for (first, sentence) in [
        ("write a new", "probe wants to overwrite a"),
        ("rename a missing/b", "probe wants to move a to missing/b"),
    ] {
        let world = World::new();
        let asked = Arc::new(Mutex::new(Vec::new()));
        let seen = asked.clone();
        let approver = move |question: &Question| {
            let mut seen = seen.lock().unwrap();
            seen.push(question.question.clone());
            [Answer::Once, Answer::Deny][usize::from(seen.len() > 1)]
        };
        let host = world.write("a", "old").builder().approver(approver);
        World::script(&host.build().unwrap(), "any", &[first, "unlink a"]).await;
        assert_eq!(
            *asked.lock().unwrap(),
            [sentence, "probe wants to delete a"]
        );
        assert!(world.exists("a"));
    }
}

#[test]
fn a_late_no_says_that_it_was_given_earlier_and_holds_once() {
    let world = World::new();
    delete(world.write("a", ""), "a").blocked(5, "could not ask");
    world.run(&["approvals", "deny", &world.question_id()]).ok();
    delete(&world, "a").blocked(4, "declined this earlier");
    let mut call = on_terminal(&world, &["call", "files_delete", "path=a"]);
    call.expect("Allow?");
    world.run(&["approvals", "deny", &world.question_id()]).ok();
    assert_has(&call.exits(4), "the person declined\n");
    assert!(world.exists("a"));
}

#[test]
fn remembered_arguments_are_listed_by_when_they_were_allowed() {
    let world = World::new();
    on_terminal(&world, &["call", "shell_run", "command=echo -n SECRET"])
        .expect("exactly these arguments")
        .expect("Allow?")
        .enter("r")
        .exits(0);
    let listed = world.run(&["permissions", "list", "--json"]).ok();
    assert_lacks(&listed, "SECRET");
    let listed: serde_json::Value = serde_json::from_str(&listed).unwrap();
    let text = listed["remembered"][0]["text"].as_str().unwrap();
    assert_has(
        text,
        "echo with exactly the arguments that you allowed on 2",
    );
    world.run(&["permissions", "revoke", text]).ok();
}
