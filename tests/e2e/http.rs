//! `portcullis serve --http`.

use serde_json::{Value, json};

use crate::support::{Listening, Ran, Response, World, assert_has, eventually, request, text_of};

const TOKEN: &str = "a-token-for-the-tests";

fn serve(world: &World, options: &[&str]) -> Listening {
    Listening::start(
        world
            .command(&[&["serve", "--http", "0"], options].concat())
            .env("PORTCULLIS_TOKEN", TOKEN),
    )
}

fn send(
    server: &Listening,
    method: &str,
    headers: &[(&str, &str)],
    body: impl Into<String>,
) -> Response {
    let bearer = format!("Bearer {TOKEN}");
    let usual = [
        ("authorization", &*bearer),
        ("content-type", "application/json"),
        ("accept", "application/json, text/event-stream"),
    ];
    request(method, &server.url, &[&usual, headers].concat(), body)
}

/// The next message in a stream that holds `part`.
#[track_caller]
fn message(stream: &mut Response, part: &str) -> Value {
    serde_json::from_str(stream.line_with(part).trim_start_matches("data:")).unwrap()
}

fn call(tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}})
}

/// A call in the revision that has no sessions.
fn call_alone(
    server: &Listening,
    headers: &[(&str, &str)],
    tool: &str,
    arguments: Value,
) -> Response {
    send_alone(
        server,
        headers,
        json!({"name": tool, "arguments": arguments}),
    )
}

fn send_alone(server: &Listening, headers: &[(&str, &str)], mut params: Value) -> Response {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    });
    let usual = [
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", params["name"].as_str().unwrap()),
    ];
    let call = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params});
    send(
        server,
        "POST",
        &[&usual, headers].concat(),
        call.to_string(),
    )
}

struct Session(String);

impl Session {
    /// A load balancer may send the two halves of the handshake to two replicas.
    fn open(first: &Listening, second: &Listening) -> Self {
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"elicitation": {}}, "clientInfo": {"name": "test", "version": "1"}});
        let response = send(
            first,
            "POST",
            &[],
            json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).to_string(),
        );
        let session = Self(response.header("mcp-session-id").to_owned());
        assert_eq!(
            session
                .post(
                    second,
                    json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
                )
                .status,
            202
        );
        session
    }

    fn send(&self, server: &Listening, method: &str, body: String) -> Response {
        send(
            server,
            method,
            &[
                ("mcp-session-id", &self.0),
                ("mcp-protocol-version", "2025-11-25"),
            ],
            body,
        )
    }

    fn post(&self, server: &Listening, message: Value) -> Response {
        self.send(server, "POST", message.to_string())
    }

    fn delete_by_answering(&self, server: &Listening, path: &str) {
        let mut stream = self.post(server, call("files_delete", json!({"path": path})));
        let id = &message(&mut stream, "elicitation/create")["id"];
        self.post(server, json!({"jsonrpc": "2.0", "id": id, "result": {"action": "accept", "content": {"decision": "allow_once"}}}));
        assert_ne!(
            message(&mut stream, "\"result\"")["result"]["isError"],
            true
        );
    }
}

#[test]
fn nothing_runs_without_the_token_or_for_another_host_or_origin() {
    let world = World::new();
    let server = serve(&world, &["--allow-host", "mcp.example"]);
    assert!(server.url.starts_with("http://127.0.0.1:"));
    let create = |headers: &[(&str, &str)], path: &str| {
        call_alone(
            &server,
            headers,
            "files_create",
            json!({"path": path, "content": ""}),
        )
    };
    for (header, status) in [
        (("authorization", ""), 401),
        (("authorization", "Bearer a-token-for-the-test"), 401),
        (("host", "rebound.example"), 403),
        (("origin", "https://site.example"), 403),
    ] {
        assert_eq!(create(&[header], "a").status, status, "{header:?}");
    }
    create(
        &[("host", "MCP.example"), ("origin", "https://mcp.example")],
        "b",
    )
    .text();
    assert_eq!((world.exists("a"), world.exists("b")), (false, true));
    assert_eq!(
        send(&server, "POST", &[], " ".repeat((32 << 20) + 1)).status,
        413
    );
    assert_eq!(send(&server, "POST", &[], "{").status / 100, 4);
}

