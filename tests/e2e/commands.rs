//! The command line: arguments, exit codes and messages.

use serde_json::{Value, json};

use crate::support::{Terminal, World, assert_has, assert_lacks};

#[test]
fn a_wrong_tool_or_argument_is_named_with_the_nearest_and_nothing_runs() {
    let world = World::new();
    world
        .run(&["call", "files_craete", "path=a", "content=x"])
        .fails(3, "`files_create`");
    world
        .run(&["call", "files_create", "paht=a", "content=x"])
        .fails(2, "`path`");
    world
        .run(&["call", "files_create", "path=a"])
        .fails(2, "content");
    world
        .run(&["call", "files_create", "path=a", "path=b", "content=x"])
        .fails(2, "twice");
    world
        .run(&["call", "files_create", "a"])
        .fails(2, "NAME=VALUE");
    world
        .run(&["call", "files_create", "--args", "[1]"])
        .fails(2, "JSON object");
    world
        .run(&["--profile", "reveiw", "tools"])
        .fails(2, "review");
    assert!(!world.exists("a") && world.audit().is_empty());
}

#[test]
fn nothing_after_call_loosens_anything() {
    let world = World::new();
    world.write("a", "a");
    for option in [
        &["--auto-approve"][..],
        &["-C", ".."],
        &["--profile", "review"],
        &["--mode", "full-control"],
    ] {
        world
            .run(&[&["call", "files_delete", "path=a"], option].concat())
            .fails(2, "unexpected argument");
    }
    assert!(world.exists("a"));
}

#[test]
fn a_refusal_names_the_rule_and_a_command_that_lifts_it() {
    let world = World::new();
    world
        .write("a b*", "text")
        .run(&[
            "permissions",
            "deny",
            "fs(./a*)",
            "--reason",
            "Not for agents",
        ])
        .ok();
    let refusal = world
        .call("files_read", json!({"path": "a b*"}))
        .blocked(4, "");
    insta::assert_snapshot!(refusal.replace(world.home.to_str().unwrap(), "~"), @r"
    Blocked: denied by the rule fs(./a*) (~/.portcullis/settings.yaml:3): Not for agents
      action: fs(read:./a b*)
      to allow it, the person can run: portcullis permissions revoke 'fs(./a*)'
    ");
    world.run(&["permissions", "revoke", "fs(./a*)"]).ok();
    assert_eq!(
        world.call("files_read", json!({"path": "a b*"})).ok(),
        "text"
    );
}

#[test]
fn the_review_profile_offers_and_allows_only_reading() {
    let world = World::new();
    let tools: Vec<Value> =
        serde_json::from_str(&world.run(&["--profile", "review", "tools", "--json"]).ok()).unwrap();
    assert!(
        tools.iter().all(|tool| tool["risk"] == "read")
            && tools.iter().any(|tool| tool["name"] == "files_search")
    );
    world
        .run(&[
            "--profile",
            "review",
            "call",
            "files_create",
            "path=a",
            "content=x",
        ])
        .blocked(4, "profile");
    assert!(!world.exists("a"));
}

#[test]
fn explain_gives_the_rule_and_does_nothing() {
    let world = World::new();
    world
        .settings("rules:\n  deny: ['fs(./secrets)']\n")
        .write("secrets/a", "")
        .link("link", "secrets/a");
    let explain = |args: &[&str]| -> Value {
        serde_json::from_str(
            &world
                .run(&[&["permissions", "explain", "files", "--json"], args].concat())
                .ok(),
        )
        .unwrap()
    };
    let denied = explain(&["fs(read:./link)"]);
    assert_eq!(
        [
            &denied["decision"],
            &denied["by"],
            &denied["rule"],
            &denied["line"]
        ],
        [
            &json!("deny"),
            &json!("rule"),
            &json!("fs(./secrets)"),
            &json!(2)
        ]
    );
    for tool in ["read", "files_read"] {
        assert_eq!(explain(&["fs(write:./a)", "--tool", tool])["by"], "risk");
    }
    assert_eq!(explain(&["exec(git status)"])["by"], "reach");
    world
        .run(&["permissions", "explain", "flies", "fs(read:./a)"])
        .fails(3, "`files`");
    assert!(world.audit().is_empty());
}

#[test]
fn relative_paths_start_where_the_caller_stands() {
    let world = World::new();
    world.write("src/a", "inner").write("a", "outer");
    assert_eq!(
        world
            .run(&["-C", "src", "call", "files_read", "path=a"])
            .ok(),
        "inner"
    );
    assert_eq!(
        world
            .run(&["-C", "src", "call", "files_read", "path=../a"])
            .ok(),
        "outer"
    );
    world
        .run(&["-C", "..", "call", "files_read", "path=proj/a"])
        .blocked(5, "approval");
}

#[test]
fn a_result_is_exact_in_a_pipe_and_harmless_on_a_terminal() {
    let world = World::new();
    let text = "a\u{1b}]0;title\u{7}\r\nb";
    world.write("a", text);
    assert_eq!(world.call("files_read", json!({"path": "a"})).ok(), text);
    assert_lacks(
        &Terminal::start(world.command(&["call", "files_read", "path=a"])).exits(0),
        "\u{1b}",
    );
    let result: Value =
        serde_json::from_str(&world.run(&["call", "files_read", "path=a", "--json"]).ok()).unwrap();
    assert_eq!(result["content"][0]["text"], text);
}

#[tokio::test]
async fn a_refusal_that_the_guest_swallows_is_still_reported() {
    let world = World::new();
    world
        .settings("rules: {deny: ['fs(./a)']}")
        .write("a", "SECRET");
    let reply = world
        .host()
        .call("probe_fs_read", json!({"ops": ["read a"]}))
        .await
        .unwrap();
    assert_has(&reply.notes.concat(), "Blocked: denied by the rule fs(./a)");
}

#[test]
fn the_tool_list_cuts_no_sentence() {
    let listed = World::new().run(&["tools"]).ok();
    assert_has(&listed, "how to go on.\nfiles_list(");
}

#[test]
fn trust_says_what_in_the_file_still_does_nothing() {
    let world = World::new();
    world.write(
        ".portcullis/settings.yaml",
        "mode: full-control\nrules: {allow: ['exec(git)']}",
    );
    for outcome in ["Trusted.", "already trusted"] {
        let ran = world.run(&["trust"]);
        assert_has(&ran.stderr, "`mode` has no effect");
        assert_lacks(&ran.stderr, "not trusted");
        assert_has(&ran.ok(), outcome);
    }
}
