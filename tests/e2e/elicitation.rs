//! Questions that are put to an MCP client, in both generations of the protocol.

use std::process::Stdio;

use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult,
    Implementation, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};

use crate::support::{Mcp, World, assert_has, text_of};

/// Gives the reply whose key the question mentions.
struct Person(Value);

impl ClientHandler for Person {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            ClientCapabilities::builder().enable_elicitation().build(),
            Implementation::new("test", "1"),
        )
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let request = json!(request);
        assert_eq!(request["requestedSchema"]["required"], json!(["decision"]));
        assert!(request["requestedSchema"]["properties"]["decision"]["default"].is_null());
        let sentence = request["message"].as_str().unwrap().lines().next().unwrap();
        Ok(serde_json::from_value(self.0[sentence.rsplit(' ').next().unwrap()].clone()).unwrap())
    }
}

#[tokio::test]
async fn real_clients_of_both_generations_answer_and_only_a_choice_grants() {
    let chosen = |choice| json!({"action": "accept", "content": {"decision": choice}});
    let replies = json!({
        "once": chosen("allow_once"), "kept/a": chosen("remember"), "denied": chosen("deny"), "made-up": chosen("yes"),
        "empty": {"action": "accept", "content": {}}, "declined": {"action": "decline"}, "closed": {"action": "cancel"},
    });
    let modern = ClientLifecycleMode::Discover {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
    };
    for lifecycle in [ClientLifecycleMode::Initialize, modern] {
        let world = World::new();
        let mut command = tokio::process::Command::from(world.command(&["serve"]));
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
        let client = Person(replies.clone())
            .serve_with_lifecycle(pipes, lifecycle)
            .await
            .unwrap();
        let outcomes = [
            ("once", None),
            ("kept/a", None),
            ("kept/b", None),
            ("denied", Some("declined")),
            ("declined", Some("declined")),
            ("made-up", Some("pending")),
            ("empty", Some("pending")),
            ("closed", Some("pending")),
        ];
        for (path, refusal) in outcomes {
            world.write(path, "");
            let arguments = serde_json::from_value(json!({"path": path})).unwrap();
            let result = client
                .call_tool(CallToolRequestParams::new("files_delete").with_arguments(arguments))
                .await
                .unwrap();
            assert_eq!(world.exists(path), refusal.is_some(), "{path}: {result:?}");
            assert_has(
                &text_of(&json!({"result": result})),
                refusal.unwrap_or_default(),
            );
        }
        assert_eq!(world.questions().len(), 3);
    }
}

#[test]
fn a_client_that_cannot_ask_or_never_replies_holds_up_nothing() {
    for (capabilities, words) in [
        (json!({}), "could not ask"),
        (json!({"elicitation": {"url": {}}}), "could not ask"),
        (json!({"elicitation": {}}), "pending"),
    ] {
        let world = World::new();
        world
            .settings("approval_wait: 1s")
            .write("a", "")
            .write("b", "other");
        let mut client = Mcp::with(world.command(&["serve"]), capabilities);
        let asking = client.send_call("files_delete", json!({"path": "a"}));
        assert_eq!(client.call("files_read", json!({"path": "b"})), "other");
        assert_has(&text_of(&client.response(asking)), words);
        assert!(world.exists("a"));
        world
            .run(&["approvals", "approve", &world.question_id()])
            .ok();
        client.call("files_delete", json!({"path": "a"}));
        assert!(!world.exists("a"));
    }
}

#[test]
fn many_waiting_questions_leave_room_for_other_calls() {
    let world = World::new();
    world.write("b", "other");
    let mut client = Mcp::with(world.command(&["serve"]), json!({"elicitation": {}}));
    for number in 0..100 {
        world.write(&format!("f{number}"), "");
        client.send_call("files_delete", json!({"path": format!("f{number}")}));
    }
    assert_eq!(client.call("files_read", json!({"path": "b"})), "other");
    let first = client.receive_method("elicitation/create");
    client.reply(
        &first,
        json!({"action": "accept", "content": {"decision": "allow_once"}}),
    );
    client.receive(|message| message["result"]["isError"] == false);
    assert_eq!(
        (0..100)
            .filter(|number| !world.exists(&format!("f{number}")))
            .count(),
        1
    );
}
