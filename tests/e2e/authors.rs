//! `new`, `pack` and `dev`, the tutorial, and the help that the program gives.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Ran, Terminal, World, assert_has, assert_lacks, guest, is_at_hand};

const TUTORIAL: &str = include_str!("../../docs/plugins.md");

/// Packs with the real toolchains, which live in the real home.
fn pack(world: &World) -> Ran {
    let mut pack = Command::new(crate::support::program());
    let builds = Path::new(env!("CARGO_TARGET_TMPDIR")).join("plugins");
    pack.current_dir(&world.project)
        .args(["-C", "greeter", "pack"])
        .env("PORTCULLIS_HOME", &world.state)
        .env("CARGO_TARGET_DIR", builds);
    pack.output().unwrap().into()
}

/// Runs `dev` once so that it asks, and says yes.
fn admit(world: &World, file: &str, tool: &str) -> String {
    let asked = world
        .run(&["dev", file, tool])
        .blocked(5, "approvals approve");
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    asked
}

/// Makes the tutorial's edits. `insert` is given the source and the tutorial's code.
fn add_the_second_tool(
    world: &World,
    language: &str,
    source: &str,
    insert: fn(&str, &str) -> String,
) {
    let block = |language: &str| {
        let rest = TUTORIAL.split_once(&format!("```{language}\n")).unwrap().1;
        rest.split_once("```").unwrap().0
    };
    let (wit, source) = ("greeter/wit/world.wit", &format!("greeter/{source}"));
    world
        .write(wit, before_a_closing_brace(&world.read(wit), block("wit")))
        .write(source, insert(&world.read(source), block(language)))
        .write("greeter/plugin.yaml", block("yaml"))
        .write("guests.txt", "Ada\nGrace\n");
}

fn before_a_closing_brace(source: &str, code: &str) -> String {
    source.replacen("\n}\n", &format!("\n{code}}}\n"), 1)
}

fn dev_greeter(world: &World, tool: &str, argument: &str) -> Ran {
    world.run(&["dev", "greeter/greeter.wasm", tool, argument])
}

fn greets_as_the_tutorial_shows(world: &World) {
    admit(world, "greeter/greeter.wasm", "greet");
    let ran = dev_greeter(world, "greet", "name=Ada");
    assert_has(
        TUTORIAL,
        &format!("```text\n{}{}\n```", ran.stderr, ran.stdout),
    );
}

fn reads_only_the_project(world: &World) {
    let all = dev_greeter(world, "greet-all", "path=guests.txt");
    assert_has(&all.stderr, "[allow] fs(read:./guests.txt)  by mode");
    assert_eq!(all.ok(), "Hello, Ada!\nHello, Grace!\n");
    world.write("~/other.txt", "SECRET");
    let refused = dev_greeter(world, "greet-all", "path=../other.txt");
    assert_lacks(&refused.stdout, "SECRET");
    assert_has(
        &refused.fails(4, "Blocked:"),
        "[deny] fs(read:~/other.txt)  by reach",
    );
    world.write("etc/passwd", "Not what was meant");
    dev_greeter(world, "greet-all", "path=/etc/passwd").fails(4, "fs(read:/etc/passwd)");
    dev_greeter(world, "greet-all", "path=nobody.txt").fails(1, "No such file");
}

#[test]
fn the_tutorial_works_in_rust() {
    let library = Command::new("rustc")
        .args(["--print", "target-libdir", "--target", "wasm32-wasip2"])
        .output();
    let found = library.is_ok_and(|ran| Path::new(Ran::from(ran).stdout.trim()).exists());
    if !is_at_hand("`rustup target add wasm32-wasip2`", found) {
        return;
    }
    let world = World::cold("empty");
    world.run(&["new", "greeter"]).ok();
    let packed = pack(&world);
    assert_lacks(&packed.stderr, "warning");
    assert_has(&packed.ok(), "greeter.wasm");
    greets_as_the_tutorial_shows(&world);

    add_the_second_tool(&world, "rust", "src/lib.rs", before_a_closing_brace);
    pack(&world).ok();
    assert_has(
        &admit(&world, "greeter/greeter.wasm", "greet"),
        "fs(read:./**)",
    );
    reads_only_the_project(&world);

    installs_and_greets(&world);
}

fn installs_and_greets(world: &World) {
    world.run(&["review", "add", "greeter/greeter.wasm"]).ok();
    let mut install = Terminal::start(world.command(&["install", "greeter"]));
    install.expect("[y/n]").enter("y").exits(0);
    let called = world.run(&["call", "greeter_greet_all", "path=guests.txt"]);
    assert_eq!(called.ok(), "Hello, Ada!\nHello, Grace!\n");
}

