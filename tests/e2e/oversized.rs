//! Input past a limit is refused by name, without the memory that reading it whole would take.

use std::fs::File;

use crate::support::{Ran, World, assert_has, program};

/// In KiB, and far less than any input here would need.
const ADDRESS_SPACE: u32 = 512 << 10;

fn capped(world: &World, line: &str) -> Ran {
    let script =
        format!("ulimit -v {ADDRESS_SPACE} && portcullis() {{ \"$0\" \"$@\"; }} && {line}");
    let mut shell = world.other("sh", &["-c", &script, &program()]);
    shell.output().unwrap().into()
}

fn huge(world: &World, path: &str) {
    world.write(path, "");
    let file = File::options().write(true).open(world.path(path));
    file.unwrap().set_len(8 << 30).unwrap();
}

#[test]
fn a_file_of_gigabytes_is_refused_wherever_it_is_given() {
    let setup = "{command: [python3], tools: {a: {}}}";
    for (path, line) in [
        ("~/.portcullis/settings.yaml", "tools"),
        (".portcullis/settings.yaml", "tools"),
        (".portcullis/lock.yaml", "install"),
        ("~/.portcullis/reviewed.yaml", "install git"),
        ("a.wasm", "review add a.wasm"),
        ("a.wasm", "inspect ./a.wasm"),
        ("a.wasm", "dev a.wasm run"),
        (
            "a.tar.gz",
            "review add a.tar.gz --addon a.yaml --version 1.0.0",
        ),
        (
            "a.yaml",
            "review add a.tar.gz --addon a.yaml --version 1.0.0",
        ),
        ("spec.json", "api add pets --spec spec.json"),
        ("plugin.yaml", "pack --wasm a.wasm"),
        ("a.wasm", "pack --wasm a.wasm"),
        (".mcp.json", "connect claude-code"),
        ("arguments", "call files_list --args - < arguments"),
    ] {
        let world = World::new();
        world
            .write("a.yaml", setup)
            .write("a.wasm", "")
            .write("a.tar.gz", "");
        world.write("plugin.yaml", "{name: a, version: 1.0.0}");
        huge(&world, path);
        let ran = capped(&world, &format!("portcullis {line}"));
        assert!(
            matches!(ran.code, Some(2 | 7)) && ran.stderr.contains("MiB"),
            "{path}, {line}: {ran:#?}"
        );
    }
}

#[test]
fn yaml_that_nests_or_repeats_without_end_is_refused() {
    let doubled = |level: u32| format!("a{}: &a{0} [*a{level}, *a{level}]\n", level + 1);
    let repeated = format!(
        "a0: &a0 [text]\n{}",
        String::from_iter((0..60).map(doubled))
    );
    for (yaml, causes) in [
        (repeated, ["alias", "repe"]),
        ("[".repeat(100_000), ["nest", "recursion"]),
    ] {
        for (path, line) in [
            (".portcullis/settings.yaml", "tools"),
            ("~/.portcullis/reviewed.yaml", "install git"),
            ("spec.yaml", "api add pets --spec spec.yaml"),
        ] {
            let world = World::new();
            let ran = capped(world.write(path, &yaml), &format!("portcullis {line}"));
            let names_it = causes.iter().any(|cause| ran.stderr.contains(cause));
            assert!(
                matches!(ran.code, Some(2 | 7)) && names_it,
                "{path}: {ran:#?}"
            );
        }
    }
}

#[test]
fn a_server_passes_over_a_line_larger_than_its_memory() {
    let ping = r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#;
    let input = format!("head -c 600M /dev/zero; echo; echo '{ping}'; sleep 1");
    let replies = capped(&World::new(), &format!("({input}) | portcullis serve")).ok();
    assert_has(&replies, "over the limit of 32 MiB");
    assert_has(&replies, r#""id":1,"result""#);
}
