//! Says in plain words why a guest was stopped.

use portcullis_policy::printable;
use wasmtime::Trap;
use wasmtime::component::ResourceTableError;

use super::{Guest, MAX_HANDLES};
use crate::call::Call;
use crate::{Content, Error, ErrorKind, Reply, Result};

/// How much of what a crashed guest last printed is shown. That is where a panic's message is.
const LAST_WORDS: usize = 1000;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("over a limit")]
pub(super) enum OverLimit {
    Memory,
    Output,
}

impl OverLimit {
    fn error(self, call: &Call) -> Error {
        let (key, bytes) = match self {
            Self::Memory => ("memory", call.limits.memory),
            Self::Output => ("output", call.limits.output),
        };
        Error::over_size(&call.tool_name, call.plugin().name(), key, bytes)
    }
}

pub(super) fn explain(guest: &Guest, cause: &wasmtime::Error) -> Error {
    let call = &guest.call;
    let tool = &call.tool_name;
    if let Some(limit) = cause.downcast_ref::<OverLimit>() {
        return limit.error(call);
    }
    // wasmtime gives these two no type of their own.
    let text = format!("{cause:#}");
    if text.contains("too much data is being copied") {
        return OverLimit::Output.error(call);
    }
    if matches!(cause.downcast_ref(), Some(ResourceTableError::Full))
        || text.contains("handle") && text.contains("limit")
    {
        return Error::new(
            ErrorKind::Limit,
            format!("{tool} was stopped at its limit of {MAX_HANDLES} open handles"),
        );
    }
    let what = match (
        cause.downcast_ref(),
        cause.downcast_ref::<wasmtime_wasi::I32Exit>(),
    ) {
        (Some(Trap::UnreachableCodeReached), _) => "it aborted".to_owned(),
        (Some(Trap::StackOverflow), _) => "it ran out of stack".to_owned(),
        (_, Some(exit)) => format!("it exited with status {} instead of returning", exit.0),
        _ => printable(&text).into_owned(),
    };
    let [_, stderr] = guest.printed.texts();
    let last = stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(LAST_WORDS))..].trim();
    let said: String = last
        .lines()
        .map(|line| format!("\n  it printed: {}", printable(line)))
        .collect();
    Error::failed(format!("{tool} crashed: {what}{said}"))
}

pub(crate) fn check_size(call: &Call, reply: Reply) -> Result<Reply> {
    let size = |block: &Content| match block {
        Content::Text(text) => text.len(),
        Content::Image { mime_type, data } | Content::Audio { mime_type, data } => {
            mime_type.len() + data.len()
        }
        Content::Link { uri, name } => uri.len() + name.len(),
        Content::Document {
            uri,
            mime_type,
            text,
        } => uri.len() + mime_type.len() + text.len(),
    };
    let total = reply.content.iter().map(size).sum::<usize>()
        + reply
            .structured
            .as_ref()
            .map_or(0, |json| json.to_string().len());
    if total as u64 > call.limits.output {
        Err(OverLimit::Output.error(call))
    } else {
        Ok(reply)
    }
}

/// A tool's own error is output too.
pub(super) fn check_error(guest: &Guest, text: String) -> Error {
    if text.len() as u64 > guest.call.limits.output {
        OverLimit::Output.error(&guest.call)
    } else {
        Error::new(ErrorKind::Failed, text)
    }
}
