//! Portcullis or ACT, set up with an echo guest, behind the same few methods.

use std::fs;
use std::process::Command;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::Bench;
use crate::client::{Call, Client};
use crate::peers::repository;
use crate::site::{Site, output};
use crate::timing::{Side, each, timed};

pub const ECHO: &[u8] = include_bytes!("../guests/built/echo.wasm");
/// The guest has no manifest, so this is all that it may reach.
pub const ECHO_MAY_READ: &str = "extensions: {echo: {needs: ['fs(read)']}}\n";

#[derive(Clone, Copy)]
pub enum Language {
    Rust,
    Python,
}

pub struct Contender {
    pub site: Site,
    /// For ACT, the component and its grants. Portcullis has them installed.
    component: Option<Vec<String>>,
}

/// Lines of prose, which JSON has to escape here and there.
pub fn text(bytes: usize) -> String {
    let line = "The quick brown fox jumps over the \"lazy\" dog, and then runs home to sleep.\n";
    line.chars().cycle().take(bytes).collect()
}

impl Contender {
    /// Ours, then ACT.
    pub fn both(bench: &Bench, language: Language) -> [Result<Self>; 2] {
        [Self::ours(bench, language), Self::act(bench, language)]
    }

    pub fn ours(bench: &Bench, language: Language) -> Result<Self> {
        let site = Site::new(&bench.program)?;
        match language {
            Language::Rust => {
                site.install("echo", ECHO)?;
                site.settings(ECHO_MAY_READ)?;
            }
            Language::Python => {
                let (built, packed) = (
                    bench.peers.our_python_guest()?,
                    site.home.join("packed.wasm"),
                );
                let mut pack = site.command(&["pack", "--wasm"]);
                pack.arg(built).arg("--out").arg(&packed);
                output(pack.current_dir(repository().join("tests/benches/guests/python")))?;
                site.install("echo", &fs::read(packed)?)?;
            }
        }
        Ok(Self {
            site,
            component: None,
        })
    }

    fn act(bench: &Bench, language: Language) -> Result<Self> {
        let site = Site::new(&bench.peers.act()?)?;
        // An absolute path to a file, which ACT cannot take for a name in a registry.
        let mut component = vec![bench.peers.act_guest(language)?.display().to_string()];
        if let Language::Rust = language {
            component.push(format!("--allow=fs={}/**:ro", site.project.display()));
        }
        let act = Self {
            site,
            component: Some(component),
        };
        // Fills its cache of compiled code, as an install does ours.
        act.one_shot("echo", json!({"text": "warm"}), "warm".into())(1)?;
        Ok(act)
    }

    pub fn tool(&self, name: &str) -> String {
        match self.component {
            Some(_) => name.to_owned(),
            None => format!("echo_{name}"),
        }
    }

    pub fn server(&self) -> Result<Command> {
        let Some(component) = &self.component else {
            return self.site.server(&["serve"]);
        };
        let mut command = self.site.server(&["run", "--mcp"])?;
        command.args(component);
        Ok(command)
    }

    pub fn client(&self) -> Result<Client> {
        Client::start(&mut self.server()?)
    }

    pub fn echo(&self, bytes: usize) -> Call {
        let sent = text(bytes);
        Call::new(&self.tool("echo"), json!({"text": sent}), move |got| {
            got == sent
        })
    }

    /// Makes a file of 4 KiB, and gives the call that reads it.
    pub fn read(&self, path: &str) -> Result<Call> {
        let content = text(4096);
        let path = self.site.write(path, &content)?;
        Ok(Call::new(
            &self.tool("read"),
            json!({"path": path}),
            move |got| got == content,
        ))
    }

    /// A new process for each call, from its start to its exit.
    pub fn one_shot<'a>(&self, tool: &str, arguments: Value, expected: String) -> Side<'a> {
        let mut command = self.site.command(&["call"]);
        command.args(self.component.iter().flatten());
        command.args([&self.tool(tool), "--args", &arguments.to_string()]);
        each(move || {
            let (time, got) = timed(|| output(&mut command))?;
            ensure!(
                got.trim_end() == expected.trim_end(),
                "a wrong result: `{got:.400}`"
            );
            Ok(time)
        })
    }
}

/// The side that `make` gives for each contender that could be set up.
pub fn sides<'a, const N: usize>(
    contenders: &'a [Result<Contender>; N],
    mut make: impl FnMut(&'a Contender) -> Result<Side<'a>>,
) -> [Result<Side<'a>>; N] {
    contenders
        .each_ref()
        .map(|contender| make(set_up(contender)?))
}

pub fn set_up(contender: &Result<Contender>) -> Result<&Contender> {
    contender.as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// The echo guest with a custom section added, which gives it another digest and size.
pub fn padded_echo(padding: &[u8]) -> Vec<u8> {
    let section = wasm_encoder::CustomSection {
        name: "padding".into(),
        data: padding.into(),
    };
    let mut component = ECHO.to_vec();
    wasm_encoder::ComponentSection::append_to_component(&section, &mut component);
    component
}
