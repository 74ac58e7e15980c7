//! Reviewing, asking, installing, updating and removing.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{
    Mcp, Terminal, World, assert_has, assert_lacks, counting, entry, guest, list, sha256,
};

/// A world whose team list has `hello` 1.0.0, which returns 1.
fn with_hello() -> (World, Vec<u8>) {
    let (world, hello) = (World::new(), counting(1, &["count"]));
    world.write("~/team/hello.wasm", &hello).write(
        "~/team/list.yaml",
        list(1, &[entry("hello", "1.0.0", "./hello.wasm", &hello)], &[]),
    );
    world.settings(TEAM);
    (world, hello)
}

const TEAM: &str = "reviewed_lists: [{source: ~/team/list.yaml}]\n";

fn count(world: &World) -> Value {
    serde_json::from_str::<Value>(&world.run(&["call", "hello_count"]).ok()).unwrap()["result"]
        .take()
}

/// Packs a component whose `tools` each have a risk, and puts it on the person's own list.
fn review_version(world: &World, major: u32, needs: &str, tools: &[(&str, &str)]) -> String {
    let tags: Vec<_> = tools
        .iter()
        .map(|(name, risk)| format!("{name}: {{risk: {risk}}}"))
        .collect();
    let functions: String = tools
        .iter()
        .map(|(name, _)| format!("export {name}: func() -> u32;"))
        .collect();
    world.write(
        "plugin.yaml",
        format!(
            "{{name: hello, version: {major}.0.0, needs: [{needs}], tools: {{{}}}}}",
            tags.join(", ")
        ),
    );
    world.write(
        "wit/world.wit",
        format!("package test:hello; world hello {{ {functions} }}"),
    );
    world.write(
        "raw.wasm",
        counting(
            major,
            &tools.iter().map(|(name, _)| *name).collect::<Vec<_>>(),
        ),
    );
    world
        .run(&["pack", "--wasm", "raw.wasm", "--out", "hello.wasm"])
        .ok();
    world.run(&["review", "add", "hello.wasm"]).ok();
    sha256(&std::fs::read(world.path("hello.wasm")).unwrap())
}

#[test]
fn a_script_reviews_approves_and_installs() {
    let world = World::new();
    let (file, digest) = (
        guest("probe"),
        sha256(&std::fs::read(guest("probe")).unwrap()),
    );
    let reviewed = world
        .run(&["review", "add", file.to_str().unwrap(), "--sha256", &digest])
        .ok();
    world
        .run(&["call", "probe_echo", "text=hi"])
        .fails(3, "no tool");
    let question = world
        .run(&["approvals", "approve", "--install", &digest])
        .ok();
    for part in [
        "Name: probe",
        "Version: 0.1.0",
        "probe.wasm",
        &digest,
        "reviewed.yaml",
        "start any program",
        "probe_run [execute]",
        "5 credits",
    ] {
        assert_has(&reviewed, part);
        assert_has(&question, part);
    }
    world.assert_nothing_installed();
    assert_has(
        &world.run(&["install", "probe"]).ok(),
        "Installed probe 0.1.0",
    );
    assert_eq!(world.run(&["call", "probe_echo", "text=hi"]).ok(), "hi");
    assert_has(&world.run(&["install", "probe"]).ok(), "already installed");
    assert_has(&world.run(&["list"]).ok(), &digest[..12]);
    assert_has(&world.run(&["inspect", "probe"]).ok(), &digest);
    assert_eq!(world.run(&["verify"]).ok(), "probe: ok\n");
    let audit: Vec<_> = world
        .audit()
        .into_iter()
        .filter(|record| record["tool"] == "install")
        .map(|record| json!([record["decision"], record["by"]]))
        .collect();
    assert_eq!(
        audit,
        [json!(["ask", "install"]), json!(["allow", "answer"])]
    );
}