/// One build serves both halves of the tutorial, because compiling Python takes long.
#[test]
fn the_tutorial_works_in_python() {
    let version = Command::new("componentize-py").arg("--version").output();
    if !is_at_hand(
        "`pip install componentize-py`",
        version.is_ok_and(|ran| ran.status.success()),
    ) {
        return;
    }
    let world = World::cold("empty");
    world.run(&["new", "greeter", "--lang", "python"]).ok();
    add_the_second_tool(&world, "python", "app.py", |source, code| {
        let late = "        if path == 'late':\n            import csv\n        with open";
        format!("{source}\n{}", code.replace("        with open", late))
    });
    pack(&world).ok();
    greets_as_the_tutorial_shows(&world);
    reads_only_the_project(&world);
    let late = dev_greeter(&world, "greet-all", "path=late");
    assert_lacks(&late.fails(1, "ModuleNotFoundError"), "fs(read:");
    installs_and_greets(&world);
}

#[test]
fn pack_refuses_a_version_that_no_list_could_hold() {
    let world = World::new();
    world.write("plugin.yaml", "{name: a, version: '0.2'}");
    world.run(&["pack"]).fails(2, "not a semantic version");
}

#[test]
fn new_writes_real_copies_and_overwrites_nothing() {
    let world = World::new();
    world.run(&["new", "greeter"]).ok();
    for copy in ["greeter/wit/deps/host/host.wit", "greeter/sdk/wit/host.wit"] {
        assert!(!world.path(copy).is_symlink());
        assert_eq!(world.read(copy), include_str!("../../wit/host.wit"));
    }
    assert_has(&world.read("greeter/.cargo/config.toml"), "stack-size");

    world.write("greeter/src/lib.rs", "mine");
    world.run(&["new", "greeter"]).fails(2, "already exists");
    assert_eq!(world.read("greeter/src/lib.rs"), "mine");
    world
        .run(&["new", "../up"])
        .fails(2, "cannot name an extension");
    assert!(!world.exists("~/up"));
}

#[test]
fn pack_names_the_command_that_installs_a_missing_tool() {
    let world = World::new();
    world.run(&["pack"]).fails(2, "portcullis new NAME");
    world.run(&["new", "in-rust"]).ok();
    world.run(&["new", "in-python", "--lang", "python"]).ok();
    let pack_in = |folder| {
        let mut pack = world.command(&["-C", folder, "pack"]);
        Ran::from(pack.env("PATH", world.path("bin")).output().unwrap())
    };
    pack_in("in-python").fails(2, "pip install componentize-py");
    pack_in("in-rust").fails(2, "https://rustup.rs");
    world.link("bin", world.path("~/bin"));
    world.write("~/bin/rustc", "#!/bin/sh\necho /no/such/target/lib\n");
    fs::set_permissions(world.path("bin/rustc"), PermissionsExt::from_mode(0o755)).unwrap();
    pack_in("in-rust").fails(2, "rustup target add wasm32-wasip2");
}

#[test]
fn pack_keeps_the_last_good_file_when_the_manifest_disagrees() {
    let world = World::new();
    let manifest = "name: mine\nversion: 1.0.0\ntools: {missing: {risk: read}}\n";
    world
        .write("plugin.yaml", manifest)
        .write("mine.wasm", "last");
    let packed = world.run(&["pack", "--wasm", guest("echo").to_str().unwrap()]);
    packed.fails(2, "disagrees");
    assert_eq!(world.read("mine.wasm"), "last");
}

fn with_probe() -> World {
    let world = World::new();
    world.write("p.wasm", fs::read(guest("probe")).unwrap());
    world
}

/// Packs the probe again, with one change to its manifest.
fn repack(world: &World, out: &str, from: &str, to: &str) {
    let manifest = include_str!("../guests/probe/plugin.yaml");
    assert_has(manifest, from);
    world.write("plugin.yaml", manifest.replacen(from, to, 1));
    let probe = guest("probe");
    world
        .run(&["pack", "--wasm", probe.to_str().unwrap(), "--out", out])
        .ok();
}

#[test]
fn dev_asks_in_every_mode_and_no_option_answers() {
    let world = with_probe();
    world.settings("mode: full-control");
    let args = [
        "--auto-approve",
        "dev",
        "p.wasm",
        "fs-write",
        r#"ops=["mkdir made"]"#,
    ];
    world.run(&args).blocked(5, "portcullis approvals approve");
    world.settings("{}");
    let window = "approvals auto start --for 1h --kinds delete,exec,net --count 9";
    world.run(&window.split(' ').collect::<Vec<_>>()).ok();
    world.run(&args).blocked(5, "start any program");
    let mut terminal = Terminal::start(world.command(&args));
    terminal.expect("Allow? [y/n]").enter("n").exits(4);
    assert!(!world.exists("made"));

    let mut terminal = Terminal::start(world.command(&args));
    terminal.expect("Allow? [y/n]").enter("y").exits(0);
    assert!(world.exists("made"));
    world
        .run(&["call", "dev_probe_echo", "text=a"])
        .fails(3, "no tool");
}

