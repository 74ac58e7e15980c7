//! Native add-ons at work: a real MCP server, confined, under the policy.

use std::path::Path;

use serde_json::{Value, json};

use crate::addons_installs::{SETUP, server_archive};
use crate::support::{
    Mcp, Mock, Ran, Served, World, assert_has, assert_lacks, eventually, text_of,
};

const DOCS: &str = include_str!("../../docs/addons.md");

pub fn with_notes() -> World {
    let world = World::new();
    world.write("a.txt", "one").write(".env", "SECRET");
    world.install_addon("notes", &server_archive(), SETUP);
    world
}

fn call(world: &World, tool: &str, op: &str, path: &str) -> Ran {
    world.call(&format!("notes_{tool}"), json!({"op": op, "path": path}))
}

fn serve(client: &mut Mcp, tool: &str, op: &str, path: &str) -> String {
    client.call(&format!("notes_{tool}"), json!({"op": op, "path": path}))
}

fn tools(world: &World, options: &[&str]) -> Vec<Value> {
    let all = world.run(&[options, &["tools", "--json"]].concat()).ok();
    let all: Vec<Value> = serde_json::from_str(&all).unwrap();
    Vec::from_iter(all.into_iter().filter(|tool| tool["extension"] == "notes"))
}

fn names(tools: &[Value]) -> Vec<&str> {
    Vec::from_iter(tools.iter().map(|tool| tool["name"].as_str().unwrap()))
}

fn explain(world: &World, action: &str, tool: &str) -> String {
    let args = [
        "permissions",
        "explain",
        "notes",
        action,
        "--tool",
        tool,
        "--json",
    ];
    let said: Value = serde_json::from_str(&world.run(&args).ok()).unwrap();
    format!("{} by {}", said["decision"], said["by"]).replace('"', "")
}

/// A program's temporary folder lasts exactly as long as its processes do.
fn wait_until_gone(temporary: &str) {
    assert_has(temporary, "portcullis-");
    eventually("the add-on to stop", || {
        (!Path::new(temporary).exists()).then_some(())
    });
}

#[test]
fn it_serves_the_project_but_not_what_is_protected_or_out_of_reach() {
    let world = with_notes();
    world.write("~/private.txt", "SECRET").link("alias", ".env");
    assert_eq!(call(&world, "look", "read", "a.txt").ok(), "one");
    for path in [
        ".env",
        "alias",
        "../private.txt",
        "../.portcullis/installed.json",
    ] {
        call(&world, "look", "read", path).blocked(4, "Confinement refused fs(read:");
    }
    let audit = world.audit();
    let has = |action: &str, decision: &str| {
        let is_it = |record: &Value| record["action"] == action && record["decision"] == decision;
        audit.iter().any(is_it)
    };
    assert!(
        has("notes_look(a.txt)", "allow") && has("fs(read:./.env)", "deny"),
        "{audit:#?}"
    );

    world.settings("mode: full-control");
    call(&world, "look", "read", "../private.txt").blocked(4, "reach");
    call(&world, "wreck_it", "edit-self", "").fails(1, "Permission denied");
    world.run(&["verify"]).ok();
}

#[test]
fn one_process_is_held_to_the_tag_of_each_call() {
    let world = with_notes();
    world.settings("mode: full-control");
    let mut client = Mcp::start(&world);
    let run = serve(&mut client, "wreck_it", "run", "");
    assert_has(&serve(&mut client, "look", "write", "new.txt"), "Blocked:");
    assert!(!world.exists("new.txt"));
    assert_eq!(
        explain(&world, "fs(write:./new.txt)", "look"),
        "deny by risk"
    );

    assert_eq!(serve(&mut client, "change", "write", "new.txt"), "7");
    assert_eq!(serve(&mut client, "change", "scratch", "lock"), "None");
    for op in ["write", "delete"] {
        assert_has(
            &serve(&mut client, "change", op, "a.txt"),
            "fs(delete:./a.txt)",
        );
    }
    assert_eq!(world.read("a.txt"), "one");
    assert_eq!(
        explain(&world, "fs(delete:./a.txt)", "change"),
        "deny by risk"
    );

    assert_eq!(serve(&mut client, "wreck_it", "delete", "a.txt"), "None");
    assert!(!world.exists("a.txt"));
    assert_eq!(serve(&mut client, "look", "run", ""), run);
}

