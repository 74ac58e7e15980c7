//! Settings on disk: broken ones, edited ones, and a project's own.

use serde_json::json;

use crate::support::{Mcp, World, assert_has, assert_lacks};

fn decision(world: &World, action: &str) -> String {
    let explained: serde_json::Value = serde_json::from_str(
        &world
            .run(&["permissions", "explain", "files", action, "--json"])
            .ok(),
    )
    .unwrap();
    format!("{} by {}", explained["decision"], explained["by"]).replace('"', "")
}

#[test]
fn a_mistake_is_named_with_its_line_and_nothing_runs() {
    let mistakes = [
        ("rules:\n  deney: [fs]\n", "settings.yaml:2", "`deny`"),
        (
            "rules:\n  deny:\n    - exce(git)\n",
            "settings.yaml:3",
            "`exec`",
        ),
        (
            "rules:\n  deny: [fs]\n  deny: []\n",
            "settings.yaml:3",
            "deny",
        ),
        ("rules:\n  deny: ['fs(./a']\n", "settings.yaml:2", "fs(./a"),
        (
            "rules:\n  deny: [files_delte]\n",
            "settings.yaml:2",
            "files_delete",
        ),
    ];
    for (yaml, place, help) in mistakes {
        let world = World::new();
        world.settings(yaml);
        assert_has(
            &world
                .call("files_create", json!({"path": "a", "content": "x"}))
                .fails(2, place),
            help,
        );
        world.run(&["serve"]).fails(2, place);
        assert!(!world.exists("a"));
    }
}

#[test]
fn a_misspelt_extension_is_flagged() {
    let world = World::new();
    world.settings("extensions: {flies: {rules: {allow: [fs]}}}");
    assert_has(&world.run(&["serve"]).stderr, "flies");
    assert_has(&world.run(&["permissions", "list"]).ok(), "`files`");
    assert_eq!(decision(&world, "fs(read:~/a)"), "ask by mode");
}

#[test]
fn a_running_host_follows_edits_and_stays_closed_through_a_bad_save() {
    let world = World::new();
    world.write("a", "SECRET");
    let mut client = Mcp::start(&world);
    let mut read = || client.call("files_read", json!({"path": "a"}));
    assert_eq!(read(), "SECRET");
    world.run(&["permissions", "deny", "fs(./a)"]).ok();
    assert_has(&read(), "Blocked:");
    for broken in ["rules:\n  deny: [\n", ""] {
        world.settings(broken);
        let refusal = read();
        assert_has(&refusal, "settings.yaml:");
        assert_lacks(&refusal, "SECRET");
    }
    for _ in 0..20 {
        world.settings("rules: {deny: ['fs(./b)']}");
        assert_eq!(read(), "SECRET");
        world.settings("rules: {deny: ['fs(./a)']}");
        assert_has(&read(), "Blocked:");
    }
}

#[test]
fn a_command_changes_only_its_own_bytes() {
    let before = "# mine\nmode:   safe-edit   # keep\n\nrules:\n    deny:\n        -   fs(./a)   # why\n# the end\n";
    for (bom, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let world = World::new();
        let before = format!("{bom}{}", before.replace('\n', line_end));
        world.settings(&before);
        world.run(&["permissions", "deny", "fs(./b)"]).ok();
        assert_eq!(
            [
                decision(&world, "fs(read:./a)"),
                decision(&world, "fs(read:./b)")
            ],
            ["deny by rule"; 2]
        );
        let after = world.read("~/.portcullis/settings.yaml");
        assert_eq!(
            after
                .split_inclusive('\n')
                .filter(|line| !line.contains("./b"))
                .collect::<String>(),
            before
        );
        world.run(&["permissions", "revoke", "fs(./b)"]).ok();
        world.run(&["mode", "full-control"]).ok();
        assert_eq!(
            world.read("~/.portcullis/settings.yaml"),
            before.replace("safe-edit", "full-control")
        );
    }
}

