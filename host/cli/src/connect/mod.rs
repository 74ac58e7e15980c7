//! `portcullis connect`: puts our server into an MCP client's settings for this project.

mod jsonc;
mod toml;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use portcullis::Result;
use portcullis::admin::{Admin, read_file, replace_file};
use portcullis::policy::{Mode, Settings, edit};
use serde_json::{Value, json};

use crate::{failed, print, usage};

/// What our entry is called in every client.
const NAME: &str = "portcullis";
const HOME_VARIABLE: &str = "PORTCULLIS_HOME";
const BOM: char = '\u{feff}';
/// Codex would otherwise give up on a call before an answer, or a program, has had its time.
const CODEX_TIMEOUT_SECONDS: u32 = 720;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  portcullis connect claude-code\n  portcullis --profile review connect cursor"
)]
pub struct Connect {
    /// The client whose project settings get our entry
    client: Client,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
}

/// A kind of settings file. An edit changes no byte but those of our entry. An error says what is wrong in the file.
trait Format {
    /// Our entry, if there is one.
    fn entry(&self, text: &str) -> Result<Option<Value>, String>;
    fn add(&self, text: &str, entry: &Value) -> Result<String, String>;
    /// Sets the value that these keys lead to in our entry.
    fn set(&self, text: &str, keys: &[&str], value: &Value) -> Option<String>;
}

impl Client {
    /// Each file is a protected name in the policy, since what it names runs unconfined.
    fn settings(self) -> (&'static str, &'static dyn Format) {
        match self {
            Self::ClaudeCode => (".mcp.json", &jsonc::Servers("mcpServers")),
            Self::Cursor => (".cursor/mcp.json", &jsonc::Servers("mcpServers")),
            Self::Vscode => (".vscode/mcp.json", &jsonc::Servers("servers")),
            Self::Codex => (".codex/config.toml", &toml::Servers),
        }
    }

    fn next_step(self) -> &'static str {
        match self {
            Self::ClaudeCode => {
                "Start Claude Code in this project, and approve the server when it asks."
            }
            Self::Cursor => {
                "Open this project in Cursor, and turn the server on in its MCP settings."
            }
            Self::Vscode => {
                "Open this project in VS Code, and start the server from “MCP: List Servers”."
            }
            Self::Codex => {
                "Start Codex in this project. It reads this file only in a project that you have trusted there."
            }
        }
    }
}

/// How the client is to start us.
struct Launch {
    program: String,
    project: String,
    profile: Option<String>,
    /// Clients do not all pass their environment on, and another home would mean another policy.
    home: Option<String>,
}

impl Connect {
    pub fn run(self, admin: Admin<'_>, profile: Option<String>) -> Result<()> {
        let project = admin.current()?.policy().places().project.clone();
        let project = project.ok_or_else(|| {
            usage("this folder is in no project: go into one, or name it with -C")
        })?;
        let launch = Launch {
            program: plain(&std::env::current_exe().map_err(failed)?)?,
            project: plain(&project)?,
            profile,
            home: std::env::var_os(HOME_VARIABLE)
                .filter(|home| !home.is_empty())
                .map(|_| plain(admin.home.path()))
                .transpose()?,
        };
        let (name, format) = self.client.settings();
        let file = project.join(name);
        let refuse =
            |why: String| usage(format!("{}: {why}\n  Nothing was changed.", file.display()));
        let old = read(&project, name).map_err(refuse)?;
        let text = old.trim_start_matches(BOM);
        let new = old[..old.len() - text.len()].to_owned()
            + &launch.put_in(text, format, self.client).map_err(refuse)?;

        if set_mode_if_none(admin)? {
            print::line(format!(
                "Set the mode to {}: deletes, programs and the network ask first.",
                Mode::SafeEdit
            ))?;
        }
        if new == old {
            let kept = if launch.profile.is_none() && text.contains("\"--profile") {
                " Its profile stays: edit the file to change that."
            } else {
                ""
            };
            return print::line(format!("{} already has {NAME}.{kept}", file.display()));
        }
        replace_file(&file, new.as_bytes())?;
        print::line(format!(
            "Wrote {NAME} into {}.\n{}",
            file.display(),
            self.client.next_step()
        ))
    }
}

