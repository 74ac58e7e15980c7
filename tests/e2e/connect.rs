//! `portcullis connect`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Mcp, Ran, World, assert_has, assert_lacks};

const CLIENTS: [(&str, &str); 4] = [
    ("claude-code", ".mcp.json"),
    ("cursor", ".cursor/mcp.json"),
    ("vscode", ".vscode/mcp.json"),
    ("codex", ".codex/config.toml"),
];

fn json_in(world: &World, file: &str) -> Value {
    serde_json::from_str(&world.read(file)).unwrap()
}

#[test]
fn each_client_gets_its_own_format_once_in_a_protected_file() {
    let world = World::with_project("my \"proj\" é");
    world.write("src/a", "");
    for (client, file) in CLIENTS {
        world.run(&["-C", "src", "connect", client]).ok();
        let first = world.read(file);
        assert_has(&world.run(&["connect", client]).ok(), "already has");
        assert_eq!(world.read(file), first);
        let explained = world
            .run(&[
                "permissions",
                "explain",
                "files",
                &format!("fs(write:./{file})"),
                "--json",
            ])
            .ok();
        assert_eq!(
            serde_json::from_str::<Value>(&explained).unwrap()["by"],
            "protected",
            "{file}"
        );
    }
    let (program, project) = (
        json!(std::fs::canonicalize(crate::support::program()).unwrap()),
        json!(world.project),
    );
    let entry = json!({"portcullis": {"type": "stdio", "command": program, "args": ["-C", project, "serve"]}});
    assert_eq!(json_in(&world, ".mcp.json"), json!({"mcpServers": entry}));
    assert_eq!(
        json_in(&world, ".cursor/mcp.json"),
        json!({"mcpServers": entry})
    );
    assert_eq!(
        json_in(&world, ".vscode/mcp.json"),
        json!({"servers": entry})
    );
    let table = format!(
        "[mcp_servers.portcullis]\ntool_timeout_sec = 720\ncommand = {program}\nargs = [\"-C\", {project}, \"serve\"]\n"
    );
    assert_eq!(world.read(".codex/config.toml"), table);
}

