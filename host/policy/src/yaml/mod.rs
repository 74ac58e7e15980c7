//! The one YAML reader. It keeps the position of every value, for messages and for edits.

mod deserializer;
mod encoding;
mod events;
mod shapes;
mod tree;

use std::path::Path;

use serde::de::DeserializeOwned;

pub(crate) use encoding::Encoding;
pub(crate) use shapes::{Located, TextOrMap, present};
pub(crate) use tree::{Node, Value};

use crate::FileError;

/// Reads a YAML file as a `T`.
///
/// The file may be UTF-8 or UTF-16, with any line ends. Repeated keys are refused, and so are
/// files over 8 MiB, nesting over 64 levels, and aliases that multiply the file's size.
pub fn read_yaml<T: DeserializeOwned>(file: &Path, bytes: &[u8]) -> Result<T, FileError> {
    Document::parse(file, bytes)?.read()
}

/// A parsed file, with the text that its nodes point into.
pub(crate) struct Document<'a> {
    pub file: &'a Path,
    pub text: String,
    pub encoding: Encoding,
    pub root: Node,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a Path, bytes: &[u8]) -> Result<Self, FileError> {
        let (text, encoding) = encoding::decode(bytes).map_err(|fault| fault.of(file))?;
        let root = tree::parse(&text).map_err(|fault| fault.of(file))?;
        Ok(Self {
            file,
            text,
            encoding,
            root,
        })
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        T::deserialize(&self.root).map_err(|fault| fault.or_at(self.root.line).of(self.file))
    }
}

/// What is wrong, before it is known in which file.
#[derive(Debug, thiserror::Error)]
#[error("{what}")]
pub(crate) struct Fault {
    line: Option<usize>,
    what: String,
}

impl Fault {
    fn new(what: impl ToString) -> Self {
        Self {
            line: None,
            what: what.to_string(),
        }
    }

    /// Gives it a line, unless something nearer to the cause already has.
    fn or_at(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    fn of(self, file: &Path) -> FileError {
        FileError::new(file, self.line, self.what)
    }
}

/// The line that the byte after `before` is on.
fn line_after(before: &[u8]) -> usize {
    1 + before.iter().filter(|byte| **byte == b'\n').count()
}
