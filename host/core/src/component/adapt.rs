//! Wraps a WASI preview 1 module as a component.

use std::borrow::Cow;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::ComponentEncoder;

use super::ComponentError;
use super::binary::Binary;

/// Makes a component of a preview 1 module: a command if it exports `_start`, else a reactor.
/// A component is returned as it is, unread.
pub fn adapt(wasm: &[u8]) -> Result<Cow<'_, [u8]>, ComponentError> {
    if wasmparser::Parser::is_component(wasm) {
        return Ok(Cow::Borrowed(wasm));
    }
    let adapter = if Binary::read(wasm)?.exports.contains(&"_start") {
        WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER
    } else {
        WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER
    };
    ComponentEncoder::default()
        .validate(true)
        .module(wasm)
        .and_then(|encoder| encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, adapter))
        .and_then(|mut encoder| encoder.encode())
        .map(Cow::Owned)
        .map_err(|error| ComponentError::NotAdaptable(format!("{error:#}")))
}