#[test]
fn the_token_comes_from_a_file_however_it_was_saved_or_is_made_and_printed() {
    let world = World::new();
    let utf16: Vec<u8> = format!("\u{feff}{TOKEN}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let from_file = Listening::start(&mut world.write("token", utf16).command(&[
        "serve",
        "--http",
        "localhost:0",
        "--token-file",
        "token",
    ]));
    assert_eq!(
        call_alone(&from_file, &[], "files_list", json!({"path": "."})).status,
        200
    );

    let mut read = call_alone(&from_file, &[], "files_read", json!({"path": "token"}));
    read.line_with("a secret that only the host may see");

    let mut made = Listening::start(&mut world.command(&["serve", "--http", "127.0.0.1:0"]));
    let printed = made.line();
    let status = |headers: &[(&str, &str)]| {
        call_alone(&made, headers, "files_list", json!({"path": "."})).status
    };
    assert_eq!(
        [status(&[]), status(&[printed.split_once(": ").unwrap()])],
        [401, 200]
    );

    Ran::from(
        world
            .command(&["serve", "--http", "0"])
            .env("PORTCULLIS_TOKEN", "")
            .output()
            .unwrap(),
    )
    .fails(2, "at least 16");
    world
        .run(&["serve", "--http", "0", "--token-file", "missing"])
        .fails(2, "cannot read the token");
    world
        .run(&["serve", "--http", "somewhere"])
        .fails(2, "write a port");
}

#[test]
fn replicas_that_share_only_a_token_serve_one_client_in_turn() {
    let worlds = [World::new(), World::new()];
    let replicas = worlds
        .each_ref()
        .map(|world| serve(world.write("a", "the same"), &[]));
    let session = Session::open(&replicas[0], &replicas[1]);
    for replica in replicas.iter().cycle().take(4) {
        let in_session = session.post(replica, call("files_read", json!({"path": "a"})));
        for mut response in [
            in_session,
            call_alone(replica, &[], "files_read", json!({"path": "a"})),
        ] {
            assert_has(&text_of(&message(&mut response, "\"result\"")), "the same");
        }
    }
}

#[test]
fn a_session_is_asked_and_told_of_changes_outlives_a_restart_and_can_be_ended() {
    let world = World::new();
    let server = serve(world.write("a", "").write("b", ""), &[]);
    let session = Session::open(&server, &server);
    let mut notices = session.send(&server, "GET", String::new());
    session.delete_by_answering(&server, "a");
    world.run(&["permissions", "deny", "files_move"]).ok();
    notices.line_with("notifications/tools/list_changed");

    drop(server);
    let server = serve(&world, &[]);
    session.delete_by_answering(&server, "b");
    assert!(!world.exists("a") && !world.exists("b"));

    let ping = json!({"jsonrpc": "2.0", "id": 2, "method": "ping"});
    assert_eq!(session.send(&server, "DELETE", String::new()).status, 204);
    assert_eq!(
        [
            session.post(&server, ping.clone()).status,
            Session("made-up".into()).post(&server, ping).status
        ],
        [404, 404]
    );
}

#[test]
fn an_answer_counts_only_with_the_state_that_came_with_its_question() {
    let world = World::new();
    let server = serve(world.write("a", ""), &[]);
    let delete = |mut params: Value| {
        params["name"] = json!("files_delete");
        params["arguments"] = json!({"path": "a"});
        params["inputResponses"] =
            json!({"decision": {"action": "accept", "content": {"decision": "allow_once"}}});
        message(&mut send_alone(&server, &[], params), "jsonrpc")
    };
    let state = delete(json!({}))["result"]["requestState"].take();
    assert_has(
        &text_of(&delete(
            json!({"requestState": format!("{}0", state.as_str().unwrap())}),
        )),
        "names no question",
    );
    assert!(world.exists("a"));
    delete(json!({"requestState": state}));
    assert!(!world.exists("a"));
}

#[test]
fn a_waiting_call_reports_progress_and_cancelling_it_keeps_the_question() {
    let world = World::new();
    let server = serve(world.write("a", ""), &[]);
    let session = Session::open(&server, &server);
    let mut stream = session.post(&server, call("files_delete", json!({"path": "a"})));
    stream.line_with("Waiting for approval");
    session.post(
        &server,
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}),
    );
    stream.text();
    world
        .run(&["approvals", "approve", &world.question_id()])
        .ok();
    assert!(world.exists("a"));
    call_alone(&server, &[], "files_delete", json!({"path": "a"})).text();
    eventually("the delete", || (!world.exists("a")).then_some(()));
}
