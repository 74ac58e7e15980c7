//! The question before an install, and each way to answer it.

use serde_json::json;

use crate::installs::{TEAM, count, with_hello};
use crate::support::{Mcp, Terminal, assert_has, counting, entry, list, sha256};

#[test]
fn every_way_to_install_asks_under_every_mode_rule_and_flag() {
    let (world, old) = with_hello();
    world.approve(&sha256(&old)).run(&["install", "hello"]).ok();
    let (new, other) = (counting(2, &["count"]), counting(3, &["count"]));
    let entries = [
        entry("hello", "1.0.0", "hello.wasm", &old),
        entry("hello", "2.0.0", "new.wasm", &new),
        entry("other", "1.0.0", "other.wasm", &other),
    ];
    world
        .write("~/team/new.wasm", &new)
        .write("~/team/other.wasm", &other)
        .write("~/team/list.yaml", list(2, &entries, &[]));
    world.write(
        ".portcullis/lock.yaml",
        format!(
            "{{version: 1, extensions: [{{name: other, version: 1.0.0, sha256: '{}'}}]}}",
            sha256(&other)
        ),
    );
    let (records, lock) = (
        world.read("~/.portcullis/installed.json"),
        world.read(".portcullis/lock.yaml"),
    );
    world
        .run(&[
            "approvals",
            "auto",
            "start",
            "--for",
            "1h",
            "--kinds",
            "write,delete,exec,net",
            "--count",
            "99",
        ])
        .ok();

    let ways: [&[&str]; 8] = [
        &["install", "other"],
        &["install", "other@1.0.0"],
        &["install", "git"],
        &["install", "hello"],
        &["install", "hello", "--project"],
        &["install"],
        &["update"],
        &["update", "hello"],
    ];
    for settings in [
        "mode: safe-edit",
        "mode: full-control",
        "mode: full-control\nrules: {allow: [fs, exec, net, 'other_*', 'hello_*']}\nask_in: [client]",
    ] {
        world.settings(format!("{TEAM}{settings}"));
        for way in ways {
            for flags in [&[][..], &["--auto-approve"], &["--profile", "review"]] {
                world
                    .run(&[flags, way].concat())
                    .blocked(5, "portcullis approvals approve --install");
            }
        }
    }
    for flag in ["--yes", "-y", "--force", "--auto-approve"] {
        world
            .run(&["install", "other", flag])
            .fails(2, "unexpected argument");
    }
    assert_eq!(
        (
            world.read("~/.portcullis/installed.json"),
            world.read(".portcullis/lock.yaml")
        ),
        (records, lock)
    );
    assert!(
        !world.state.join("store").join(sha256(&new)).exists()
            && !world.state.join("store").join(sha256(&other)).exists()
    );
    assert_eq!(
        world.questions().len(),
        5,
        "one for git, and for other and hello one without their allows and one with"
    );
    assert_eq!(count(&world), 1);
}

#[test]
fn the_terminal_shows_the_question_and_a_no_installs_nothing() {
    let (world, hello) = with_hello();
    let ask = || {
        let mut terminal = Terminal::start(world.command(&["install", "hello"]));
        terminal
            .expect("Install hello 1.0.0?")
            .expect(&sha256(&hello))
            .expect("list.yaml")
            .expect("only compute")
            .expect("hello_count [execute]")
            .expect("[y/n]");
        terminal
    };
    assert_has(&ask().enter("n").exits(4), "declined");
    world.assert_nothing_installed();
    assert!(
        world
            .audit()
            .iter()
            .any(|record| record["decision"] == "deny" && record["by"] == "answer")
    );
    ask().enter("y").exits(0);
    assert_eq!(count(&world), 1);
}

#[test]
fn a_waiting_install_goes_on_when_it_is_answered_elsewhere() {
    let (world, hello) = with_hello();
    let mut terminal = Terminal::start(world.command(&["install", "hello"]));
    let id = world.question_id();
    assert_has(&world.run(&["approvals", "list"]).ok(), &sha256(&hello));
    world
        .run(&["approvals", "approve", &id, "--remember"])
        .fails(2, "cannot be remembered");
    world.approve(&sha256(&hello));
    terminal.exits(0);
    assert!(world.questions().is_empty());
}

