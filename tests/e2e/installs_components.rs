//! Components that have never heard of us: what installs, what its tools are called, and how values cross.

use serde_json::{Value, json};

use crate::support::{
    Mcp, World, assert_has, assert_lacks, component, counting, entry, guest, list, sha256, text_of,
};

fn install(world: &World, name: &str, wasm: impl AsRef<[u8]>) {
    world
        .write("~/new.wasm", wasm)
        .install_file(&world.path("~/new.wasm"), name);
}

fn tools_of(client: &mut Mcp, prefix: &str) -> Vec<Value> {
    client
        .tools()
        .into_iter()
        .filter(|tool| tool["name"].as_str().unwrap().starts_with(prefix))
        .collect()
}

/// Refused both when a person reviews it, and when a list has vouched for it already.
#[track_caller]
fn refused(wasm: &[u8], parts: &[&str]) {
    let world = World::cold("proj");
    let reviewing = world
        .write("~/bad.wasm", wasm)
        .run(&["review", "add", "../bad.wasm"])
        .fails(2, "");
    assert!(!world.exists("~/.portcullis/reviewed.yaml"));
    let installing = world
        .write(
            "~/.portcullis/reviewed.yaml",
            list(1, &[entry("bad", "1.0.0", "../bad.wasm", wasm)], &[]),
        )
        .run(&["install", "bad"])
        .fails(2, "");
    for part in parts {
        assert_has(&reviewing, part);
        assert_has(&installing, part);
    }
    assert!(world.questions().is_empty());
    world.assert_nothing_installed();
}

#[test]
fn files_that_are_not_whole_components_are_refused() {
    let echo = std::fs::read(guest("echo")).unwrap();
    refused(&echo[..echo.len() / 2], &["truncated"]);
    refused(b"<html>Not found</html>", &["not a WebAssembly file"]);
    refused(b"", &["not a WebAssembly file"]);
    refused(&component(1, ""), &["nothing that can be a tool"]);
}

#[test]
fn an_oversized_file_or_a_folder_is_refused_unread() {
    let world = World::new();
    std::fs::File::create(world.path("huge.wasm"))
        .unwrap()
        .set_len(1 << 36)
        .unwrap();
    world
        .run(&["review", "add", "huge.wasm"])
        .fails(7, "limit of 256 MiB");
    world
        .run(&["review", "add", ".git"])
        .fails(2, "not a plain file");
    world
        .run(&["review", "add", "gone.wasm"])
        .fails(3, "does not exist");
    assert!(!world.exists("~/.portcullis/reviewed.yaml"));
}

