//! Why a file operation did not happen, and how WASI says so.

use rustix::io::Errno;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;

use crate::Error;

pub(crate) enum FsError {
    Refused(Error),
    Os(std::io::Error),
}

impl From<Error> for FsError {
    fn from(refusal: Error) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Errno> for FsError {
    fn from(errno: Errno) -> Self {
        Self::Os(errno.into())
    }
}

impl From<std::io::Error> for FsError {
    fn from(error: std::io::Error) -> Self {
        Self::Os(error)
    }
}

impl From<FsError> for wasmtime_wasi::p2::FsError {
    fn from(error: FsError) -> Self {
        match error {
            FsError::Refused(_) => ErrorCode::Access.into(),
            FsError::Os(error) => ErrorCode::from(error).into(),
        }
    }
}

impl FsError {
    /// As an error of the host's own, about the path that the guest gave.
    pub(crate) fn about(self, path: &str) -> Error {
        match self {
            Self::Refused(refusal) => refusal,
            Self::Os(cause) => Error::failed(format!("{path}: {cause}")),
        }
    }
}
