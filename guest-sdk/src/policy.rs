//! Settles permission ahead of time.
//!
//! None of this is needed for safety, because every effect is judged when it happens. It lets a
//! tool turn several effects into one question, and leave out what it may not touch.
//!
//! ```no_run
//! use portcullis_sdk::policy::{self, Action};
//!
//! policy::request(&[Action::delete("old.txt"), Action::write("new.txt")])?;
//! std::fs::rename("old.txt", "new.txt")?;
//! # Ok::<(), portcullis_sdk::Error>(())
//! ```

use std::{fs::Metadata, io, path::Path};

use crate::host::policy::{self, Access, File, HttpRequest};
use crate::{Error, Result};

/// As many links in a row as Linux follows.
const MAX_LINKS: usize = 40;

/// An effect to be judged. Relative paths start in the caller's folder.
/// [`Command::action`](crate::process::Command::action) makes one for a program.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Action(pub(crate) policy::Action);

impl Action {
    fn file(access: Access, path: String) -> Self {
        Self(policy::Action::Fs(File {
            access,
            path,
            recursive: false,
            content: None,
        }))
    }

    /// Reading a file, or listing a folder.
    pub fn read(path: impl Into<String>) -> Self {
        Self::file(Access::Read, path.into())
    }

    /// Creating or editing a file. This includes reading it.
    pub fn write(path: impl Into<String>) -> Self {
        Self::file(Access::Write, path.into())
    }

    /// Removing a file or renaming it away. This includes writing it.
    pub fn delete(path: impl Into<String>) -> Self {
        Self::file(Access::Delete, path.into())
    }

    /// Writing a file from the start, which deletes its old content unless it is known to be new.
    /// A link is written through, so this is about its target, where `delete` is about the link.
    pub fn overwrite(path: impl Into<String>) -> Self {
        let mut path = path.into();
        for _ in 0..MAX_LINKS {
            match peek(&path) {
                Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
                    return Self::write(path);
                }
                Some(Ok(found)) if found.is_symlink() => {
                    let Ok(target) = std::fs::read_link(&path) else {
                        break;
                    };
                    path = Path::new(&path)
                        .with_file_name(target)
                        .to_string_lossy()
                        .into_owned();
                }
                _ => break,
            }
        }
        Self::delete(path)
    }

    /// Sending an HTTP request.
    pub fn http(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self(policy::Action::Net(HttpRequest {
            method: method.into(),
            url: url.into(),
        }))
    }

    /// Whether a file action covers everything beneath its path too.
    #[must_use]
    pub fn recursive(mut self, recursive: bool) -> Self {
        if let policy::Action::Fs(file) = &mut self.0 {
            file.recursive = recursive;
        }
        self
    }

    /// What a file action means to write. The question shows it as a diff.
    #[must_use]
    pub fn content(mut self, content: impl Into<String>) -> Self {
        if let policy::Action::Fs(file) = &mut self.0 {
            file.content = Some(content.into());
        }
        self
    }

    /// Whether this would go ahead with no question. Use [`allowed`] for many at once.
    pub fn is_allowed(&self) -> bool {
        allowed(std::slice::from_ref(self)) == [true]
    }
}

#[allow(unsafe_code)]
fn for_host(actions: &[Action]) -> &[policy::Action] {
    // SAFETY: `Action` is a transparent wrapper of the element type.
    unsafe { std::slice::from_raw_parts(actions.as_ptr().cast(), actions.len()) }
}

/// Judges the actions together, and asks at most one question. One denied action refuses them all.
/// A yes holds for the rest of this call.
pub fn request(actions: &[Action]) -> Result<()> {
    policy::request(for_host(actions))
}

/// Whether each action would go ahead with no question. Asks nothing and reports no refusal.
pub fn allowed(actions: &[Action]) -> Vec<bool> {
    policy::allowed(for_host(actions))
}

/// The refusal behind the latest "permission denied" from WASI, if the policy caused it.
/// Converting an [`io::Error`] into an [`Error`] already consults this.
pub fn last_refusal() -> Option<Error> {
    policy::last_refusal()
}

/// [`std::fs::symlink_metadata`], or `None` where looking would be refused or would ask.
pub fn peek(path: &str) -> Option<io::Result<Metadata>> {
    Action::read(path)
        .is_allowed()
        .then(|| std::fs::symlink_metadata(path))
}
