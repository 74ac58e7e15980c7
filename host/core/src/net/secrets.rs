//! Adds an extension's secrets to its requests. They are read for each request, once it has been allowed.

use std::io::Read;
use std::path::Path;

use http::{HeaderMap, HeaderName, HeaderValue};
use portcullis_policy::Secret;

use super::clearance::Clearance;
use super::redact::Redactor;
use crate::call::Call;
use crate::{Error, ErrorKind, Result};

/// Servers take no longer header than this.
const MAX_BYTES: usize = 16 << 10;

/// Returns the redactor that the response must pass, if this host could know a secret.
pub(super) fn add(
    call: &Call,
    clearance: &Clearance,
    headers: &mut HeaderMap,
) -> Result<Option<Redactor>> {
    let governed = call.governed.lock().clone();
    let own: Vec<_> = governed
        .scope
        .secrets()
        .iter()
        .filter(|secret| secret.applies_to(&clearance.action))
        .collect();
    let mut values = Vec::new();
    for &secret in &own {
        if clearance.action.scheme() == Some("http") && !clearance.way.is_loopback() {
            let why = format!(
                "Blocked: the secret for {} was left out, because plain http would show it to the network. Use https",
                secret.host
            );
            call.refuse(Error::new(ErrorKind::Denied, why));
            continue;
        }
        let unusable = |problem| {
            call.refuse(Error::usage(format!(
                "cannot use {}'s secret for {}: {problem}",
                call.plugin().name(),
                secret.host
            )))
        };
        let value = read(secret).map_err(unusable)?;
        let mut header =
            HeaderValue::try_from(format!("{}{value}", secret.prefix)).map_err(Error::usage)?;
        header.set_sensitive(true);
        headers.insert(
            HeaderName::try_from(&secret.header).map_err(Error::usage)?,
            header,
        );
        values.push(value);
    }

    // A server can show one caller what another sent it. A secret that cannot be read was not sent by us.
    let known_there = call
        .snapshot
        .policy
        .secrets()
        .filter(|secret| secret.shares_host_with(&clearance.action));
    values.extend(known_there.filter_map(|secret| read(&secret).ok()));
    values.sort_unstable();
    values.dedup();
    if values.is_empty() {
        return Ok(None);
    }
    Redactor::ask_plainly(headers);
    Redactor::new(values.iter().map(String::as_str).collect()).map(Some)
}

/// No problem quotes the value.
pub(crate) fn read(secret: &Secret) -> Result<String, String> {
    let (source, text) = match (&secret.from_env, &secret.from_file) {
        (Some(name), _) => {
            let value = std::env::var_os(name)
                .ok_or_else(|| format!("the variable {name} is not set where portcullis runs"))?;
            (
                format!("the variable {name}"),
                value.to_string_lossy().into_owned(),
            )
        }
        (None, file) => {
            let file = file.as_deref().unwrap_or(Path::new(""));
            (
                file.display().to_string(),
                read_file(file)
                    .map_err(|cause| format!("cannot read {}: {cause}", file.display()))?,
            )
        }
    };
    match text.trim() {
        "" => Err(format!("{source} is empty")),
        _ if text.len() > MAX_BYTES => {
            Err(format!("{source} is longer than {} KiB", MAX_BYTES >> 10))
        }
        value if !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            Err(format!("{source} must hold one line of printable ASCII"))
        }
        value => Ok(value.to_owned()),
    }
}

fn read_file(file: &Path) -> std::io::Result<String> {
    // Opening a pipe would wait for ever.
    if !file.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(file)?
        .take(4 * MAX_BYTES as u64)
        .read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
