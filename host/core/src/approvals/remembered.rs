//! Remembered answers. They are data, not patterns, so each covers only what its question showed.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use portcullis_policy::{Access, Action, Digest, ExecAction, Places, printable};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::want::path_text;
use super::{Approvals, Want};
use crate::Result;
use crate::call::Call;
use crate::database::Stop;
use crate::plugin::Plugin;

/// How a question speaks of the command that it shows.
const THESE_ARGUMENTS: &str = "exactly these arguments";

/// A kind of action. Its JSON is the key that it is stored under, so its shape is part of the database's format.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Scope<'a> {
    FilesIn(Access, &'a Path),
    Beneath(Access, &'a Path),
    Subcommand(&'a Path, &'a str),
    /// Arguments can hold a token, so only their hash is kept.
    Command(&'a Path, Digest),
    Host(Option<&'a str>, String),
    Tool(&'a str, Option<&'a str>),
}

impl<'a> Scope<'a> {
    fn of(want: &'a Want) -> Option<Self> {
        Some(match &want.action {
            Action::Fs(file) if want.beneath => Self::Beneath(file.access, &file.path),
            Action::Fs(file) => Self::FilesIn(file.access, file.path.parent()?),
            Action::Exec(program) => match subcommand(program) {
                Some(subcommand) => Self::Subcommand(&program.program, subcommand),
                None => Self::Command(
                    &program.program,
                    Digest::of(&serde_json::to_vec(&program.args).ok()?),
                ),
            },
            Action::Net(request) => Self::Host(request.method(), request.origin()),
            Action::Call(call) => Self::Tool(&call.tool, call.operation.as_deref()),
            Action::Env(_) | Action::Install(_) => return None,
        })
    }

    /// Every scope that would cover `want`.
    fn covering(want: &'a Want) -> Vec<Self> {
        let Action::Fs(file) = &want.action else {
            return Vec::from_iter(Self::of(want));
        };
        let levels = [Access::Read, Access::Write, Access::Delete]
            .into_iter()
            .filter(|access| *access >= file.access);
        let folder = file.path.parent().filter(|_| !want.beneath);
        let at_level = |access| {
            let beneath = file
                .path
                .ancestors()
                .map(move |folder| Self::Beneath(access, folder));
            folder
                .map(|folder| Self::FilesIn(access, folder))
                .into_iter()
                .chain(beneath)
        };
        levels.flat_map(at_level).collect()
    }

    fn key(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    fn text(&self, places: &Places) -> String {
        let verbs = |access: &Access| match access {
            Access::Read => "read",
            Access::Write => "read and write",
            Access::Delete => "read, write and delete",
        };
        let folder = |path: &Path| match places.project.as_deref() == Some(path) {
            true => "the project's top folder".to_owned(),
            false => path_text(path, places),
        };
        let text = match self {
            Self::FilesIn(access, path) => {
                format!("{} files directly in {}", verbs(access), folder(path))
            }
            Self::Beneath(access, path) => {
                format!("{} everything in {}", verbs(access), folder(path))
            }
            Self::Subcommand(program, word) => format!(
                "run {} {word} with any further arguments",
                places.show(program)
            ),
            Self::Command(program, hash) => format!(
                "run {} with {THESE_ARGUMENTS} (#{:.8})",
                places.show(program),
                hash.to_string()
            ),
            Self::Host(Some(method), origin) => format!("send {method} to {origin}"),
            Self::Host(None, origin) => format!("connect to {origin}"),
            Self::Tool(tool, Some(operation)) => format!("run its tool {tool} ({operation})"),
            Self::Tool(tool, None) => format!("run its tool {tool}"),
        };
        printable(&text).into_owned()
    }
}

/// A plain first word, such as git's `status`. After an option we cannot tell a subcommand from the option's value.
fn subcommand(program: &ExecAction) -> Option<&str> {
    let word = program.args.first().filter(|_| !program.runs_anything())?;
    let plain = word.len() <= 20
        && !word.is_empty()
        && !word.starts_with('-')
        && word
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    plain.then_some(word)
}

/// A list cannot show arguments that were not kept. It gives the time, at which the audit has the command.
fn stored_text(key: &str, text: &str, now: i64) -> String {
    match text.rsplit_once(THESE_ARGUMENTS) {
        Some((before, hash)) if key.starts_with(r#"{"command":"#) => {
            let time = Timestamp::from_second(now).unwrap_or_default();
            let time = time.to_zoned(TimeZone::system()).strftime("%F at %T");
            format!("{before}exactly the arguments that you allowed on {time}{hash}")
        }
        _ => text.to_owned(),
    }
}

/// What one Remember would store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scopes {
    project: PathBuf,
    extension: String,
    digest: Digest,
    /// Each scope's key and text.
    scopes: Vec<(String, String)>,
}

impl Scopes {
    pub(super) fn of(call: &Call, wants: &[Want]) -> Option<Self> {
        // More than a person would read before saying yes.
        const MAX_SCOPES: usize = 8;
        let mut scopes = Vec::new();
        for want in wants {
            let scope = Scope::of(want).filter(|_| want.is_routine(want.by()))?;
            let entry = (
                scope.key()?,
                format!("{} may {}", call.plugin().name(), scope.text(call.places())),
            );
            if !scopes.contains(&entry) {
                (scopes.len() < MAX_SCOPES).then(|| scopes.push(entry))?;
            }
        }
        let project = call.project().to_str()?.into();
        Some(Self {
            project,
            extension: call.plugin().name().to_string(),
            digest: call.plugin().answers_key(),
            scopes,
        })
    }

    /// That an author's own file may run at all.
    #[cfg(feature = "installs")]
    pub(crate) fn of_dev(project: &Path, plugin: &Plugin, text: String) -> Self {
        Self {
            project: project.to_string_lossy().as_ref().into(),
            extension: plugin.name().to_string(),
            digest: plugin.answers_key(),
            scopes: vec![(r#""dev""#.to_owned(), text)],
        }
    }

    pub(super) fn text(&self) -> String {
        let texts: Vec<_> = self.scopes.iter().map(|(_, text)| text.as_str()).collect();
        format!("{}, in this project", texts.join("; "))
    }

    pub(super) fn remember(&self, database: &Connection, now: i64) -> Result<(), Stop> {
        for (scope, text) in &self.scopes {
            database.execute(
                "INSERT OR IGNORE INTO remembered VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
                params![
                    self.project.to_str(),
                    self.extension,
                    self.digest.to_string(),
                    scope,
                    stored_text(scope, text, now),
                    now
                ],
            )?;
        }
        Ok(())
    }
}

/// An answer that the person asked us to remember.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Remembered {
    /// What it allows. [`Approvals::forget`] takes this.
    pub text: String,
    /// The project that it holds in.
    pub project: String,
    /// The extension that it was given to.
    pub extension: String,
    /// The version of that extension's code that it holds for.
    pub digest: String,
    /// When it was given.
    pub created: Timestamp,
}

impl Approvals {
    /// The remembered answers of one project, or of all, newest first.
    pub fn remembered(&self, project: Option<&Path>) -> Result<Vec<Remembered>> {
        self.database.read(|database| {
            let mut query = database.prepare(
                "SELECT text, project, extension, digest, created FROM remembered WHERE ?1 IS NULL OR project = ?1 ORDER BY created DESC, text",
            )?;
            let rows = query.query_map([project.map(Path::to_string_lossy)], |row| {
                let (text, project, extension, digest, created) = row.try_into()?;
                Ok(Remembered { text, project, extension, digest, created: Timestamp::from_second(created).unwrap_or_default() })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// Takes back a remembered answer. Returns whether there was one.
    pub fn forget(&self, project: &Path, text: &str) -> Result<bool> {
        let forget = "DELETE FROM remembered WHERE project = ?1 AND text = ?2";
        self.database.read(|database| {
            Ok(database.execute(forget, params![project.to_string_lossy(), text])? > 0)
        })
    }

    #[cfg(feature = "installs")]
    pub(crate) fn keep(&self, scopes: &Scopes) -> Result<()> {
        self.database
            .write(|database| scopes.remember(database, self.now()))
    }

    #[cfg(feature = "installs")]
    pub(crate) fn holds(&self, scopes: &Scopes) -> Result<bool> {
        let keys = scopes.scopes.iter().map(|(key, _)| key.clone());
        self.holds_any(&scopes.project, &scopes.extension, scopes.digest, keys)
    }

    pub(crate) fn remembers(&self, project: &Path, plugin: &Plugin, want: &Want) -> Result<bool> {
        let keys = Scope::covering(want)
            .into_iter()
            .filter_map(|scope| scope.key());
        self.holds_any(project, plugin.name().as_str(), plugin.answers_key(), keys)
    }

    fn holds_any(
        &self,
        project: &Path,
        extension: &str,
        digest: Digest,
        keys: impl Iterator<Item = String>,
    ) -> Result<bool> {
        self.database.read(|database| {
            let mut query =
                database.prepare_cached("SELECT 1 FROM remembered WHERE project = ?1 AND extension = ?2 AND digest = ?3 AND scope = ?4")?;
            let digest = digest.to_string();
            for key in keys {
                if query.exists(params![project.to_str(), extension, digest, key])? {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}