#[test]
fn the_entry_serves_this_project_under_this_home_and_profile_from_anywhere() {
    let world = World::new();
    world
        .write("a", "here")
        .write("b", "SECRET")
        .write("~/other-home/settings.yaml", "rules: {deny: ['fs(./b)']}");
    let mut connect = world.command(&["--profile", "review", "connect", "cursor"]);
    Ran::from(
        connect
            .env("PORTCULLIS_HOME", world.path("~/other-home"))
            .output()
            .unwrap(),
    )
    .ok();
    assert_has(&world.run(&["connect", "cursor"]).ok(), "already has");

    let entry = &json_in(&world, ".cursor/mcp.json")["mcpServers"]["portcullis"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = Command::new(text(&entry["command"]));
    command
        .args(entry["args"].as_array().unwrap().iter().map(text))
        .current_dir(&world.home)
        .env_clear()
        .env("HOME", &world.home);
    command.env("PORTCULLIS_HOME", text(&entry["env"]["PORTCULLIS_HOME"]));
    command.stderr(std::process::Stdio::null());
    let mut server = Mcp::with(command, json!({}));
    assert_has(&server.call("files_read", json!({"path": "a"})), "here");
    assert_has(&server.call("files_read", json!({"path": "b"})), "Blocked:");
    assert!(
        server
            .tools()
            .iter()
            .all(|tool| tool["name"] != "files_edit")
    );
}

#[test]
fn safe_edit_is_set_only_where_no_mode_is() {
    let world = World::new();
    world.settings("# mine\n").run(&["connect", "cursor"]).ok();
    let settings = world.read("~/.portcullis/settings.yaml");
    assert!(
        settings.contains("# mine\n") && settings.contains("mode: safe-edit"),
        "{settings}"
    );
    world
        .settings("mode: full-control\n")
        .run(&["connect", "vscode"])
        .ok();
    assert_eq!(
        world.read("~/.portcullis/settings.yaml"),
        "mode: full-control\n"
    );
    assert_lacks(&world.read(".vscode/mcp.json"), "--mode");
}

#[test]
fn every_byte_that_was_there_stays() {
    let world = World::new();
    let jsonc = "// Ours\n{\n\t\"inputs\": [ 1.50,2e3 ], /* kept */\n\t\"servers\": {\n\t\t\"a\": {\"url\":\"\\u0068\"}, // last\n\t},\n}";
    let toml = "# Ours\nb.x=1\nmodel   = 'o'  # why\nb.a=0x10\n\n[mcp_servers.a]\ncommand='a'\n[other]\nx = 1 # no line end";
    let as_saved = |text: &str| {
        [
            text.to_owned(),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        ]
    };
    let json_files = [
        jsonc,
        "",
        "// nothing yet\n",
        "{ }",
        r#"{"servers":{"a":{}},"z":1}"#,
        "{\n  \"servers\": {\n    \"a\": {} // why\n\n  }\n}\n",
    ];
    let toml_files = [
        toml,
        "mcp_servers = {a = {command='a'}}\n",
        "mcp_servers = {}\n",
        "mcp_servers.a.command = 'a'\n",
    ];
    for ((client, file), texts) in [(CLIENTS[2], &json_files[..]), (CLIENTS[3], &toml_files[..])] {
        for old in texts.iter().flat_map(|text| as_saved(text)) {
            world.write(file, &old).run(&["connect", client]).ok();
            let new = world.read(file);
            let mut rest = new.chars();
            assert!(
                old.chars().all(|kept| rest.any(|c| c == kept)),
                "{old:?} became {new:?}"
            );
            assert_eq!(new.starts_with('\u{feff}'), old.starts_with('\u{feff}'));
            assert!(
                !old.contains('\r') || !new.replace("\r\n", "").contains('\n'),
                "{new:?}"
            );
            assert_has(&world.run(&["connect", client]).ok(), "already has");
        }
    }
}

#[test]
fn an_earlier_entry_has_only_its_paths_brought_up_to_date() {
    let world = World::new();
    let (program, project) = (
        json!(std::fs::canonicalize(crate::support::program()).unwrap()),
        json!(world.project),
    );
    let jsonc = r#"{"servers": {"portcullis": {/* mine */ "command": PROGRAM, "args": ["--profile", "review", "-C", PROJECT, "serve"], "env": {"A": "1"}}}}"#;
    let toml = "[mcp_servers.portcullis] # mine\r\ncommand = PROGRAM # why\r\nargs = [\"-C\", PROJECT, \"serve\"]\r\nenabled = false\r\n";
    for ((client, file), text) in [(CLIENTS[2], jsonc), (CLIENTS[3], toml)] {
        let with = |program: &Value, project: &Value| {
            text.replace("PROGRAM", &program.to_string())
                .replace("PROJECT", &project.to_string())
        };
        world
            .write(file, with(&json!("/old/portcullis"), &json!("/moved")))
            .run(&["connect", client])
            .ok();
        assert_eq!(world.read(file), with(&program, &project));
    }
}

#[test]
fn an_earlier_entry_gains_the_home_and_keeps_its_other_variables() {
    let (world, start) = (World::new(), "command = 'portcullis'\nargs = ['serve']\n");
    let json = r#"{"mcpServers": {"portcullis": {"command": "portcullis", "args": ["serve"]}}}"#;
    let table = |rest: &str| format!("[mcp_servers.portcullis]\n{start}{rest}");
    for ((client, file), text) in [
        (CLIENTS[0], json.to_owned()),
        (CLIENTS[3], table("")),
        (CLIENTS[3], table("env = {KEPT = '1'}")),
        (
            CLIENTS[3],
            table("[mcp_servers.portcullis.env]\nKEPT = '1'"),
        ),
    ] {
        let connect = || {
            let mut command = world.command(&["connect", client]);
            Ran::from(
                command
                    .env("PORTCULLIS_HOME", &world.state)
                    .output()
                    .unwrap(),
            )
            .ok()
        };
        world.write(file, &text);
        connect();
        assert_has(&world.read(file), "PORTCULLIS_HOME");
        assert_eq!(
            world.read(file).contains("KEPT = '1'"),
            text.contains("KEPT")
        );
        assert_has(&connect(), "already has");
    }
}

#[test]
fn a_file_that_cannot_be_added_to_is_left_as_it_is() {
    let world = World::new();
    let utf16: Vec<u8> = "\u{feff}{}"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for ((client, file), bytes, why) in [
        (CLIENTS[0], &b"{\n\"mcpServers\": {"[..], "line 2"),
        (CLIENTS[0], b"[]", "JSON object"),
        (
            CLIENTS[0],
            br#"{"mcpServers": []}"#,
            "`mcpServers` is not an object",
        ),
        (
            CLIENTS[0],
            br#"{"mcpServers": {}, "mcpServers": {}}"#,
            "twice",
        ),
        (
            CLIENTS[0],
            br#"{"mcpServers": {"portcullis": {"url": "https://example.com"}}}"#,
            "does not run `portcullis serve`",
        ),
        (CLIENTS[0], &utf16, "UTF-16LE"),
        (CLIENTS[3], b"a = 1\nb =", "line 2"),
        (CLIENTS[3], b"mcp_servers = 1", "cannot be added to"),
    ] {
        assert_has(
            &world
                .write(file, bytes)
                .run(&["connect", client])
                .fails(2, why),
            file,
        );
        assert_eq!(std::fs::read(world.path(file)).unwrap(), bytes);
    }
    world
        .write("plain/mcp.json", "{}")
        .link(".cursor", "plain")
        .run(&["connect", "cursor"])
        .fails(2, "is a link");
    assert_eq!(world.read("plain/mcp.json"), "{}");
    world
        .run(&["-C", "..", "connect", "vscode"])
        .fails(2, "no project");
    world
        .run(&["--auto-approve", "connect", "vscode"])
        .fails(2, "one run");
    assert!(
        !world.exists(".vscode")
            && !world.exists("~/.vscode")
            && !world.exists("~/.portcullis/settings.yaml")
    );
}
