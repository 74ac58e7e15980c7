//! A client that speaks raw JSON-RPC, so that it can also misbehave.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::{PATIENCE, World, eventually};

pub struct Mcp {
    pub child: Child,
    lines: Receiver<String>,
    /// Messages that have come, and that no test has asked for yet.
    pub unread: Vec<Value>,
    pub server: Value,
    last_id: u64,
}

impl Mcp {
    pub fn start(world: &World) -> Self {
        Self::with(world.command(&["serve"]), json!({}))
    }

    pub fn with(mut command: Command, capabilities: Value) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, lines) = channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        let mut client = Self {
            child,
            lines,
            unread: Vec::new(),
            server: Value::Null,
            last_id: 0,
        };
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": {"name": "test", "version": "1"}});
        client.server = client.request("initialize", hello)["result"].take();
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn send_line(&mut self, line: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.send_line(
            &json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string(),
        );
    }

    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
                .to_string(),
        );
        self.last_id
    }

    pub fn send_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The first message that fits. Every line on the way must be JSON-RPC.
    pub fn receive(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.unread.iter().position(&fits) {
            return self.unread.remove(index);
        }
        loop {
            let line = self
                .lines
                .recv_timeout(PATIENCE)
                .unwrap_or_else(|error| panic!("{error}, after {:#?}", self.unread));
            let message: Value =
                serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            assert_eq!(message["jsonrpc"], "2.0", "{line}");
            if fits(&message) {
                return message;
            }
            self.unread.push(message);
        }
    }

    pub fn receive_method(&mut self, method: &str) -> Value {
        self.receive(|message| message["method"] == method)
    }

    pub fn response(&mut self, id: u64) -> Value {
        self.receive(|message| message["id"] == id && message["method"].is_null())
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    /// The text of a call's result or error.
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        let id = self.send_call(tool, arguments);
        text_of(&self.response(id))
    }

    pub fn tools(&mut self) -> Vec<Value> {
        serde_json::from_value(self.request("tools/list", json!({}))["result"]["tools"].take())
            .unwrap()
    }

    pub fn close(&mut self) -> ExitStatus {
        self.child.stdin = None;
        eventually("the server to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn text_of(response: &Value) -> String {
    let blocks = response["result"]["content"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|block| &block["text"]);
    blocks
        .chain([&response["error"]["message"]])
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join("\n")
}