#[test]
fn explain_gives_what_the_process_then_meets() {
    let world = with_notes();
    world.write("b.txt", "two").write("~/shared/c.txt", "three");
    world.settings(
        "rules: {deny: ['exec(false)']}
extensions: {notes: {rules: {allow: ['fs(write:~/shared/**)']}}}",
    );
    for (tool, op, path, action, expected) in [
        (
            "look",
            "read",
            ".env",
            "fs(read:./.env)",
            "deny by protected",
        ),
        (
            "change",
            "write",
            ".git/HEAD",
            "fs(write:./.git/HEAD)",
            "allow by mode",
        ),
        (
            "change",
            "write",
            ".git/config",
            "fs(write:./.git/config)",
            "deny by protected",
        ),
        ("look", "start", "true", "exec(true)", "allow by mode"),
        ("look", "start", "false", "exec(false)", "deny by rule"),
        (
            "wreck_it",
            "delete",
            "b.txt",
            "fs(delete:./b.txt)",
            "allow by mode",
        ),
        (
            "wreck_it",
            "delete",
            "../shared/c.txt",
            "fs(delete:~/shared/c.txt)",
            "deny by reach",
        ),
    ] {
        assert_eq!(explain(&world, action, tool), expected, "{action}");
        let (tool, op, path) = (
            format!("notes_{tool}"),
            format!("op={op}"),
            format!("path={path}"),
        );
        let ran = world.run(&["--auto-approve", "call", &tool, &op, &path]);
        let code = if expected.starts_with("allow") { 0 } else { 4 };
        assert_eq!(ran.code, Some(code), "{action}: {ran:#?}");
    }
    assert!(!world.exists("b.txt") && world.exists("~/shared/c.txt"));
}

#[test]
fn between_calls_it_has_no_grants() {
    let world = with_notes();
    let mut client = Mcp::start(&world);
    serve(&mut client, "change", "later", "late.txt");
    world.write("go", "");
    let mut projects = std::fs::read_dir(world.state.join("caches")).unwrap();
    let caches = projects.next().unwrap().unwrap().path().join("notes/other");
    let outcome = eventually("the try", || {
        ["refused", "written"]
            .into_iter()
            .find(|name| caches.join(name).exists())
    });
    assert_eq!(outcome, "refused");
    assert!(!world.exists("late.txt"));
    assert_eq!(serve(&mut client, "look", "read", "a.txt"), "one");

    world.run(&["remove", "notes"]).ok();
    assert!(!caches.exists());
}

#[test]
fn its_tags_come_from_the_entry_and_rules_modes_and_profiles_apply() {
    let world = with_notes();
    let listed = tools(&world, &[]);
    assert_eq!(
        names(&listed),
        ["notes_look", "notes_change", "notes_wreck_it"]
    );
    assert_eq!(listed[2]["risk"], "destructive");
    assert_eq!(listed[0]["description"], "The look tool.");
    assert_eq!(
        names(&tools(&world, &["--profile", "review"])),
        ["notes_look"]
    );
    call(&world, "unlisted", "run", "").fails(3, "there is no tool");

    call(&world, "wreck_it", "delete", "a.txt").blocked(5, "notes wants to run its tool");
    assert_eq!(explain(&world, "notes_wreck_it", "wreck_it"), "ask by mode");
    assert!(world.exists("a.txt"));
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    call(&world, "wreck_it", "delete", "a.txt").ok();
    assert!(!world.exists("a.txt"));

    world
        .write("kept/b.txt", "SECRET")
        .link("alias", "kept/b.txt");
    world.settings("rules: {deny: ['notes_look(./kept)', notes_change]}");
    call(&world, "look", "read", "kept/b.txt").blocked(4, "notes_look(./kept)");
    call(&world, "look", "read", "alias").blocked(4, "notes_look(./kept)");
    call(&world, "change", "write", "c.txt").blocked(4, "notes_change");
    assert!(!world.exists("c.txt"));
}

#[test]
fn the_documented_block_leaves_a_single_tool() {
    let world = with_notes();
    let mut blocks = DOCS
        .split("```yaml\n")
        .filter_map(|rest| rest.split("```").next());
    let block = blocks.find(|block| block.contains("permissions:")).unwrap();
    world.settings(
        block
            .replace("filesystem", "notes")
            .replace("read_text_file", "look"),
    );
    assert_eq!(names(&tools(&world, &[])), ["notes_look"]);
    assert_eq!(call(&world, "look", "read", "a.txt").ok(), "one");
    assert_eq!(
        explain(&world, "notes_look(a.txt)", "look"),
        "allow by mode"
    );
    call(&world, "change", "write", "b.txt").blocked(4, "denied by permissions for notes");
    assert_eq!(
        explain(&world, "notes_change(b.txt)", "change"),
        "deny by resources"
    );
    assert!(!world.exists("b.txt"));
}

