//! The MCP server on standard input and output.

use std::io::Write;
use std::process::Stdio;

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use serde_json::{Value, json};

use crate::support::{Mcp, World, assert_has, text_of};

#[tokio::test]
async fn the_official_client_lists_reads_searches_and_edits() {
    let world = World::new();
    world.write("src/main.rs", "fn main() {}\n");
    let mut command = tokio::process::Command::from(world.command(&["serve"]));
    let mut server = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let client =
        ().serve((server.stdout.take().unwrap(), server.stdin.take().unwrap()))
            .await
            .unwrap();
    let tools = client.list_all_tools().await.unwrap();
    let hints = |name: &str| {
        let hints = tools
            .iter()
            .find(|tool| tool.name == name)
            .unwrap()
            .annotations
            .clone()
            .unwrap();
        (
            hints.read_only_hint.unwrap(),
            hints.destructive_hint.unwrap(),
        )
    };
    assert_eq!(
        [
            hints("files_read"),
            hints("files_edit"),
            hints("files_delete")
        ],
        [(true, false), (false, false), (false, true)]
    );
    let call = async |name: &'static str, arguments: Value| {
        let result = client
            .call_tool(
                CallToolRequestParams::new(name)
                    .with_arguments(serde_json::from_value(arguments).unwrap()),
            )
            .await
            .unwrap();
        text_of(&json!({"result": result}))
    };
    assert_has(
        &call("files_search", json!({"pattern": "fn ma.n"})).await,
        "src/main.rs:1:",
    );
    call(
        "files_edit",
        json!({"path": "src/main.rs", "old": "main", "new": "start"}),
    )
    .await;
    assert_eq!(
        call("files_read", json!({"path": "src/main.rs"})).await,
        "fn start() {}\n"
    );
    client.cancel().await.unwrap();
    assert!(server.wait().await.unwrap().success());
}

#[test]
fn mistakes_and_junk_get_errors_and_the_server_goes_on() {
    let world = World::new();
    world.write("a", "a");
    let mut client = Mcp::start(&world);
    let unknown = client.request("tools/call", json!({"name": "files_raed"}));
    assert_eq!(unknown["error"]["code"], -32602);
    assert_has(&text_of(&unknown), "`files_read`");
    let wrong = client.request(
        "tools/call",
        json!({"name": "files_read", "arguments": {"paht": "a"}}),
    );
    assert_eq!(wrong["result"]["isError"], true);
    client.send_line("not json");
    assert_eq!(client.receive(|_| true)["error"]["code"], -32700);
    client.send_line("");
    let oversized = client.send_call(
        "files_create",
        json!({"path": "b", "content": "x".repeat(33 << 20)}),
    );
    assert_has(&text_of(&client.response(oversized)), "limit of 32 MiB");
    assert!(!world.exists("b"));
    assert_eq!(client.call("files_read", json!({"path": "a"})), "a");
}

#[test]
fn a_socket_pair_serves_as_well_as_pipes() {
    let world = World::new();
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let end = || std::os::fd::OwnedFd::from(theirs.try_clone().unwrap());
    let mut server = world
        .command(&["serve"])
        .stdin(end())
        .stdout(end())
        .spawn()
        .unwrap();
    drop(theirs);
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    write!(
        ours,
        "{}\r\n",
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    )
    .unwrap();
    write!(
        ours,
        "{}",
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})
    )
    .unwrap();
    ours.shutdown(std::net::Shutdown::Write).unwrap();
    assert_has(&std::io::read_to_string(ours).unwrap(), "files_read");
    assert!(server.wait().unwrap().success());
}

#[test]
fn pipelined_calls_all_get_their_own_reply() {
    let world = World::new();
    (0..300).for_each(|number| _ = world.write(&number.to_string(), number.to_string()));
    let mut client = Mcp::start(&world);
    let ids: Vec<_> = (0..300)
        .map(|number| client.send_call("files_read", json!({"path": number.to_string()})))
        .collect();
    for (number, id) in ids.into_iter().enumerate() {
        assert_eq!(text_of(&client.response(id)), number.to_string());
    }
    assert!(client.close().success());
}

#[test]
fn a_rule_that_removes_a_tool_is_announced() {
    let world = World::new();
    let mut client = Mcp::start(&world);
    assert_eq!(client.server["capabilities"]["tools"]["listChanged"], true);
    let before = client.tools().len();
    world.run(&["permissions", "deny", "files_delete"]).ok();
    client.receive_method("notifications/tools/list_changed");
    assert_eq!(client.tools().len(), before - 1);
    assert_has(
        &client.call("files_delete", json!({"path": "a"})),
        "Blocked:",
    );
}

#[test]
fn the_mode_option_is_only_a_fallback() {
    let world = World::new();
    world.write("a", "a").write("b", "b");
    let mut client = Mcp::with(
        world.command(&["serve", "--mode", "full-control"]),
        json!({}),
    );
    client.call("files_delete", json!({"path": "a"}));
    world.run(&["mode", "safe-edit"]).ok();
    assert_has(
        &client.call("files_delete", json!({"path": "b"})),
        "Blocked:",
    );
    assert!(!world.exists("a") && world.exists("b"));
}
