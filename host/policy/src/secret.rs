//! Credentials that the host adds to a request, so that the guest never holds them.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::pattern::{Index, UrlPattern};
use crate::{Invalid, NetAction};

/// A header to add to the requests for one host. Exactly one `from_` field is set.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "SecretKeys")]
pub struct Secret {
    /// Where it is sent, written as in a `net` allow.
    pub host: String,
    /// The header's name.
    pub header: String,
    /// What comes before the value, such as `Bearer `.
    pub prefix: String,
    /// The host's environment variable that holds the value.
    pub from_env: Option<String>,
    /// The file that holds the value. A [`Scope`](crate::Scope) gives it as an absolute path.
    pub from_file: Option<PathBuf>,
}

impl Secret {
    /// Whether `request` goes to this secret's host, matched as strictly as an allow.
    pub fn applies_to(&self, request: &NetAction) -> bool {
        let (Ok(pattern), Some(http)) = (UrlPattern::parse(&self.host), &request.http) else {
            return false;
        };
        let mut index = Index::new(false);
        index.insert(&pattern.parts(false), ());
        let mut matches = false;
        index.visit(request.segments(request.host(), &http.segments), |()| {
            matches = true
        });
        matches
            && pattern
                .scheme(false)
                .is_none_or(|scheme| scheme == http.scheme)
            && !(http.climbs && pattern.has_path())
    }

    /// Whether `request` goes to this secret's host by any scheme, port or path, and so could be shown it.
    pub fn shares_host_with(&self, request: &NetAction) -> bool {
        let mut index = Index::new(false);
        if let Ok(pattern) = UrlPattern::parse(&self.host) {
            index.insert(&pattern.parts(true)[..1], ());
        }
        let mut matches = false;
        index.visit([request.host().as_bytes()], |()| matches = true);
        matches
    }
}

/// A header that the host adds to requests. Give `from_env` or `from_file`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SecretKeys {
    host: String,
    header: String,
    #[serde(default)]
    prefix: String,
    from_env: Option<String>,
    from_file: Option<PathBuf>,
}

impl TryFrom<SecretKeys> for Secret {
    type Error = Invalid;

    fn try_from(keys: SecretKeys) -> Result<Self, Invalid> {
        let SecretKeys {
            host,
            header,
            prefix,
            from_env,
            from_file,
        } = keys;
        UrlPattern::parse(&host)?;
        let why = if from_env.is_some() == from_file.is_some() {
            "a secret needs either `from_env` or `from_file`"
        } else if host
            .rsplit("://")
            .next()
            .and_then(|rest| rest.split([':', '/']).next())
            == Some("*")
        {
            "a secret cannot go to every host. Name its host"
        } else if header.is_empty()
            || !header
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            "a secret's `header` is a name such as `Authorization`"
        } else if prefix.contains(char::is_control) {
            "a secret's `prefix` cannot hold a control character"
        } else {
            return Ok(Self {
                host,
                header,
                prefix,
                from_env,
                from_file,
            });
        };
        Err(Invalid::new(why))
    }
}
