//! The error that tools return, and how other errors become one.

use std::{fmt, io};

/// The result of a tool, or of a request to the host.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something did not happen. A tool that returns one is reported as failed, with its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The policy forbids it, so trying again will not help.
    Denied(String),
    /// It needed a person's yes, and did not get one.
    Declined(String),
    /// It was allowed, and went wrong.
    Failed(String),
}

impl Error {
    /// An [`Error::Failed`] with this text.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// The text, whatever the kind.
    pub fn message(&self) -> &str {
        let (Self::Denied(text) | Self::Declined(text) | Self::Failed(text)) = self;
        text
    }

    /// The text, for adding to it without changing the kind.
    pub fn message_mut(&mut self) -> &mut String {
        let (Self::Denied(text) | Self::Declined(text) | Self::Failed(text)) = self;
        text
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// WASI can only say "permission denied". Where the policy was the cause, this recovers the host's
/// own refusal, so convert an error before doing anything else that could be refused.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if cfg!(target_os = "wasi")
            && error.kind() == io::ErrorKind::PermissionDenied
            && let Some(refusal) = crate::policy::last_refusal()
        {
            return refusal;
        }
        let text = error.to_string();
        // WASI's error numbers are not the host's, so they would only mislead.
        Self::failed(text.split(" (os error ").next().unwrap_or(&text))
    }
}

/// Says what a failure was about.
pub trait Context<T> {
    /// Puts `subject: ` before the text of a failure. A refusal already names its action, and is
    /// left as the host wrote it.
    ///
    /// ```
    /// use portcullis_sdk::{Context, Error};
    ///
    /// let result: Result<(), _> = Err(Error::failed("not found"));
    /// assert_eq!(result.context("a.txt"), Err(Error::failed("a.txt: not found")));
    /// ```
    fn context(self, subject: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, subject: impl fmt::Display) -> Result<T> {
        self.map_err(|error| match error.into() {
            Error::Failed(text) => Error::Failed(format!("{subject}: {text}")),
            refusal => refusal,
        })
    }
}