impl Launch {
    fn put_in(&self, text: &str, format: &dyn Format, client: Client) -> Result<String, String> {
        let old = format.entry(text)?;
        let mut wanted = vec![
            (vec!["command"], json!(self.program)),
            (vec!["args"], json!(self.args(old.as_ref())?)),
        ];
        wanted.extend(
            self.home
                .iter()
                .map(|home| (vec!["env", HOME_VARIABLE], json!(home))),
        );
        let has = |entry: &Value, (keys, value): &(Vec<&str>, Value)| {
            keys.iter().fold(entry, |entry, key| &entry[key]) == value
        };

        let new = match &old {
            Some(old) => {
                let mut stale = wanted.iter().filter(|field| !has(old, field));
                stale.try_fold(text.to_owned(), |text, (keys, value)| {
                    format.set(&text, keys, value)
                })
            }
            None => {
                let mut entry = if client == Client::Codex {
                    json!({"tool_timeout_sec": CODEX_TIMEOUT_SECONDS})
                } else {
                    json!({"type": "stdio"})
                };
                for (keys, value) in &wanted {
                    *keys.iter().fold(&mut entry, |entry, key| &mut entry[key]) = value.clone();
                }
                Some(format.add(text, &entry)?)
            }
        };
        // Read back as the client would, which also catches a key that the file has twice.
        let is_right = |new: &String| {
            format
                .entry(new)
                .ok()
                .flatten()
                .is_some_and(|entry| wanted.iter().all(|field| has(&entry, field)))
        };
        new.filter(is_right).ok_or_else(|| match old {
            Some(_) => format!("its `{NAME}` entry cannot be brought up to date as it is written. Remove the entry, and connect again"),
            None => "it lists its servers twice, or in a way that cannot be added to".to_owned(),
        })
    }

    /// The arguments of an earlier entry stay, so that connecting again never drops a profile.
    fn args(&self, old: Option<&Value>) -> Result<Vec<String>, String> {
        let mut args = vec!["serve".to_owned()];
        if let Some(old) = old {
            let program = old["command"].as_str().map(Path::new);
            let is_us = program.is_some_and(|program| {
                program.ends_with(NAME) || program == Path::new(&self.program)
            });
            let theirs = serde_json::from_value::<Vec<String>>(old["args"].clone())
                .ok()
                .filter(|theirs| is_us && theirs.contains(&args[0]));
            args = theirs.ok_or_else(|| format!("its `{NAME}` entry does not run `{NAME} serve`. Rename or remove the entry, and connect again"))?;
        }
        for (option, value) in self
            .profile
            .iter()
            .map(|profile| ("--profile", profile))
            .chain([("-C", &self.project)])
        {
            let given = args.iter().position(|arg| arg.starts_with(option));
            let place = given.map_or(0..0, |at| {
                at..args.len().min(at + 1 + usize::from(args[at] == option))
            });
            args.splice(place, [option.to_owned(), value.clone()]);
        }
        Ok(args)
    }
}

/// A path that every client will take as it is written.
fn plain(path: &Path) -> Result<String> {
    let text = path.to_str().filter(|text| !text.contains("${"));
    text.map(str::to_owned).ok_or_else(|| {
        usage(format!(
            "clients would misread {}, which holds `${{` or is not UTF-8: rename it",
            path.display()
        ))
    })
}

/// A cloned link could send our write anywhere, or keep the entry in a file that is not protected.
fn read(project: &Path, name: &str) -> Result<String, String> {
    let parts = Path::new(name).ancestors().map(|part| project.join(part));
    if let Some(link) = parts
        .collect::<Vec<PathBuf>>()
        .iter()
        .find(|part| part.is_symlink())
    {
        return Err(format!(
            "{} is a link. Put the settings in the project itself",
            link.display()
        ));
    }
    let bytes = read_file(&project.join(name)).map_err(|cause| cause.to_string())?;
    String::from_utf8(bytes.unwrap_or_default()).map_err(|bytes| {
        match encoding_rs::Encoding::for_bom(bytes.as_bytes()) {
            Some((encoding, 2)) => format!("it is in {}. Save it as UTF-8", encoding.name()),
            _ => "it is not valid UTF-8. Save it as UTF-8".to_owned(),
        }
    })
}

/// With a mode in our settings, a `--mode` that finds its way into the client's file has no effect.
fn set_mode_if_none(admin: Admin<'_>) -> Result<bool> {
    let file = admin.home.settings();
    admin
        .settings()
        .edit(&file, |bytes| match Settings::parse(&file, bytes)?.mode() {
            Some(_) => Ok(None),
            None => edit::set_mode(&file, bytes, Mode::SafeEdit).map(Some),
        })
}
