//! What is decided: the call of a tool, one effect of it, or an install.

use std::borrow::Cow;
use std::path::PathBuf;

use crate::message::shortened;
use crate::request::known_method;
use crate::rule::{CAPABILITIES, leading_word, split_brackets};
use crate::{Access, Extension, Invalid, NetAction, Places, Risk, printable, wrappers};

/// Something that an extension wants to do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Use a file or folder.
    Fs(FsAction),
    /// Start a program.
    Exec(ExecAction),
    /// Send a request or open a tunnel.
    Net(NetAction),
    /// See the environment variable of this name.
    Env(String),
    /// Start a tool.
    Call(CallAction),
    /// Make the code so described runnable.
    Install(String),
}

/// An operation on one path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FsAction {
    /// What is done to it.
    pub access: Access,
    /// The absolute path, with links resolved.
    pub path: PathBuf,
    /// Other absolute spellings that it was reached by. They can only make the decision stricter.
    pub aliases: Vec<PathBuf>,
}

/// The start of a program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExecAction {
    /// The program as typed.
    pub name: String,
    /// The absolute path where it was found, or just the name if it was not.
    pub program: PathBuf,
    /// The same with links resolved.
    pub real: PathBuf,
    /// It is a bare name, looked up on the host's `PATH`.
    pub on_path: bool,
    /// The arguments after the program.
    pub args: Vec<String>,
}

impl ExecAction {
    /// Whether it is a shell, interpreter or wrapper, whose arguments can name any code.
    pub fn runs_anything(&self) -> bool {
        self.file_names()
            .any(|name| wrappers::runs_anything(name, &self.args))
    }

    /// Each different file name that the program goes by.
    pub(crate) fn file_names(&self) -> impl Iterator<Item = &str> {
        let typed = wrappers::file_name(&self.name);
        let found = [&self.program, &self.real]
            .into_iter()
            .filter_map(|path| path.file_name()?.to_str());
        [typed]
            .into_iter()
            .chain(found.filter(move |name| *name != typed))
    }
}

/// The call of a tool.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CallAction {
    /// The tool's public name.
    pub tool: String,
    /// The value of its operation parameter.
    pub operation: Option<String>,
    /// The value of its main parameter.
    pub argument: Option<String>,
}

impl Action {
    /// The action as a person writes it, safe to print: `fs(read:./a.txt)`, `exec(git status)`.
    pub fn text(&self, places: &Places) -> String {
        let text = match self {
            Self::Fs(fs) => format!("fs({}:{})", fs.access, places.show(&fs.path)),
            Self::Exec(exec) => {
                let words: Vec<_> = [&exec.name]
                    .into_iter()
                    .chain(&exec.args)
                    .map(|word| as_word(word))
                    .collect();
                format!("exec({})", words.join(" "))
            }
            Self::Net(net) => format!("net({net})"),
            Self::Env(name) => format!("env({name})"),
            Self::Call(call) => call_text(
                &call.tool,
                call.operation.as_deref(),
                call.argument.as_deref(),
            ),
            Self::Install(what) => format!("install({what})"),
        };
        printable(&text).into_owned()
    }

    /// The lowest tag under which a tool may do this.
    pub(crate) fn risk(&self) -> Risk {
        match self {
            Self::Fs(FsAction {
                access: Access::Write,
                ..
            }) => Risk::Write,
            Self::Fs(FsAction {
                access: Access::Delete,
                ..
            }) => Risk::Destructive,
            Self::Exec(_) => Risk::Execute,
            Self::Net(net) => net.risk(),
            Self::Fs(_) | Self::Env(_) | Self::Call(_) | Self::Install(_) => Risk::Read,
        }
    }
}

pub(crate) fn call_text(tool: &str, operation: Option<&str>, argument: Option<&str>) -> String {
    match (operation, argument) {
        (Some(operation), Some(argument)) => format!("{tool}({operation}:{argument})"),
        (Some(one), None) | (None, Some(one)) => format!("{tool}({one})"),
        (None, None) => tool.to_owned(),
    }
}

