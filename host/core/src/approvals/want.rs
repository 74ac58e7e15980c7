//! An action that a call wants to take, and how it reads in a question.

use std::path::{Path, PathBuf};

use portcullis_policy::{Access, Action, By, Decision, ExecAction, Places, Verdict, printable};

const UNCONFINED: &str = " (unconfined: it can do anything that you can)";

#[derive(Clone)]
pub(crate) struct Want {
    pub(crate) action: Action,
    /// The action is on a folder and everything in it.
    pub(crate) beneath: bool,
    pub(crate) manner: Manner,
    /// A program that this kernel cannot confine, which asks in every mode.
    pub(crate) unconfined: bool,
    /// A diff, or the like, for the question to show.
    pub(crate) detail: Option<String>,
    /// The state of the file that the diff was made from.
    pub(crate) stamp: Option<String>,
    /// The verdict that asks, once it has been judged.
    pub(crate) verdict: Option<Verdict>,
}

/// The policy has one level for every way to lose a file. A question names the way, and a yes covers no other.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Manner {
    Any,
    Overwrite,
    MoveTo(PathBuf),
}

impl From<Action> for Want {
    fn from(action: Action) -> Self {
        Self {
            action,
            beneath: false,
            manner: Manner::Any,
            unconfined: false,
            detail: None,
            stamp: None,
            verdict: None,
        }
    }
}

impl Want {
    /// An action that leaves a file in place. If that needs `delete`, it is an overwrite.
    pub(crate) fn in_place(want: impl Into<Self>) -> Self {
        let mut want = want.into();
        if matches!(&want.action, Action::Fs(file) if file.access == Access::Delete) {
            want.manner = Manner::Overwrite;
        }
        want
    }

    /// Whether the phrase of `other` says all that there is to say of this: that something arrives there.
    pub(super) fn is_arrival_of(&self, other: &Self) -> bool {
        matches!((&self.action, &other.manner), (Action::Fs(file), Manner::MoveTo(to))
            if file.path == *to && file.access == Access::Write && self.is_routine(self.by()))
    }

    /// The policy's verdict, made an ask if it allows something unconfined.
    pub(crate) fn at_least(&self, mut verdict: Verdict) -> Verdict {
        if self.unconfined {
            verdict.decision = verdict.decision.max(Decision::Ask);
        }
        verdict
    }

    pub(crate) fn by(&self) -> By {
        self.verdict.as_ref().map_or(By::Rule, |verdict| verdict.by)
    }

    /// Whether only the mode asks about it. No other ask can be remembered or auto-approved.
    pub(crate) fn is_routine(&self, by: By) -> bool {
        by == By::Mode && !self.unconfined
    }

    /// Completes "files wants to …". The guest chose the names in it, so they are escaped and, if odd, quoted.
    pub(super) fn phrase(&self, places: &Places) -> String {
        let protected = if self.by() == By::Protected {
            " (protected)"
        } else {
            ""
        };
        let phrase = match &self.action {
            Action::Fs(file) => {
                let all = if self.beneath {
                    " and everything in it"
                } else {
                    ""
                };
                let path = path_text(&file.path, places);
                match &self.manner {
                    Manner::Any => format!("{} {path}{all}", file.access),
                    Manner::Overwrite => format!("overwrite {path}{all}"),
                    Manner::MoveTo(to) => {
                        return printable(&format!(
                            "move {path}{protected}{all} to {}",
                            path_text(to, places)
                        ))
                        .into_owned();
                    }
                }
            }
            Action::Exec(program) => {
                let caution = match (self.unconfined, program.runs_anything()) {
                    (true, _) => UNCONFINED,
                    (false, true) => " (which can run anything)",
                    (false, false) => "",
                };
                format!("run `{}`{caution}", shorten(&command_line(program)))
            }
            Action::Net(request) => request_phrase(request),
            Action::Call(call) => {
                let operation = call
                    .operation
                    .iter()
                    .map(|operation| format!(" ({})", quoted(operation)));
                let argument = call
                    .argument
                    .iter()
                    .map(|argument| format!(" with {:?}", shorten(argument)));
                let caution = if self.unconfined { UNCONFINED } else { "" };
                format!(
                    "run its tool {}{}{caution}",
                    call.tool,
                    operation.chain(argument).collect::<String>()
                )
            }
            other => format!("use {}", other.text(places)),
        };
        format!("{}{protected}", printable(&phrase))
    }

    /// What does not fit in the sentence.
    pub(super) fn full_text(&self) -> Option<String> {
        match &self.action {
            Action::Exec(program) => Some(format!("$ {}", printable(&command_line(program)))),
            _ => self.detail.clone(),
        }
    }

    /// Like questions are those that one Deny answers for the rest of a call.
    pub(super) fn group(&self) -> Group {
        match &self.action {
            Action::Fs(file) => Group::Files(file.access),
            Action::Exec(_) => Group::Programs,
            Action::Net(_) => Group::Network,
            _ => Group::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group {
    Files(Access),
    Programs,
    Network,
    Other,
}

fn request_phrase(request: &portcullis_policy::NetAction) -> String {
    let phrase = match request.method().zip(request.path()) {
        Some((method, path)) => format!("send {method} to {}{}", request.origin(), shorten(path)),
        None => format!("connect to {}", request.origin()),
    };
    match request.addresses() {
        [] => phrase,
        addresses => format!("{phrase}, which is at {}", shorten(&addresses.join(", "))),
    }
}

pub(super) fn path_text(path: &Path, places: &Places) -> String {
    let shown = places.show(path);
    // Without its `./`, a name in the project could pass for one in the home folder.
    let bare = shown
        .strip_prefix("./")
        .filter(|rest| !rest.is_empty() && !rest.starts_with('~'));
    quoted(bare.unwrap_or(&shown))
}

/// Quotes text that could otherwise pass for the host's own words.
fn quoted(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "/.-_~+@=:%".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.to_owned()
    } else {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    }
}

fn command_line(program: &ExecAction) -> String {
    let words = std::iter::once(&program.name).chain(&program.args);
    words.map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
}

fn shorten(text: &str) -> String {
    const MAX_CHARS: usize = 160;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