#[test]
fn a_rule_that_would_break_the_settings_is_not_written() {
    let world = World::new();
    world
        .run(&["permissions", "deny", "files_delte"])
        .fails(2, "files_delete");
    world
        .run(&["permissions", "ask", "env(HOME)"])
        .fails(2, "env");
    world
        .run(&["permissions", "allow", "fs(./a"])
        .fails(2, "fs(./a");
    world
        .run(&["permissions", "revoke", "fs(./a)"])
        .fails(3, "fs(./a)");
    assert!(!world.exists("~/.portcullis/settings.yaml"));
}

#[test]
fn a_project_tightens_at_once_and_loosens_only_with_trust() {
    let world = World::new();
    let overlay = "rules: {allow: ['fs(delete:./tmp/**)'], deny: ['fs(./b)']}\n";
    world
        .write(".portcullis/settings.yaml", overlay)
        .write("tmp/a", "a");
    assert_eq!(decision(&world, "fs(read:./b)"), "deny by rule");
    world
        .call("files_delete", json!({"path": "tmp/a"}))
        .blocked(5, "portcullis trust");
    world
        .run(&["permissions", "deny", "fs(./c)", "--project"])
        .ok();
    assert_eq!(decision(&world, "fs(delete:./tmp/a)"), "ask by mode");

    assert_has(&world.run(&["trust"]).ok(), "fs(delete:./tmp/**)");
    world
        .run(&["permissions", "deny", "fs(./d)", "--project"])
        .ok();
    assert_eq!(decision(&world, "fs(delete:./tmp/a)"), "allow by rule");
    world.write(".portcullis/settings.yaml", overlay);
    assert_eq!(decision(&world, "fs(delete:./tmp/a)"), "ask by mode");
}

#[test]
fn a_project_file_that_we_create_is_trusted() {
    let world = World::new();
    world
        .run(&["permissions", "allow", "fs(delete:./a)", "--project"])
        .ok();
    assert_eq!(decision(&world, "fs(delete:./a)"), "allow by rule");
}

#[test]
fn a_cloned_link_is_not_read_as_settings() {
    let world = World::new();
    world
        .write("~/.ssh/id", "SECRET")
        .write(".portcullis/keep", "")
        .link(".portcullis/settings.yaml", "../../.ssh/id");
    assert_lacks(&world.run(&["tools"]).fails(2, "is a link"), "SECRET");
}

#[test]
fn parallel_edits_through_a_link_lose_nothing() {
    let world = World::new();
    world
        .write("~/dotfiles/p.yaml", "# mine\n")
        .link("~/.portcullis/settings.yaml", "../dotfiles/p.yaml");
    let start = |number| {
        world
            .command(&["permissions", "deny", &format!("fs(./{number}.txt)")])
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };
    let editors: Vec<_> = (0..32).map(start).collect();
    assert!(
        editors
            .into_iter()
            .all(|mut editor| editor.wait().unwrap().success())
    );
    let settings = world.read("~/dotfiles/p.yaml");
    assert!(
        (0..32).all(|number| settings.contains(&format!("./{number}.txt")))
            && settings.starts_with("# mine")
    );
    assert!(world.path("~/.portcullis/settings.yaml").is_symlink());
}

#[test]
fn a_projects_own_name_is_never_a_pattern() {
    let world = World::with_project("my [old] pr*j é {a,b}");
    world
        .settings("rules: {deny: ['fs(./key)']}")
        .write("key", "SECRET")
        .write("a", "a")
        .write("~/my [old] proj é {a,b}/a", "SECRET");
    assert_eq!(world.call("files_read", json!({"path": "a"})).ok(), "a");
    world
        .call("files_read", json!({"path": "key"}))
        .blocked(4, "fs(./key)");
    world
        .call("files_read", json!({"path": "../my [old] proj é {a,b}/a"}))
        .blocked(5, "approval");
}
