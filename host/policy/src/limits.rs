//! How much time, memory and output a call may take.

use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Invalid;
use crate::message::shortened;

/// The bounds on one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// How long the guest may run.
    pub timeout: Duration,
    /// The bytes of memory that it may have.
    pub memory: u64,
    /// The bytes that it may return or print.
    pub output: u64,
    /// How long a child process may run.
    pub child_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            memory: 256 << 20,
            output: 16 << 20,
            child_timeout: Duration::from_secs(600),
        }
    }
}

/// The bounds on one call.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LimitKeys {
    /// How long the guest may run. The default is 30s.
    pub timeout: Option<Time>,
    /// The guest's memory. The default is 256MiB.
    pub memory: Option<Size>,
    /// What a call may return or print. The default is 16MiB.
    pub output: Option<Size>,
    /// How long a child process may run. The default is 10m.
    pub child_timeout: Option<Time>,
}

/// A length of time, such as `30s`.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Time(pub Duration);

impl TryFrom<String> for Time {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        // Far above any real use, and far below what overflows a clock.
        const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
        match humantime::parse_duration(&text) {
            Ok(time) if time <= LONGEST => Ok(Self(time)),
            Ok(_) => Err(Invalid(format!(
                "`{}` is longer than 30 days",
                shortened(&text)
            ))),
            Err(_) => Err(Invalid(format!(
                "`{}` is not a length of time such as `30s` or `10m`",
                shortened(&text)
            ))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Size(pub u64);

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = match text[number.len()..].to_ascii_lowercase().as_str() {
            "" | "b" => 1,
            "kb" => 1_000,
            "mb" => 1_000_000,
            "gb" => 1_000_000_000,
            "k" | "kib" => 1 << 10,
            "m" | "mib" => 1 << 20,
            "g" | "gib" => 1 << 30,
            _ => 0,
        };
        let bytes = number.trim().parse::<f64>().unwrap_or(0.0) * f64::from(unit);
        if (1.0..=(1u64 << 40) as f64).contains(&bytes) {
            return Ok(Self(bytes as u64));
        }
        Err(Invalid(format!(
            "`{}` is not a size from 1B to 1024GiB, such as `256MiB`",
            shortened(text)
        )))
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.0)
    }
}

stored_as_text!(Size, { "type": ["string", "integer"], "examples": ["256MiB"] });