#[test]
fn git_installs_from_the_shipped_list_and_built_in_names_are_taken() {
    let world = World::new();
    world.install_listed("git");
    assert_has(&world.run(&["tools"]).ok(), "git_status(");
    assert_has(&world.run(&["inspect", "git"]).ok(), "run git");
    assert_has(&world.run(&["install", "files"]).ok(), "already installed");
    world.run(&["remove", "files"]).fails(2, "built in");
    world
        .run(&[
            "review",
            "add",
            guest("echo").to_str().unwrap(),
            "--name",
            "files",
        ])
        .fails(2, "built in");
}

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
        3,
        "one for each of other, git and hello"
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
fn an_update_shows_what_changed_and_the_old_version_works_until_the_yes() {
    let world = World::new();
    let first = review_version(
        &world,
        1,
        "'fs(read:./**)'",
        &[("count", "read"), ("old", "read")],
    );
    world.approve(&first).run(&["install", "hello"]).ok();
    assert_has(&world.run(&["update"]).ok(), "anything newer");
    let second = review_version(&world, 2, "exec", &[("count", "execute"), ("new", "write")]);
    let asked = world
        .run(&["update"])
        .blocked(5, "Update hello from 1.0.0 to 2.0.0?");
    for change in [
        "+ need: start any program",
        "- need: read files in the project",
        "~ tool: hello_count [execute], was hello_count [read]",
        "+ tool: hello_new",
        "- tool: hello_old",
    ] {
        assert_has(&asked, change);
    }
    assert_eq!(count(&world), 1);
    world.approve(&second).run(&["update"]).ok();
    assert_eq!(count(&world), 2);

    // The first version's source now holds the second, so its bytes come from the store.
    world
        .run(&["install", "hello@1.0.0"])
        .blocked(5, "Replace hello 2.0.0 with 1.0.0?");
    world.approve(&first).run(&["install", "hello@1.0.0"]).ok();
    assert_eq!(count(&world), 1);
    world.run(&["remove", "hello"]).ok();
    world.assert_nothing_installed();
    world.run(&["remove", "hello"]).fails(3, "not installed");
}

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
fn a_project_pins_reviewed_entries_and_each_still_asks() {
    let (world, hello) = with_hello();
    world.run(&["install"]).fails(3, "lock.yaml");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello", "--project"])
        .ok();
    let lock = world.read(".portcullis/lock.yaml");
    assert_lacks(&lock, world.home.to_str().unwrap());
    world.run(&["remove", "hello"]).ok();

    world
        .write(
            ".portcullis/lock.yaml",
            lock.replace(&sha256(&hello), &"a".repeat(64)),
        )
        .run(&["install"])
        .fails(6, &sha256(&hello));
    world
        .write(
            ".portcullis/lock.yaml",
            format!("{lock}  source: https://example.com/x.wasm\n"),
        )
        .run(&["install"])
        .fails(6, "expected source");
    world
        .write(
            ".portcullis/lock.yaml",
            lock.replace("name: hello", "name: stranger"),
        )
        .run(&["install"])
        .fails(3, "no reviewed list");
    world
        .write(".portcullis/lock.yaml", &lock)
        .run(&["install"])
        .blocked(5, "Install hello");
    world.assert_nothing_installed();
    world.approve(&sha256(&hello)).run(&["install"]).ok();
    assert_eq!(count(&world), 1);
}

