//! Installing, and small components to install.

use std::path::Path;

use portcullis::policy::Digest;

use super::{World, guest};

impl World {
    /// Reviews, approves and installs one of the test guests, as a script would.
    pub fn install(&self, name: &str) -> &Self {
        self.install_file(&guest(name), name)
    }

    pub fn install_file(&self, file: &Path, name: &str) -> &Self {
        self.run(&["review", "add", file.to_str().unwrap(), "--name", name])
            .ok();
        self.approve(&sha256(&std::fs::read(file).unwrap()))
            .run(&["install", name])
            .ok();
        self
    }

    /// Installs from the shipped list, or any other that has this name already.
    pub fn install_listed(&self, name: &str) -> &Self {
        self.run(&["install", name]).blocked(5, "could not ask");
        self.run(&["approvals", "approve", &self.question_id()])
            .ok();
        self.run(&["install", name]).ok();
        self
    }

    pub fn approve(&self, sha256: &str) -> &Self {
        self.run(&["approvals", "approve", "--install", sha256])
            .ok();
        self
    }

    /// Checks that no extension is recorded, and no byte stored.
    #[track_caller]
    pub fn assert_nothing_installed(&self) {
        let stored: Vec<_> = std::fs::read_dir(self.state.join("store"))
            .into_iter()
            .flatten()
            .collect();
        assert!(stored.is_empty(), "{stored:?}");
        let listed: Vec<serde_json::Value> =
            serde_json::from_str(&self.run(&["list", "--json"]).ok()).unwrap();
        assert!(
            listed.iter().all(|listed| listed["source"] == "built in"),
            "{listed:#?}"
        );
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Digest::of(bytes).to_string()
}

/// A component with no manifest, whose functions each return `number`.
pub fn counting(number: u32, functions: &[&str]) -> Vec<u8> {
    let exports: String = functions
        .iter()
        .map(|name| format!(r#"(export "{name}" (func $f))"#))
        .collect();
    component(number, &exports)
}

/// A component in which `$f` returns `number`, and that goes on with `rest`.
pub fn component(number: u32, rest: &str) -> Vec<u8> {
    let text = format!(
        r#"(component
            (core module $m (func (export "f") (result i32) i32.const {number}))
            (core instance $i (instantiate $m))
            (func $f (result u32) (canon lift (core func $i "f")))
            {rest})"#
    );
    wat::parse_str(text).unwrap()
}

/// One entry of a reviewed list, in YAML.
pub fn entry(name: &str, version: &str, source: &str, bytes: &[u8]) -> String {
    format!(
        "{{name: '{name}', version: {version}, kind: component, source: '{source}', sha256: '{}'}}",
        sha256(bytes)
    )
}

pub fn list(serial: u32, entries: &[String], revoked: &[&[u8]]) -> String {
    let revoked: Vec<_> = revoked
        .iter()
        .map(|bytes| format!("{{sha256: '{}', reason: Leaks tokens}}", sha256(bytes)))
        .collect();
    format!(
        "version: 1\nserial: {serial}\nentries: [{}]\nrevoked: [{}]\n",
        entries.join(", "),
        revoked.join(", ")
    )
}