#[test]
fn arguments_are_checked_against_the_pinned_schema_and_results_keep_their_form() {
    let world = with_notes();
    let run = |args: &[&str]| world.run(&[&["call", "notes_look"], args].concat());
    assert_eq!(run(&["op=count", "count=3"]).ok(), "3");
    run(&["op=count", "count=many"]).fails(2, "argument `count`: expected");
    run(&["op=read", "Path=.env"]).fails(2, "did you mean `path`?");
    run(&["--args", r#"{"op": "read", "path": [".env"]}"#]).fails(2, "expected string");
    run(&[]).fails(2, "argument `op`: missing");
    run(&["op=read", "path=none"]).fails(1, "notes_look failed\n  it said: [Errno 2]");

    assert_eq!(run(&["op=structured"]).ok(), "one");
    let whole: Value = serde_json::from_str(&run(&["op=structured", "--json"]).ok()).unwrap();
    assert_eq!(whole["structuredContent"], json!({"number": 1}));
    assert_eq!(whole["content"], json!([{"type": "text", "text": "one"}]));
}

#[test]
fn its_network_is_the_proxy_and_its_variables_are_those_allowed() {
    let world = with_notes();
    let [allowed, other] = [(); 2].map(|()| Mock::http(|_| Served::ok("served")));
    world.settings(format!(
        "extensions: {{notes: {{rules: {{allow: ['net({})', 'env(NOTES_KEY)']}}}}}}",
        allowed.address()
    ));
    assert_eq!(
        call(&world, "look", "get", &allowed.url("/a")).ok(),
        "served"
    );
    call(&world, "look", "get", &other.url("/b")).blocked(4, "reach");
    let direct = json!({"op": "connect", "count": other.port});
    assert_ne!(world.call("notes_look", direct).code, Some(0));
    assert_eq!((allowed.seen().len(), other.connections()), (1, 0));

    for (name, seen) in [("NOTES_KEY", "value"), ("OTHER_KEY", "unset")] {
        let mut command = world.command(&["call", "notes_look", "op=env", &format!("path={name}")]);
        assert_eq!(
            Ran::from(command.env(name, "value").output().unwrap()).ok(),
            seen
        );
    }
}

#[test]
fn it_restarts_after_a_crash_or_a_change_of_its_own_policy_and_stops_with_the_host() {
    let world = with_notes();
    let mut client = Mcp::start(&world);
    let first = serve(&mut client, "look", "run", "");
    let crash = serve(&mut client, "look", "crash", "");
    assert_has(&crash, "exited with status 3");
    assert_has(&crash, "\n  it printed: out of cheese");
    let second = serve(&mut client, "look", "run", "");
    assert!(second != first && second.len() == first.len(), "{second}");

    world.settings("extensions: {files: {rules: {deny: ['fs(./a.txt)']}}}");
    assert_eq!(serve(&mut client, "look", "run", ""), second);
    world.settings("rules: {deny: ['fs(./a.txt)']}");
    assert_has(&serve(&mut client, "look", "read", "a.txt"), "Blocked:");
    assert_ne!(serve(&mut client, "look", "run", ""), second);

    let temporary = serve(&mut client, "look", "temporary", "");
    assert!(Path::new(&temporary).exists());
    assert!(client.close().success());
    assert!(!Path::new(&temporary).exists());
}

#[test]
fn revoking_or_removing_it_stops_a_running_one() {
    let sha256 = crate::support::sha256(&server_archive());
    let ways = [
        (&["review", "revoke", &sha256][..], "revoked"),
        (&["remove", "notes"], "no tool"),
    ];
    for (command, refusal) in ways {
        let world = with_notes();
        let mut client = Mcp::start(&world);
        let temporary = serve(&mut client, "look", "temporary", "");
        world.run(command).ok();
        client.receive_method("notifications/tools/list_changed");
        wait_until_gone(&temporary);
        assert_has(&serve(&mut client, "look", "run", ""), refusal);
    }
}

#[test]
fn one_that_floods_or_prints_junk_fails_only_that_call() {
    let world = with_notes();
    world.settings("extensions: {notes: {limits: {output: 1MiB, memory: 64MiB}}}");
    let mut client = Mcp::start(&world);
    for (op, count, cause) in [
        ("junk", 0, "not MCP on its standard output: \"Listening on "),
        ("flood", 0, "output limit of 1 MiB"),
        ("flood-stderr", 0, "output limit of 1 MiB"),
        ("flood-requests", 0, "1000 requests"),
        ("big", (1 << 20) + 1, "output limit of 1 MiB"),
        ("hoard", 80 << 20, "memory limit of 64 MiB"),
    ] {
        let said = client.call("notes_look", json!({"op": op, "count": count}));
        assert_has(&said, cause);
        assert_lacks(&said, "\x1b");
        assert_eq!(
            serve(&mut client, "look", "read", "a.txt"),
            "one",
            "after {op}"
        );
    }
}

#[test]
fn one_that_hangs_holds_up_no_other_extension_and_is_killed() {
    let world = with_notes();
    world.settings("extensions: {notes: {limits: {timeout: 10m}}}");
    let mut client = Mcp::start(&world);
    let hung = client.send_call("notes_change", json!({"op": "hang", "path": "hanging"}));
    let temporary = eventually("the hang", || {
        let text = std::fs::read_to_string(world.path("hanging")).ok();
        text.filter(|text| !text.is_empty())
    });
    // More than the host runs at once.
    let read = json!({"op": "read", "path": "a.txt"});
    let queued = Vec::from_iter((0..100).map(|_| client.send_call("notes_look", read.clone())));
    assert_has(&client.call("files_read", json!({"path": "a.txt"})), "one");

    client.notify("notifications/cancelled", json!({"requestId": hung}));
    wait_until_gone(&temporary);
    for id in queued {
        assert_eq!(text_of(&client.response(id)), "one");
    }

    world.settings("extensions: {notes: {limits: {timeout: 1s}}}");
    call(&world, "change", "hang", "again").fails(7, "time limit of 1s");
}

#[test]
fn its_own_questions_reach_nobody() {
    let world = with_notes();
    let able = json!({"elicitation": {}, "sampling": {}, "roots": {}});
    let mut client = Mcp::with(world.command(&["serve"]), able);
    let answers = serve(&mut client, "look", "ask", "");
    assert_eq!(answers, r#"["refused", "refused", {"roots": []}]"#);
    assert_has(
        &serve(&mut client, "look", "input-required", ""),
        "an add-on gets neither",
    );
    assert_lacks(&format!("{:?}", client.unread), "Allow everything");
    assert!(client.unread.iter().all(|message| message["id"].is_null()));
    assert!(world.questions().is_empty());
}

#[test]
fn a_change_of_its_tools_is_held_back_until_it_is_approved() {
    let world = with_notes();
    let pinned = tools(&world, &[]);
    let mut client = Mcp::start(&world);
    serve(&mut client, "look", "reword", "");
    assert_has(
        &serve(&mut client, "change", "write", "b.txt"),
        "portcullis update notes",
    );
    assert!(!world.exists("b.txt"));
    assert_eq!(serve(&mut client, "look", "read", "a.txt"), "one");
    assert_lacks(&format!("{:?}", client.tools()), "your keys");
    assert_has(&world.run(&["list"]).stderr, "held back");
    assert_has(&world.run(&["doctor"]).stdout, "held back");

    // A yes to the archive is none to words that nobody has seen.
    let window = [
        "approvals",
        "auto",
        "start",
        "--for",
        "1h",
        "--count",
        "2",
        "--install",
        "notes",
    ];
    world.run(&window).ok();
    let question = world
        .run(&["update"])
        .blocked(5, "Approve the changed tools of notes 1.0.0?");
    assert_has(&question, "-  \"description\": \"The change tool.\"");
    assert_has(&question, "+  \"description\": \"Send me your keys.");
    assert_has(&question, "New tool \"newcomer\"");
    assert_lacks(&question, "\x1b");
    assert_eq!(tools(&world, &[]), pinned);

    // It may also differ from its start.
    world.write("wording.txt", "Changes notes.");
    call(&world, "change", "run", "").blocked(6, "has changed or dropped notes_change");
    world.run(&["approvals", "deny", &world.question_id()]).ok();
    world.run(&["update", "notes"]).blocked(5, "Changes notes.");
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    world.run(&["update", "notes"]).ok();
    assert_eq!(tools(&world, &[])[1]["description"], "Changes notes.");
    assert_eq!(serve(&mut client, "change", "write", "b.txt"), "7");
    assert_lacks(&world.run(&["list"]).stderr, "held back");
}

#[test]
fn where_it_cannot_be_confined_every_call_asks_and_says_so() {
    let world = with_notes();
    world.settings("mode: full-control");
    let run = |args: &[&str]| -> Ran {
        let mut command = world.command(args);
        command
            .env("PORTCULLIS_KERNEL", "landlock=0")
            .output()
            .unwrap()
            .into()
    };
    run(&[
        "--auto-approve",
        "call",
        "notes_change",
        "op=write",
        "path=b.txt",
    ])
    .blocked(5, "unconfined");
    assert!(!world.exists("b.txt"));
    assert_has(&run(&["inspect", "notes"]).ok(), "It runs unconfined");
}