#[test]
fn a_clone_cannot_vouch_for_code_or_aim_its_lock_file_elsewhere() {
    let (world, hello) = with_hello();
    world
        .settings("{}")
        .write(".portcullis/settings.yaml", TEAM)
        .run(&["install", "hello"])
        .fails(3, "no reviewed list");
    world
        .settings(TEAM)
        .write("~/private", "SECRET")
        .link(".portcullis/lock.yaml", world.path("~/private"));
    assert_lacks(&world.run(&["install"]).fails(2, "is a link"), "SECRET");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello", "--project"])
        .fails(2, "is a link");
    assert_eq!(world.read("~/private"), "SECRET");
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
fn a_file_swapped_in_the_store_never_runs_and_an_install_mends_it() {
    let (world, hello) = (World::cold("proj"), counting(1, &["count"]));
    world
        .write("hello.wasm", &hello)
        .install_file(&world.path("hello.wasm"), "hello");
    let (mut client, swapped) = (Mcp::start(&world), counting(2, &["count"]));
    // In one step, or the server could see the file while it is empty.
    let stored = world.state.join("store").join(sha256(&hello));
    portcullis::admin::replace_file(&stored, &swapped).unwrap();
    assert_has(
        &world
            .run(&["call", "hello_count"])
            .fails(6, &sha256(&hello)),
        &sha256(&swapped),
    );
    world.run(&["verify"]).fails(6, &sha256(&swapped));
    // The server has the tool listed already, and finds out when it compiles.
    std::fs::remove_dir_all(world.state.join("compiled")).unwrap();
    assert_has(&client.call("hello_count", json!({})), &sha256(&swapped));
    world.run(&["install", "hello"]).blocked(5, "Install hello");
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    assert_eq!(count(&world), 1);
}

#[test]
fn records_open_without_their_caches_and_a_damaged_one_spoils_no_other() {
    let (world, hello) = with_hello();
    world.write(&format!("~/.portcullis/store/{}", sha256(&hello)), &hello);
    let record = json!({"version": "1.0.0", "kind": "component", "sha256": sha256(&hello), "source": "x", "list": "y", "installed": "2027-01-02T00:00:00Z"});
    world.write(
        "~/.portcullis/installed.json",
        json!({"version": 1, "extensions": {"hello": record, "torn": {"sha256": 7}}}).to_string(),
    );
    assert_eq!(count(&world), 1);
    world.write(
        &format!("~/.portcullis/store/{}.1.json", sha256(&hello)),
        "{\"another\": \"shape\"}",
    );
    assert_eq!(count(&world), 1);
    world
        .run(&["call", "torn_tool"])
        .fails(1, "the record of torn");
    world.run(&["remove", "torn"]).ok();
    assert_eq!(count(&world), 1);
    world
        .write("~/.portcullis/installed.json", r#"{"version": 2}"#)
        .run(&["list"])
        .fails(2, "upgrade Portcullis");
}

/// Two megabytes in a custom section, so that storing it takes a while.
fn padded(number: u32) -> Vec<u8> {
    [
        counting(number, &["count"]),
        vec![0, 0x80, 0x80, 0x80, 0x01],
        vec![0; 1 << 21],
    ]
    .concat()
}

#[test]
fn a_killed_install_leaves_the_old_version_or_the_new() {
    let world = World::cold("proj");
    world
        .write("hello.wasm", padded(0))
        .install_file(&world.path("hello.wasm"), "hello");
    let stored = || {
        std::fs::read_dir(world.state.join("store"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .collect::<Vec<_>>()
    };
    let mut working = json!(0);
    for number in 1..=8 {
        world
            .write("hello.wasm", padded(number))
            .run(&["review", "add", "hello.wasm", "--name", "hello"])
            .ok();
        let before = stored();
        let mut update = world
            .approve(&sha256(&padded(number)))
            .command(&["update"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // Each is killed a little later after it first touches the store.
        while stored() == before && update.try_wait().unwrap().is_none() {}
        std::thread::sleep(std::time::Duration::from_millis(
            u64::from(number - 1).pow(2),
        ));
        update.kill().and_then(|()| update.wait()).unwrap();
        let now = count(&world);
        assert!(now == working || now == number, "{now}");
        working = now;
        world.run(&["verify"]).ok();
    }
    world.run(&["remove", "hello"]).ok();
    world.assert_nothing_installed();
}

#[test]
fn a_write_that_fails_part_way_leaves_the_old_version_and_no_debris() {
    let (world, hello) = with_hello();
    world
        .approve(&sha256(&hello))
        .run(&["install", "hello"])
        .ok();
    world
        .write("big.wasm", padded(2))
        .run(&["review", "add", "big.wasm", "--name", "hello"])
        .ok();
    world.approve(&sha256(&padded(2)));
    let mut limited = std::process::Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 1024; exec \"$0\" update",
        &crate::support::program(),
    ]);
    crate::support::Ran::from(
        limited
            .current_dir(&world.project)
            .env_clear()
            .env("HOME", &world.home)
            .output()
            .unwrap(),
    )
    .fails(1, "cannot write");
    assert_eq!(count(&world), 1);
    assert!(
        std::fs::read_dir(world.state.join("store"))
            .unwrap()
            .all(|file| file
                .unwrap()
                .file_name()
                .to_string_lossy()
                .starts_with(&sha256(&hello)))
    );
}

#[test]
fn parallel_installs_all_land() {
    let world = World::cold("proj");
    let names: Vec<_> = (0..8).map(|number| format!("p{number}")).collect();
    let all = |arguments: &(dyn Fn(u32, &str) -> Vec<String> + Sync)| {
        std::thread::scope(|scope| {
            for (number, name) in (0..).zip(&names) {
                let world = &world;
                scope.spawn(move || {
                    world
                        .run(
                            &arguments(number, name)
                                .iter()
                                .map(String::as_str)
                                .collect::<Vec<_>>(),
                        )
                        .ok()
                });
            }
        });
    };
    for number in 0..8 {
        world.write(&format!("p{number}.wasm"), counting(number, &["count"]));
    }
    all(&|_, name| vec!["review".into(), "add".into(), format!("{name}.wasm")]);
    all(&|number, _| {
        vec![
            "approvals".into(),
            "approve".into(),
            "--install".into(),
            sha256(&counting(number, &["count"])),
        ]
    });
    all(&|_, name| vec!["install".into(), name.into()]);
    assert_eq!(world.run(&["verify"]).ok().matches(": ok").count(), 8);
    assert_has(&world.run(&["call", "p7_count"]).ok(), "7");
}

#[test]
fn a_later_extension_of_the_same_name_does_not_get_a_removed_ones_state() {
    let world = World::cold("proj");
    world
        .install("probe")
        .run(&["call", "probe_state_set", "key=k", "value=SECRET"])
        .ok();
    assert_has(
        &world.run(&["call", "probe_state_get", "key=k"]).ok(),
        "SECRET",
    );
    world.run(&["remove", "probe"]).ok();
    assert_lacks(
        &world
            .install("probe")
            .run(&["call", "probe_state_get", "key=k"])
            .ok(),
        "SECRET",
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
