//! Local reviewed lists: what they vouch for, and what they revoke.

use serde_json::json;

use crate::installs::{TEAM, with_hello};
use crate::support::{
    Mcp, Terminal, World, assert_has, assert_lacks, counting, entry, guest, list, sha256,
};

#[test]
fn what_is_unlisted_or_differs_is_refused_before_anyone_is_asked() {
    let (world, hello) = with_hello();
    world
        .run(&["install", "helo"])
        .fails(3, "Did you mean `hello`?");
    world.run(&["install", "hello@2.0.0"]).fails(3, "1.0.0");
    for source in [
        "../team/hello.wasm",
        "hello.wasm",
        "https://example.com/hello.wasm",
        "oci://example.com/hello:1",
    ] {
        world.run(&["install", source]).blocked(4, "review add");
    }
    let zeros = "0".repeat(64);
    assert_has(
        &world
            .run(&["review", "add", "../team/hello.wasm", "--sha256", &zeros])
            .fails(6, &zeros),
        &sha256(&hello),
    );
    assert!(!world.exists("~/.portcullis/reviewed.yaml"));

    let swapped = counting(666, &["count"]);
    world
        .approve(&sha256(&hello))
        .write("~/team/hello.wasm", &swapped);
    assert_has(
        &world.run(&["install", "hello"]).fails(6, &sha256(&hello)),
        &sha256(&swapped),
    );
    world.assert_nothing_installed();
    assert!(world.questions().is_empty());
}

#[test]
fn two_lists_that_disagree_about_a_version_are_an_error() {
    let (world, hello) = with_hello();
    let other = counting(2, &["count"]);
    world
        .write("other.wasm", &other)
        .run(&[
            "review",
            "add",
            "other.wasm",
            "--name",
            "hello",
            "--version",
            "1.0.0",
        ])
        .fails(6, "two different files");
    world.write(
        "~/.portcullis/reviewed.yaml",
        list(
            1,
            &[entry("hello", "1.0.0", "../proj/other.wasm", &other)],
            &[],
        ),
    );
    let error = world.run(&["install", "hello"]).fails(6, &sha256(&hello));
    [&sha256(&other), "list.yaml", "reviewed.yaml"]
        .iter()
        .for_each(|part| assert_has(&error, part));
    world.assert_nothing_installed();
}

#[test]
fn a_name_cannot_lead_out_of_the_store_and_an_entry_has_the_keys_of_its_kind() {
    let (world, hello) = with_hello();
    world
        .run(&["review", "add", "../team/hello.wasm", "--name", "../x"])
        .fails(2, "cannot name an extension");
    world.write(
        "~/team/list.yaml",
        list(1, &[entry("../x", "1.0.0", "hello.wasm", &hello)], &[]),
    );
    assert_has(
        &world
            .run(&["install", "x"])
            .fails(2, "cannot name an extension"),
        "list.yaml:3",
    );
    world.write(
        "~/team/list.yaml",
        list(
            1,
            &[entry("hello", "1.0.0", "hello.wasm", &hello).replace("component", "native")],
            &[],
        ),
    );
    world.run(&["install", "hello"]).fails(2, "native add-on");
    world.assert_nothing_installed();
    assert!(!world.exists("~/x") && !world.exists("~/.portcullis/x"));
}

#[test]
fn a_list_reads_the_same_however_it_was_saved_and_a_newer_format_is_refused() {
    let (world, _) = with_hello();
    let (text, expected) = (
        world.read("~/team/list.yaml"),
        world.run(&["inspect", "hello"]).ok(),
    );
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for saved in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(
            world
                .write("~/team/list.yaml", saved)
                .run(&["inspect", "hello"])
                .ok(),
            expected
        );
    }
    world
        .write("~/team/list.yaml", "version: 2\nshelves: []\n")
        .run(&["install", "hello"])
        .fails(2, "upgrade Portcullis");
}

