//! What a reviewer says of an add-on: how it starts, what it needs, and its tools' tags. The program has no say.

use indexmap::IndexMap;
use portcullis_policy::{Digest, Rule, ToolTags, deserialize_needs};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

/// Stands for the folder that the archive was unpacked in.
pub(super) const OWN_FOLDER: &str = "${addon}";
pub(super) const PROJECT: &str = "${project}";

/// How a native add-on starts, and what it may do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Setup {
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) description: Option<String>,
    /// The program and its arguments. `${addon}` is the unpacked archive, and `${project}` is the project.
    #[serde(deserialize_with = "command")]
    pub(crate) command: Vec<String>,
    /// The most that it can ever be allowed: `fs`, `exec`, `net` and `env` rules.
    #[serde(default, deserialize_with = "deserialize_needs")]
    pub(super) needs: Vec<Rule>,
    /// The tools to offer, by the program's own names for them, with their tags. Any others are left out.
    pub(crate) tools: IndexMap<String, ToolTags>,
}

fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let words = Vec::<String>::deserialize(from)?;
    let program = words.first().map_or("", String::as_str);
    let is_known = |word: &String| {
        let rest = word.replace(OWN_FOLDER, "").replace(PROJECT, "");
        !rest.contains("${")
    };
    let is_findable = match program.strip_prefix(OWN_FOLDER) {
        Some(inside) => inside.starts_with('/') && inside.split('/').all(|part| part != ".."),
        None if program.contains("${") => false,
        None => program.starts_with('/') || !(program.is_empty() || program.contains(['/', ' '])),
    };
    if !words.iter().all(is_known) {
        Err(de::Error::custom(format!(
            "only {OWN_FOLDER} and {PROJECT} are filled in, in a command"
        )))
    } else if !is_findable {
        Err(de::Error::custom(format!(
            "a command is a list of words. The first is a program on PATH, an absolute path, or {OWN_FOLDER}/ and a file in the archive"
        )))
    } else {
        Ok(words)
    }
}

impl Setup {
    /// Of an archive together with this way of running it, since a yes to one way is none to another.
    pub(crate) fn digest_with(&self, archive: Digest) -> Digest {
        Digest::of(format!("{archive} {:?}", (&self.command, &self.needs, &self.tools)).as_bytes())
    }

    /// The program's path in the archive, unless it is one of the system's.
    #[cfg(feature = "installs")]
    pub(crate) fn own_program(&self) -> Option<&str> {
        let inside = self.command.first()?.strip_prefix(OWN_FOLDER)?;
        Some(inside.trim_start_matches('/'))
    }
}