#[test]
fn dev_remembers_by_path_and_needs_and_not_by_digest() {
    let world = with_probe();
    world.write("~/notes/a.txt", "noted");
    repack(&world, "p.wasm", "0.1.0", "0.0.9");
    admit(&world, "p.wasm", "echo");
    let read = || {
        world.run(&[
            "dev",
            "p.wasm",
            "hold-open",
            "path=../notes/a.txt",
            "count=1",
        ])
    };
    read().fails(5, "[ask] fs(read:~/notes/a.txt)");
    world
        .run(&["approvals", "approve", &world.question_id(), "--remember"])
        .ok();

    fs::copy(guest("probe"), world.path("p.wasm")).unwrap();
    assert_has(&read().fails(0, "by remembered"), "[allow]");

    fs::copy(guest("probe"), world.path("elsewhere.wasm")).unwrap();
    admit(&world, "elsewhere.wasm", "echo");
    let elsewhere = [
        "dev",
        "elsewhere.wasm",
        "hold-open",
        "path=../notes/a.txt",
        "count=1",
    ];
    world.run(&elsewhere).fails(5, "wants to read");
    repack(&world, "p.wasm", "[fs, exec, net, env]", "[fs]");
    read().blocked(5, "Run the unreviewed");
}

#[test]
fn a_yes_to_dev_can_be_given_with_remember_and_taken_back() {
    let world = with_probe();
    let echo = || world.run(&["dev", "p.wasm", "probe_echo", "text=hi"]);
    echo().blocked(5, "p.wasm");
    world
        .run(&["approvals", "approve", &world.question_id(), "--remember"])
        .ok();
    assert_eq!(echo().ok(), "hi");
    let answer = format!("dev-probe may run from {}", world.path("p.wasm").display());
    assert_has(&world.run(&["permissions", "list"]).ok(), &answer);
    world.run(&["permissions", "revoke", &answer]).ok();
    echo().blocked(5, "p.wasm");
}

#[test]
fn dev_shows_a_guests_text_escaped_and_still_writes_the_audit() {
    let world = with_probe();
    admit(&world, "p.wasm", "print");
    let ran = world.run(&[
        "dev",
        "p.wasm",
        "print",
        "text=\x1b[2J\rone\n[allow] forged",
    ]);
    assert_eq!(ran.stdout, "printed");
    assert_lacks(&ran.stderr, "\x1b");
    assert_lacks(&ran.stderr, "\r");
    assert_lacks(&ran.stderr, "\n[allow] forged");
    for label in ["stdout", "stderr", "info", "progress"] {
        assert_has(&ran.stderr, &format!("\n[{label}] [allow] forged"));
    }
    let summary =
        |record: &Value| format!("{} {} {}", record["tool"], record["decision"], record["by"]);
    let audit: Vec<_> = world.audit().iter().map(summary).collect();
    let last = [
        r#""dev" "allow" "answer""#,
        r#""dev_probe_print" "allow" "mode""#,
    ];
    assert_eq!(audit[audit.len() - 2..], last);
}

#[tokio::test]
async fn dev_borrows_nothing_with_a_name() {
    let world = with_probe();
    let stored = serde_json::json!({"key": "token", "value": "SECRET"});
    world.host().call("probe_state_set", stored).await.unwrap();
    world.write("~/notes/a.txt", "SECRET").settings(
        "rules: {allow: ['probe_*']}
extensions:
  probe:
    rules: {allow: ['fs(~/notes/**)']}
    secrets: [{host: example.test, header: Authorization, from_env: TOKEN}]
  dev-probe:
    secrets: [{host: sandbox.test, header: Authorization, from_env: TEST_TOKEN}]",
    );
    let asked = admit(&world, "p.wasm", "echo");
    assert_lacks(&asked, "example.test");
    assert_has(&asked, "secret: the Authorization header for sandbox.test");
    let dev = |file, args: &[&str]| world.run(&[&["dev", file], args].concat());
    assert_lacks(&dev("p.wasm", &["state-get", "key=token"]).ok(), "SECRET");
    dev("p.wasm", &["files_read", "path=a"]).fails(3, "no tool");

    dev("p.wasm", &["state-set", "key=own", "value=kept"]).ok();
    assert_has(&dev("p.wasm", &["state-get", "key=own"]).ok(), "kept");
    fs::copy(guest("probe"), world.path("twin.wasm")).unwrap();
    admit(&world, "twin.wasm", "echo");
    assert_lacks(&dev("twin.wasm", &["state-get", "key=own"]).ok(), "kept");
    dev("p.wasm", &["hold-open", "path=../notes/a.txt", "count=1"]).fails(5, "wants to read");
}

