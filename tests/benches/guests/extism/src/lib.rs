//! The `echo` test guest, as an Extism plugin.

use extism_pdk::{plugin_fn, FnResult};

#[plugin_fn]
pub fn echo(text: String) -> FnResult<String> {
    Ok(text)
}
