//! A small game editor that embeds the host: `cargo run --example editor`.
//!
//! Its project file is protected, so a plugin that writes it as a plain file must ask. The editor offers a structured
//! setter as well, which cannot break the file, and one rule lets the tool that uses it go ahead unasked.
//! The plugin is in `tests/guests/editor`.

#![allow(missing_docs, reason = "the generated bindings have none")]

use std::path::Path;

use portcullis::policy::{Access, Action, printable};
use portcullis::wasmtime::component::{HasSelf, bindgen};
use portcullis::{Answer, Guest, Host, Permit, Question, Record};
use serde_json::json;

type Failure = Box<dyn std::error::Error>;

const PLUGIN: &[u8] = include_bytes!("../../../tests/guests/built/editor.wasm");

const POLICY: &str = "
protected: [project.godot]
rules:
  allow: ['editor_set_scene(./project.godot)']
";

bindgen!({
    path: "../../tests/guests/editor/wit",
    interfaces: "import example:editor/project;",
    imports: { default: async },
    wasmtime_crate: portcullis::wasmtime,
});

impl example::editor::project::Host for Guest {
    async fn set_main_scene(&mut self, path: String, scene: String) -> Result<(), String> {
        let file = self.call().file_action(Access::Write, path).await;
        let permit = self.call().authorize(Action::Fs(file.clone())).await;
        save_main_scene(
            &file.path,
            &scene,
            permit.map_err(|refusal| refusal.to_string())?,
        )
        .map_err(|cause| cause.to_string())
    }
}

/// It takes a permit, so nobody can call it without having been through `authorize`.
fn save_main_scene(file: &Path, scene: &str, _: Permit) -> std::io::Result<()> {
    let old = std::fs::read_to_string(file)?;
    let others = old
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("main_scene="));
    // Quoted, so that the plugin's text cannot add a setting of its own.
    std::fs::write(
        file,
        format!("main_scene={scene:?}\n{}", others.collect::<String>()),
    )
}

fn ask(question: &Question) -> Answer {
    println!("  asked: {}? The person says no.", question.question);
    Answer::Deny
}

fn audit(records: &[Record]) -> std::io::Result<()> {
    for record in records {
        println!(
            "  audit: {} {} by {}",
            record.decision,
            printable(&record.action),
            record.by
        );
    }
    Ok(())
}

/// Gives what the project file holds at the end.
async fn edit_a_project() -> Result<String, Failure> {
    let project = tempfile::tempdir()?;
    let file = project.path().join("project.godot");
    std::fs::write(&file, "main_scene=\"menu.tscn\"\nname=\"Demo\"\n")?;

    let host = Host::builder()
        .project(project.path())
        .settings(POLICY)
        .own_undo()
        .plugin("editor", PLUGIN)
        .interface(|linker| {
            example::editor::project::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
        })
        .approver(ask)
        .audit(audit)
        .build()?;

    println!("The structured setter goes ahead:");
    host.call(
        "editor_set_scene",
        json!({"path": "project.godot", "scene": "level1.tscn"}),
    )
    .await?;

    println!("Writing the same file as text asks:");
    let appended = host
        .call(
            "editor_append",
            json!({"path": "project.godot", "line": "broken"}),
        )
        .await;
    assert!(appended.is_err_and(|refusal| refusal.is_declined()));

    Ok(std::fs::read_to_string(file)?)
}

#[tokio::main]
async fn main() -> Result<(), Failure> {
    print!("project.godot:\n{}", edit_a_project().await?);
    Ok(())
}

#[tokio::test]
async fn only_the_structured_setter_changes_the_protected_file() {
    assert_eq!(
        edit_a_project().await.unwrap(),
        "main_scene=\"level1.tscn\"\nname=\"Demo\"\n"
    );
}