#[test]
fn dev_refuses_an_installed_extensions_name_and_revoked_bytes() {
    let world = World::new();
    world.write("echo.wasm", fs::read(guest("echo")).unwrap());
    world
        .run(&["review", "add", "echo.wasm", "--name", "dev-echo"])
        .ok();
    let mut install = Terminal::start(world.command(&["install", "dev-echo"]));
    install.expect("[y/n]").enter("y").exits(0);
    let dev = || world.run(&["dev", "echo.wasm", "echo"]);
    dev().fails(2, "the installed dev-echo");
    world.run(&["remove", "dev-echo"]).ok();
    let digest = portcullis::policy::Digest::of(&fs::read(guest("echo")).unwrap());
    world.run(&["review", "revoke", &digest.to_string()]).ok();
    dev().fails(4, "revoked");
    assert!(world.questions().is_empty());
}

#[test]
fn dev_names_what_is_wrong_before_it_asks() {
    let world = with_probe();
    world.write("text.wasm", "not wasm");
    world
        .run(&["dev", "none.wasm", "echo"])
        .fails(3, "portcullis pack");
    world
        .run(&["dev", "text.wasm", "echo"])
        .fails(2, "not a WebAssembly file");
    world
        .run(&["dev", "p.wasm", "ecko"])
        .fails(3, "Did you mean `echo`");
    assert!(world.questions().is_empty());
}

#[test]
fn dev_keeps_only_the_last_builds_machine_code() {
    let world = World::cold("proj");
    for version in ["1.0.0", "2.0.0"] {
        let manifest = format!("name: e\nversion: {version}\ntools: {{echo: {{}}, read: {{}}}}\n");
        world.write("plugin.yaml", manifest);
        world
            .run(&["pack", "--wasm", guest("echo").to_str().unwrap()])
            .ok();
        if version == "1.0.0" {
            admit(&world, "e.wasm", "echo");
        }
        assert_eq!(world.run(&["dev", "e.wasm", "echo", "text=hi"]).ok(), "hi");
    }
    let files = fs::read_dir(world.state.join("compiled"))
        .unwrap()
        .flatten();
    let compiled = files.filter(|file| file.path().extension().is_some_and(|kind| kind == "cwasm"));
    assert_eq!(compiled.count(), 1);
}

#[test]
fn every_command_has_examples_in_its_help() {
    let world = World::new();
    let mut commands = vec![Vec::<String>::new()];
    let mut lacking = Vec::new();
    while let Some(command) = commands.pop() {
        let words: Vec<_> = command
            .iter()
            .map(String::as_str)
            .chain(["--help"])
            .collect();
        let help = world.run(&words).ok();
        let examples = help.split_once("Examples:").map(|(_, examples)| examples);
        if !examples.is_some_and(|examples| examples.contains(&command.join(" "))) {
            lacking.push(command.join(" "));
        }
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        for name in names.filter(|name| *name != "help") {
            commands.push([&command[..], &[name.to_owned()]].concat());
        }
    }
    assert!(lacking.is_empty(), "no examples for {lacking:?}");
}

#[test]
fn no_color_turns_colour_off_on_a_terminal() {
    let world = World::new();
    let shown = |no_color| {
        let mut help = world.command(&["--help"]);
        help.env("TERM", "xterm-256color").env("NO_COLOR", no_color);
        Terminal::start(help).exits(0)
    };
    assert_has(&shown(""), "\x1b[");
    assert_lacks(&shown("1"), "\x1b");
}

#[test]
fn bash_completes_nested_commands_and_their_options() {
    let world = World::new();
    world.write("completions", world.run(&["completions", "bash"]).ok());
    let script = r#"source ./completions
        COMP_WORDS=(portcullis permissions audit --fo) COMP_CWORD=3
        _portcullis portcullis --fo audit; echo "${COMPREPLY[@]}""#;
    let mut bash = Command::new("bash");
    let ran = bash
        .args(["-c", script])
        .current_dir(&world.project)
        .output();
    assert_eq!(Ran::from(ran.unwrap()).ok(), "--follow\n");
}

#[test]
fn each_schema_has_its_files_keys_and_no_others() {
    let world = World::new();
    for (file, key) in [
        ("settings", "rules"),
        ("manifest", "needs"),
        ("list", "revoked"),
    ] {
        let schema: Value = serde_json::from_str(&world.run(&["schema", file]).ok()).unwrap();
        assert!(schema["properties"][key].is_object(), "{schema:#}");
        assert_eq!(schema["additionalProperties"], false);
    }
}
