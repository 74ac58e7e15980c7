//! How an extension is identified: by its name, and by the digest of its bytes.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use crate::Invalid;
use crate::message::shortened;
use crate::rule::CAPABILITIES;

const MAX_CHARS: usize = 32;
const DEV_PREFIX: &str = "dev-";

/// The name of an extension. It is safe as a file name and as the start of a tool's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExtensionName(String);

impl ExtensionName {
    /// The name as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name that an author's own file runs under, so that it has none of this extension's settings.
    pub fn for_dev(&self) -> Self {
        Self(
            format!("{DEV_PREFIX}{}", self.0)
                .chars()
                .take(MAX_CHARS)
                .collect(),
        )
    }

    pub(crate) fn is_for_dev(&self) -> bool {
        self.0.starts_with(DEV_PREFIX)
    }

    /// The name by which rules and clients know this extension's `tool`.
    pub fn public_name(&self, tool: &str) -> String {
        format!("{}_{tool}", self.0).replace('-', "_")
    }
}

impl FromStr for ExtensionName {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let fits = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
        let why = if CAPABILITIES.contains(&name) {
            "it is the name of a capability"
        } else if !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.chars().all(fits) {
            "start with a lowercase letter, and use only lowercase letters, digits, `-` and `_`"
        } else if name.len() > MAX_CHARS {
            "use at most 32 characters"
        } else {
            return Ok(Self(name.to_owned()));
        };
        Err(Invalid(format!(
            "`{}` cannot name an extension: {why}",
            shortened(name)
        )))
    }
}

impl fmt::Display for ExtensionName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

stored_as_text!(ExtensionName, { "type": "string", "pattern": "^[a-z][a-z0-9_-]{0,31}$" });

/// A SHA-256 digest, shown as lowercase hex.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest's own bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digits = match text.split_once(':') {
            Some((kind, digits)) if kind.eq_ignore_ascii_case("sha256") => digits,
            _ => text,
        };
        let mut bytes = [0; 32];
        hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
            Invalid(format!(
                "`{}` is not a SHA-256 digest of 64 hex digits",
                shortened(text)
            ))
        })?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

stored_as_text!(Digest, { "type": "string", "pattern": "^(sha256:)?[0-9a-fA-F]{64}$" });