#[test]
fn imports_that_the_host_lacks_are_refused_with_both_versions() {
    let importing = |interface: &str, function: &str| {
        component(
            1,
            &format!(
                r#"(import "{interface}" (instance (export "{function}" (func)))) (export "count" (func $f))"#
            ),
        )
    };
    refused(
        &importing("portcullis:host/log@0.9.0", "write"),
        &["portcullis:host/log@0.9.0", "portcullis:host@0.1.0"],
    );
    refused(
        &importing("wasi:keyvalue/store@0.2.0", "open"),
        &["wasi:keyvalue/store@0.2.0"],
    );
    refused(
        &importing("wasi:random/random@0.2.0", "get-random-u64"),
        &["wasi:random/random@0.2.0", "get-random-u64"],
    );
    refused(
        &importing("wasi:cli/stdout@0.3.0", "write-via-stream"),
        &["wasi:cli/stdout@0.3.0", "WASI 0.2"],
    );
    refused(&wat::parse_str(r#"(module (import "env" "mystery" (func)) (memory (export "memory") 1) (func (export "_start")))"#).unwrap(), &["env"]);
}

#[test]
fn with_no_manifest_it_only_computes_until_the_suggested_command_is_run() {
    let world = World::new();
    world
        .write("notes.txt", "SECRET")
        .settings("mode: full-control\n")
        .install("echo");
    assert_eq!(world.run(&["call", "echo_echo", "text=hi"]).ok(), "hi");
    let refusal = world
        .run(&["call", "echo_read", "path=notes.txt"])
        .blocked(4, "--extension echo");
    let command = refusal
        .lines()
        .find_map(|line| line.split_once("can run: portcullis "))
        .unwrap()
        .1;
    world
        .run(
            &command
                .split(' ')
                .map(|word| word.trim_matches('\''))
                .collect::<Vec<_>>(),
        )
        .ok();
    for path in [
        "notes.txt",
        "./notes.txt",
        world.path("notes.txt").to_str().unwrap(),
    ] {
        assert_eq!(
            world.call("echo_read", json!({"path": path})).ok(),
            "SECRET"
        );
    }
    world
        .write("other.txt", "SECRET")
        .run(&["call", "echo_read", "path=other.txt"])
        .blocked(4, "other.txt");
}

#[test]
fn a_preview_1_module_is_one_tool_that_takes_arguments_and_input() {
    // Prints its input, and exits with the number of its arguments.
    let module = r#"(module
        (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1)
        (data (i32.const 0) "\40\00\00\00\40\00\00\00")
        (func (export "_start")
            (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
            (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
            (drop (call $sizes (i32.const 16) (i32.const 20)))
            (call $exit (i32.sub (i32.load (i32.const 16)) (i32.const 1)))))"#;
    let world = World::new();
    install(&world, "cat", wat::parse_str(module).unwrap());
    assert_has(&world.run(&["tools"]).ok(), "cat_run(args?, stdin?)");
    assert_eq!(world.call("cat_run", json!({"stdin": "meow"})).ok(), "meow");
    assert_has(
        &world
            .call("cat_run", json!({"args": ["x"], "stdin": "hiss"}))
            .fails(1, "exited with status"),
        "hiss",
    );
}

#[test]
fn names_are_distinct_short_stable_and_routed() {
    let world = World::new();
    let long = "a-very-long-name-that-goes-on-and-on-well-past-what-any-client-takes";
    let exports = format!(
        r#"(instance $tools (export "func" (func $f))) (export "ns:pkg/iface" (instance $tools))
           (export "{long}-one" (func $f)) (export "{long}-two" (func $f))"#
    );
    install(&world, "my-first", component(1, &exports));
    install(&world, "my-second", component(2, &exports));
    let names = |client: &mut Mcp| {
        tools_of(client, "my_")
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let mut client = Mcp::start(&world);
    let listed = names(&mut client);
    assert_eq!(
        listed
            .iter()
            .collect::<std::collections::HashSet<_>>()
            .len(),
        6
    );
    for name in &listed {
        assert!(
            name.len() <= 64
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
            "{name}"
        );
        assert_has(
            &client.call(name, json!({})),
            if name.starts_with("my_first") {
                "1"
            } else {
                "2"
            },
        );
    }
    assert!(listed.contains(&"my_first_func".to_owned()));
    assert_eq!(names(&mut Mcp::start(&world)), listed);

    world
        .write("my.wasm", counting(3, &["first-func"]))
        .run(&["review", "add", "my.wasm"])
        .fails(2, "both have a tool called my_first_func");
}

/// Functions that give back what they are given, or a constant, in many shapes.
const SHAPES: &str = r#"(component
    (core module $m
        (memory (export "memory") 1)
        (global $free (mut i32) (i32.const 1024))
        (func (export "realloc") (param i32 i32 i32 i32) (result i32) (global.get $free) (global.set $free (i32.add (global.get $free) (i32.const 1024))))
        (func (export "pair") (param i32 i32) (result i32) (i32.store (i32.const 0) (local.get 0)) (i32.store (i32.const 4) (local.get 1)) (i32.const 0))
        (func (export "same") (param i64) (result i64) (local.get 0))
        (func (export "drop") (param i32))
        (func (export "nothing")))
    (core instance $i (instantiate $m))
    (alias core export $i "memory" (core memory $memory))
    (alias core export $i "realloc" (core func $realloc))
    (alias core export $i "pair" (core func $pair))
    (type $point0 (record (field "x" u32) (field "y" u32))) (export $point "point" (type $point0))
    (type $pin0 (record (field "at" $point))) (export $pin "pin" (type $pin0))
    (type $size0 (variant (case "small" u32) (case "large" u32))) (export $size "size" (type $size0))
    (type $file0 (resource (rep i32))) (export $file "file" (type $file0))
    (func (export "locate") (param "pin" $pin) (result $point) (canon lift (core func $pair) (memory $memory)))
    (func (export "choose") (param "size" $size) (result (tuple u32 u32)) (canon lift (core func $pair) (memory $memory)))
    (func (export "maybe") (param "some" bool) (param "value" u32) (result (option u32)) (canon lift (core func $pair) (memory $memory)))
    (func (export "attempt") (param "fail" bool) (param "value" u32) (result (result u32 (error u32))) (canon lift (core func $pair) (memory $memory)))
    (func (export "say") (param "text" string) (result string) (canon lift (core func $pair) (memory $memory) (realloc $realloc)))
    (func (export "wide") (param "number" u64) (result u64) (canon lift (core func $i "same")))
    (func (export "nothing") (canon lift (core func $i "nothing")))
    (func (export "close") (param "file" (own $file)) (canon lift (core func $i "drop"))))"#;

/// Checks a value against the keywords that our schemas use.
fn fits(value: &Value, schema: &Value) -> bool {
    let is = |kind: &Value| match kind.as_str().unwrap() {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "integer" => value.is_u64() || value.is_i64(),
        "null" => value.is_null(),
        other => panic!("{other} in {schema}"),
    };
    schema
        .as_object()
        .unwrap()
        .iter()
        .all(|(keyword, rule)| match keyword.as_str() {
            "type" => rule
                .as_array()
                .map_or_else(|| is(rule), |kinds| kinds.iter().any(is)),
            "anyOf" => rule
                .as_array()
                .unwrap()
                .iter()
                .any(|schema| fits(value, schema)),
            "required" => rule
                .as_array()
                .unwrap()
                .iter()
                .all(|name| value.get(name.as_str().unwrap()).is_some()),
            "properties" => value
                .as_object()
                .into_iter()
                .flatten()
                .all(|(name, value)| rule.get(name).is_some_and(|schema| fits(value, schema))),
            "items" => value
                .as_array()
                .into_iter()
                .flatten()
                .all(|item| fits(item, rule)),
            _ => true,
        })
}

#[test]
fn schemas_are_plain_objects_and_results_fit_them() {
    let world = World::new();
    install(&world, "shapes", wat::parse_str(SHAPES).unwrap());
    let inspected = world.run(&["inspect", "shapes"]).ok();
    assert!(
        inspected
            .lines()
            .any(|line| line.contains("close:") && line.contains("resource")),
        "{inspected}"
    );
    let mut client = Mcp::start(&world);
    let tools = tools_of(&mut client, "shapes_");
    assert_eq!(tools.len(), 7);
    for tool in &tools {
        assert_lacks(&tool.to_string(), "$ref");
        for root in [&tool["inputSchema"], &tool["outputSchema"]]
            .into_iter()
            .filter(|root| !root.is_null())
        {
            assert!(
                root["type"] == "object"
                    && ["oneOf", "anyOf", "allOf"]
                        .iter()
                        .all(|keyword| root.get(keyword).is_none()),
                "{root}"
            );
        }
    }

    let mut call = |name: &str, arguments: Value| {
        let response = client.request(
            "tools/call",
            json!({"name": format!("shapes_{name}"), "arguments": arguments}),
        );
        let schema = &tools
            .iter()
            .find(|tool| tool["name"] == format!("shapes_{name}"))
            .unwrap()["outputSchema"];
        let result = &response["result"];
        assert!(
            result["isError"] == true
                || schema.is_null()
                || fits(&result["structuredContent"], schema),
            "{result} against {schema}"
        );
        (
            result["isError"] == true,
            result["structuredContent"].clone(),
            text_of(&response),
        )
    };
    let pin = json!({"at": {"x": 1, "y": 2}});
    assert_eq!(call("locate", json!({"pin": pin})).1, pin["at"]);
    assert_eq!(call("locate", json!({"pin": pin.to_string()})).1, pin["at"]);
    assert_eq!(
        call("say", json!({"text": pin.to_string()})).2,
        pin.to_string()
    );
    assert_eq!(
        call("choose", json!({"size": {"large": 9}})).1["result"],
        json!([1, 9])
    );
    assert_eq!(
        call("maybe", json!({"some": true, "value": 7})).1["result"],
        7
    );
    assert!(!call("maybe", json!({"some": false, "value": 7})).0);
    assert_eq!(
        call("attempt", json!({"fail": false, "value": 7})).1["result"],
        7
    );
    assert!(
        matches!(call("attempt", json!({"fail": true, "value": 7})), (true, _, text) if text.contains('7'))
    );
    assert_has(
        &call("wide", json!({"number": u64::MAX})).2,
        "18446744073709551615",
    );
    assert!(!call("nothing", json!({})).0);
}

#[test]
fn a_hundred_plugins_list_without_compiling_and_the_corrupt_one_is_reported() {
    let world = World::cold("proj");
    install(&world, "first", counting(0, &["count"]));
    let mut records: Value =
        serde_json::from_str(&world.read("~/.portcullis/installed.json")).unwrap();
    for number in 1..100 {
        let (wasm, mut record) = (
            counting(number, &["count"]),
            records["extensions"]["first"].clone(),
        );
        record["sha256"] = sha256(&wasm).into();
        records["extensions"][format!("p{number}")] = record;
        world.write(
            &format!("~/.portcullis/store/{}", sha256(&wasm)),
            if number == 50 { &wasm[..20] } else { &wasm },
        );
    }
    world.write("~/.portcullis/installed.json", records.to_string());
    std::fs::remove_dir_all(world.state.join("compiled")).unwrap();

    let mut client = Mcp::start(&world);
    assert_eq!(
        client
            .tools()
            .iter()
            .filter(|tool| tool["name"].as_str().unwrap().ends_with("_count"))
            .count(),
        99
    );
    assert!(
        std::fs::read_dir(world.state.join("compiled"))
            .unwrap()
            .all(|file| file.unwrap().path().extension().unwrap() != "cwasm")
    );
    assert_has(&client.call("p99_count", json!({})), "99");
    world
        .run(&["call", "p50_count"])
        .fails(6, "installed as p50");
    world.run(&["tools"]).fails(0, "installed as p50");
}

#[test]
fn whatever_a_plugin_prints_every_line_of_stdout_is_json_rpc() {
    let world = World::new();
    let mut serve = world.install("probe").command(&["serve"]);
    serve.env("RUST_LOG", "trace").env("WASMTIME_LOG", "trace");
    let mut client = Mcp::with(serve, json!({}));
    let text = "not json\n{\"jsonrpc\": \"2.0\", \"id\": 99, \"result\": {}}\n";
    let response = client.request(
        "tools/call",
        json!({"name": "probe_print", "arguments": {"text": text}, "_meta": {"progressToken": 1}}),
    );
    assert_has(&text_of(&response), "printed");
    // Reading up to a later reply checks every line before it.
    client.request("ping", json!({}));
    assert!(
        !client.unread.iter().any(|message| message["id"] == 99),
        "{:#?}",
        client.unread
    );
    assert!(client.close().success());
}
