//! The one error type: a message for a person, and a kind for a program.

use std::fmt::Display;
use std::path::Path;

use portcullis_policy::{ExtensionName, FileError};

/// What sort of thing went wrong. Each number is the `portcullis` program's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The tool failed, or the host could not do its own work.
    Failed = 1,
    /// The arguments or the settings are wrong.
    Usage = 2,
    /// There is no such tool, question or call.
    NotFound = 3,
    /// The policy denied it, or the person declined.
    Denied = 4,
    /// It needs an answer that it did not get.
    Unanswered = 5,
    /// Bytes are not the ones that were reviewed.
    Verification = 6,
    /// A limit was hit.
    Limit = 7,
}

/// Why something did not happen.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    declined: bool,
}

/// The result of anything that the host does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error whose message says what happened, why, and what to do next.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            kind,
            message,
            declined: false,
        }
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether a person said no, as opposed to the policy.
    pub fn is_declined(&self) -> bool {
        self.declined
    }

    pub(crate) fn declined(message: String) -> Self {
        Self {
            declined: true,
            ..Self::new(ErrorKind::Denied, message)
        }
    }

    /// The same error in other words.
    pub(crate) fn saying(&self, message: String) -> Self {
        Self { message, ..*self }
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message.to_string())
    }

    /// The refusal of a change whose record could not be written.
    pub(crate) fn unaudited(cause: impl Display) -> Self {
        let message =
            format!("Blocked: nothing may change while the audit cannot be written: {cause}");
        Self::new(ErrorKind::Denied, message)
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message.to_string())
    }

    /// Says that `what` was stopped at one of an extension's limits on size.
    pub(crate) fn over_size(what: &str, extension: &ExtensionName, key: &str, bytes: u64) -> Self {
        let size = if bytes.is_multiple_of(1 << 20) {
            format!("{} MiB", bytes >> 20)
        } else {
            format!("{bytes} bytes")
        };
        let message = format!(
            "{what} was stopped at its {key} limit of {size}. `extensions.{extension}.limits.{key}` in the settings raises it"
        );
        Self::new(ErrorKind::Limit, message)
    }

    /// For `map_err`: "cannot `verb` `path`: cause".
    pub(crate) fn at<E: Display>(verb: &str, path: &Path) -> impl Fn(E) -> Self {
        move |cause| Self::failed(format!("cannot {verb} {}: {cause}", path.display()))
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::usage(error)
    }
}
