//! Reads the outermost layer of a WebAssembly file.
//!
//! This uses the validator's own types. Decoding to WIT would reject or panic on components that
//! are valid but have no WIT spelling.

use wasmparser::types::Types;
use wasmparser::{Parser, Payload, ValidPayload, Validator, WasmFeatures};

use super::ComponentError;

/// A module or component whose structure is valid. Function bodies are checked when compiled.
pub(super) struct Binary<'a> {
    pub is_component: bool,
    pub types: Types,
    pub imports: Vec<&'a str>,
    pub exports: Vec<&'a str>,
    pub sections: Vec<Section<'a>>,
}

pub(super) struct Section<'a> {
    pub raw: wasm_encoder::RawSection<'a>,
    /// The name and contents of a custom section.
    pub custom: Option<(&'a str, &'a [u8])>,
}

impl<'a> Binary<'a> {
    pub fn read(wasm: &'a [u8]) -> Result<Self, ComponentError> {
        if !wasm.starts_with(b"\0asm") {
            return Err(ComponentError::NotWasm);
        }
        // Which features may run is the engine's decision.
        let mut validator = Validator::new_with_features(WasmFeatures::all());
        let (mut imports, mut exports, mut sections) = (Vec::new(), Vec::new(), Vec::new());
        let mut depth = 0_usize;
        for payload in Parser::new(0).parse_all(wasm) {
            let payload = payload?;
            if depth == 0
                && let Some((id, range)) = payload.as_section()
            {
                let data = wasm.get(range).ok_or(ComponentError::Truncated)?;
                let mut custom = None;
                match &payload {
                    Payload::CustomSection(found) => custom = Some((found.name(), found.data())),
                    Payload::ComponentImportSection(found) => {
                        for import in found.clone() {
                            imports.push(import?.name.name);
                        }
                    }
                    Payload::ComponentExportSection(found) => {
                        for export in found.clone() {
                            exports.push(export?.name.name);
                        }
                    }
                    Payload::ExportSection(found) => {
                        for export in found.clone() {
                            exports.push(export?.name);
                        }
                    }
                    _ => {}
                }
                let raw = wasm_encoder::RawSection { id, data };
                sections.push(Section { raw, custom });
            }
            match validator.payload(&payload)? {
                ValidPayload::Parser(_) => depth += 1,
                ValidPayload::End(types) if depth == 0 => {
                    return Ok(Self {
                        is_component: Parser::is_component(wasm),
                        types,
                        imports,
                        exports,
                        sections,
                    });
                }
                ValidPayload::End(_) => depth -= 1,
                _ => {}
            }
        }
        Err(ComponentError::Truncated)
    }
}

/// A component as far as its last import. That is a valid component too, and seldom has any code to compile.
#[cfg(feature = "installs")]
pub fn imports_only(component: &[u8]) -> Result<&[u8], ComponentError> {
    let (mut depth, mut end) = (0_usize, 0);
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { range, .. } if depth == 0 => (depth, end) = (1, range.end),
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(imports) if depth == 1 => end = imports.range().end,
            _ => {}
        }
    }
    component.get(..end).ok_or(ComponentError::Truncated)
}