#[test]
fn one_yes_covers_one_install_under_a_name_that_was_shown() {
    let (world, hello) = with_hello();
    let add = |name| {
        world
            .run(&["review", "add", "../team/hello.wasm", "--name", name])
            .ok()
    };
    add("twin");
    world.approve(&sha256(&hello));
    add("later");
    world.run(&["install", "later"]).blocked(5, "later");
    world.run(&["install", "hello"]).ok();
    world.run(&["install", "twin"]).blocked(5, "twin");
    world.run(&["remove", "hello"]).ok();
    world.run(&["install", "hello"]).blocked(5, "hello");
    world.assert_nothing_installed();
    world
        .run(&["approvals", "approve", "--install", &"0".repeat(64)])
        .fails(3, "no reviewed list");
}

#[test]
fn a_window_installs_only_what_was_picked_and_shown_and_only_once() {
    let (world, hello) = with_hello();
    let shown = world
        .run(&[
            "approvals",
            "auto",
            "start",
            "--for",
            "15m",
            "--count",
            "5",
            "--install",
            "hello",
        ])
        .ok();
    assert_has(&shown, "Install hello 1.0.0?");
    assert_has(&shown, &sha256(&hello));
    world.run(&["install", "git"]).blocked(5, "git");
    world.run(&["approvals", "auto", "pause"]).ok();
    world.run(&["install", "hello"]).blocked(5, "hello");
    world.run(&["approvals", "auto", "resume"]).ok();
    world.run(&["install", "hello"]).ok();
    assert_eq!(world.questions().len(), 1, "only git's is left");
    assert!(
        world
            .audit()
            .iter()
            .any(|record| record["decision"] == "allow" && record["by"] == "auto")
    );
    world.run(&["remove", "hello"]).ok();
    world.run(&["install", "hello"]).blocked(5, "hello");
}

#[test]
fn a_lists_text_stays_text_in_the_question() {
    let (world, hello) = with_hello();
    let noted = entry("hello", "1.0.0", "hello.wasm", &hello).replace(
        '}',
        r#", reviewed: {by: "\e[2J", date: 2027-01-02, note: "ok\nNeeds: forged"}}"#,
    );
    world
        .write("~/team/list.yaml", list(1, &[noted], &[]))
        .run(&["install", "hello"])
        .blocked(5, "2027-01-02");
    let detail = world.questions()[0]["detail"].as_str().unwrap().to_owned();
    assert!(
        !detail.contains('\x1b')
            && detail
                .lines()
                .filter(|line| line.starts_with("Needs"))
                .count()
                == 1,
        "{detail}"
    );
}

#[test]
fn a_client_hears_of_installs_and_removals_and_can_make_neither() {
    let (world, hello) = with_hello();
    let mut client = Mcp::with(
        world.command(&["serve"]),
        json!({"elicitation": {"form": {}}}),
    );
    let before = client.tools();
    assert!(!before.iter().any(|tool| {
        ["install", "review", "approve", "grant"]
            .iter()
            .any(|word| tool["name"].as_str().unwrap().contains(word))
    }));
    world.run(&["install", "hello"]).blocked(5, "could not ask");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    client.receive_method("notifications/tools/list_changed");
    assert_eq!(client.tools().len(), before.len() + 1);
    assert_has(&client.call("hello_count", json!({})), "1");
    world.run(&["remove", "hello"]).ok();
    client.receive_method("notifications/tools/list_changed");
    assert_has(
        &client.call("hello_count", json!({})),
        "there is no tool called `hello_count`",
    );
    assert!(
        !client
            .unread
            .iter()
            .any(|message| message["method"] == "elicitation/create")
    );
}

#[tokio::test]
async fn an_application_lists_what_can_be_picked_and_installs_through_its_own_approver() {
    let (world, hello) = with_hello();
    world.settings(format!(
        "reviewed_lists: [{{source: '{}'}}]",
        world.path("~/team/list.yaml").display()
    ));
    let host = world.host();
    // On a task of its own, as a web server's handler would be.
    let work = tokio::spawn(async move {
        let installs = host.admin().unwrap().installs();
        let picked = installs
            .available()
            .await
            .unwrap()
            .into_iter()
            .find(|entry| entry.name().as_str() == "hello")
            .unwrap();
        let shown = installs.question(&picked).await.unwrap();
        assert_eq!(shown.install.unwrap().to_string(), sha256(&hello));
        let approver = |asked: &portcullis::Question| {
            if asked.detail == shown.detail {
                portcullis::Answer::Once
            } else {
                portcullis::Answer::Deny
            }
        };
        installs
            .clone()
            .asking(Some(&approver))
            .install(&picked)
            .await
            .unwrap();
        assert!(
            installs
                .available()
                .await
                .unwrap()
                .iter()
                .all(|entry| entry.name() != picked.name())
        );
    });
    work.await.unwrap();
    assert_eq!(count(&world), 1);
}