/// Quotes a word only where the reader could not otherwise tell its ends.
fn as_word(word: &str) -> Cow<'_, str> {
    let plain = !word.is_empty()
        && !word.starts_with('#')
        && !word.contains(|c: char| c.is_whitespace() || "'\"\\".contains(c));
    if plain {
        word.into()
    } else {
        single_quoted(word).into()
    }
}

/// One word for a POSIX shell.
pub(crate) fn single_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// An action as typed, before the host has resolved its path or program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Written {
    /// `fs(read:./a.txt)`
    Fs {
        /// The operation.
        access: Access,
        /// The path as typed, which may start with `~/` or be relative.
        path: String,
    },
    /// `exec(git status)`
    Exec {
        /// The program and its arguments. There is at least one.
        words: Vec<String>,
    },
    /// An action that needs no resolving.
    Other(Action),
}

impl Written {
    /// Reads an action of `extension`. It is written like a rule, but `*` is just a character.
    pub fn parse(text: &str, extension: &Extension) -> Result<Self, Invalid> {
        Self::read(text.trim(), extension)
            .map_err(|why| Invalid(format!("in the action `{}`: {}", shortened(text), why.0)))
    }

    fn read(text: &str, extension: &Extension) -> Result<Self, Invalid> {
        let (name, inside) = split_brackets(text)?;
        let inside = inside.unwrap_or("");
        let example = |example: &str| Invalid(format!("write it as in `{example}`"));
        Ok(match name {
            "fs" => match leading_word(inside).filter(|(_, path)| !path.is_empty()) {
                Some((access, path)) => Self::Fs {
                    access: access.parse()?,
                    path: path.to_owned(),
                },
                None => return Err(example("fs(read:./a.txt)")),
            },
            "exec" => {
                let words = shlex::split(inside).filter(|words| !words.is_empty());
                Self::Exec {
                    words: words.ok_or_else(|| example("exec(git commit -m 'A message')"))?,
                }
            }
            "net" if inside.is_empty() => return Err(example("net(GET:https://example.com/x)")),
            "net" => Self::Other(Action::Net(read_net(inside)?)),
            "env" if inside.is_empty() => return Err(example("env(HOME)")),
            "env" => Self::Other(Action::Env(inside.to_owned())),
            "install" => Self::Other(Action::Install(inside.to_owned())),
            _ => Self::Other(Action::Call(read_call(name, inside, extension)?)),
        })
    }
}

/// `host:port` alone is a tunnel. Otherwise the method defaults to GET, and the scheme to https.
fn read_net(text: &str) -> Result<NetAction, Invalid> {
    let (method, target) = match leading_word(text) {
        Some((word, rest)) if known_method(word).is_some() || rest.contains("://") => {
            (Some(word), rest)
        }
        _ => (None, text),
    };
    match (method, target.rsplit_once(':')) {
        _ if target.contains("://") => NetAction::request(method.unwrap_or("GET"), target),
        (None, Some((host, port))) if let Ok(port) = port.parse() => NetAction::tunnel(host, port),
        _ => NetAction::request(method.unwrap_or("GET"), &format!("https://{target}")),
    }
}

fn read_call(name: &str, inside: &str, extension: &Extension) -> Result<CallAction, Invalid> {
    let (tool, names) = (name.replace('-', "_"), extension.public_names());
    let Some((_, (_, tags))) = names
        .iter()
        .zip(&extension.tools)
        .find(|(known, _)| **known == tool)
    else {
        let known = names.iter().map(String::as_str).chain(CAPABILITIES);
        return Err(Invalid::unknown("tool or capability", name, known));
    };
    let (operation, argument) = tags.split_operation(inside);
    let argument = (!argument.is_empty()).then(|| argument.to_owned());
    Ok(CallAction {
        tool,
        operation: operation.map(str::to_owned),
        argument,
    })
}