#[test]
fn a_revocation_stops_a_running_server_and_outlasts_its_list() {
    let (world, hello) = with_hello();
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    let (clean, mut client) = (world.read("~/team/list.yaml"), Mcp::start(&world));
    let mut call = || client.call("hello_count", json!({}));
    assert_lacks(&call(), "Blocked");

    world
        .write("a", "a")
        .write("~/team/list.yaml", "version: 1\nrevoked: [{sha256: ");
    assert_has(&call(), "might revoke it");
    assert_eq!(world.run(&["call", "files_read", "path=a"]).ok(), "a");
    world.write("~/team/list.yaml", list(2, &[], &[&hello]));
    assert_has(&call(), "Leaks tokens");
    std::fs::remove_file(world.path("~/team/list.yaml")).unwrap();
    assert_has(&call(), "Leaks tokens");
    world
        .settings("{}")
        .run(&["call", "hello_count"])
        .blocked(4, "revoked");
    world.settings(TEAM).write("~/team/list.yaml", clean);
    assert_lacks(&call(), "Blocked");

    assert_has(
        &world.run(&["review", "revoke", &sha256(&hello)]).ok(),
        "stops hello",
    );
    assert_has(&call(), "revoked");
    std::fs::remove_file(world.state.join("reviewed.yaml")).unwrap();
    world
        .run(&["review", "add", guest("echo").to_str().unwrap()])
        .ok();
    assert_has(&call(), "revoked");
    world.run(&["verify"]).fails(4, "revoked");
    world.run(&["remove", "hello"]).ok();
    world.run(&["install", "hello"]).blocked(4, "revoked");
    world.assert_nothing_installed();
}

#[test]
fn a_revocation_beats_a_yes_that_comes_after_it() {
    let (world, hello) = with_hello();
    let mut terminal = Terminal::start(world.command(&["install", "hello"]));
    terminal.expect("[y/n]");
    world.run(&["review", "revoke", &sha256(&hello)]).ok();
    assert_has(&terminal.enter("y").exits(4), "revoked");
    world.assert_nothing_installed();
}

#[test]
fn no_tool_can_change_a_list_that_lies_in_the_project() {
    let (world, revoking) = (World::new(), list(1, &[], &[b"bad"]));
    world
        .write("team.yaml", &revoking)
        .settings("mode: full-control\nreviewed_lists: [{source: ~/proj/team.yaml}]");
    world
        .call(
            "files_overwrite",
            json!({"path": "team.yaml", "content": "version: 1"}),
        )
        .blocked(4, "a reviewed list");
    assert_eq!(
        world.run(&["call", "files_read", "path=team.yaml"]).ok(),
        revoking
    );
    assert_has(&world.run(&["permissions", "list"]).ok(), "team.yaml");
}

#[test]
fn verify_and_doctor_report_the_lists_that_would_stop_an_install() {
    let (world, hello) = with_hello();
    let doctor = |code, part| {
        let ran = world.run(&["doctor"]);
        assert_eq!(ran.code, Some(code), "{ran:#?}");
        assert_has(&ran.stdout, part);
    };
    let twins = [&hello[..], b"other"].map(|bytes| entry("hello", "1.4.0", "x.wasm", bytes));
    world.write("~/team/list.yaml", list(2, &twins, &[]));
    world
        .run(&["verify"])
        .fails(0, "warning: hello 1.4.0 would mean two different files");
    doctor(0, "two different files");

    std::fs::remove_file(world.path("~/team/list.yaml")).unwrap();
    world.run(&["verify"]).fails(0, "list.yaml does not exist");
    world
        .run(&["install", "git"])
        .fails(2, "might revoke or contradict");
    doctor(2, "list.yaml does not exist");

    world.settings("reviewed_lists: [{source: 'https://mock.test/list.yaml', key: nonsense}]");
    doctor(2, "not a minisign public key");
}

#[test]
fn a_file_takes_the_name_of_another_lists_entry_only_when_that_is_meant() {
    let world = World::new();
    world
        .write("git.wasm", counting(1, &["count"]))
        .run(&["review", "add", "git.wasm"])
        .fails(2, "would take the name git");
    assert!(!world.exists("~/.portcullis/reviewed.yaml"));
    let apart = world.run(&["review", "add", "git.wasm", "--name", "mine"]);
    assert_eq!(apart.stderr, "");
    assert_has(&apart.ok(), "mine@0.0.0");
    world
        .run(&["review", "add", "git.wasm", "--name", "git"])
        .fails(0, "take the highest version on any list");
}

#[test]
fn the_digits_that_list_shows_revoke_and_an_edit_undoes_it() {
    let (world, hello) = with_hello();
    let digest = sha256(&hello);
    world.approve(&digest).run(&["install", "hello"]).ok();
    for unclear in ["", &digest[..11], "000000000000"] {
        world
            .run(&["review", "revoke", unclear])
            .fails(2, "the first 12");
    }
    let said = world.run(&["review", "revoke", &digest[..12]]).ok();
    assert_has(&said, &digest);
    assert_has(&said, "reviewed.yaml");
    for command in [&["call", "hello_count"][..], &["verify"], &["doctor"]] {
        assert_eq!(world.run(command).code, Some(4), "{command:?}");
    }
    world.write("~/.portcullis/reviewed.yaml", list(2, &[], &[]));
    world.run(&["call", "hello_count"]).ok();
}
