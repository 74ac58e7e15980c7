//! Finds a component's tools by reading its types.

use portcullis_policy::Manifest;
use serde::{Deserialize, Serialize};
use wasmparser::component_types::{ComponentEntityType, ComponentFuncType};
use wasmparser::types::Types;

use super::binary::Binary;
use super::names::{self, export_id, unversioned};
use super::pack::Embedded;
use super::shape::Expander;
use super::{ComponentError, Export, tags};

/// These bound the cached description, which is read at every listing.
const MAX_FUNCTIONS: usize = 2_000;
const MAX_PARTS: usize = 200_000;
const MAX_ID: usize = 512;

/// All that is known of a component without compiling it. It is made to be cached.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Description {
    /// The manifest that [`pack`](super::pack) embedded, if any.
    pub manifest: Option<Manifest>,
    /// Its tools, in the order of its exports.
    pub tools: Vec<Export>,
    /// Each export that is not a tool, with the reason.
    pub left_out: Vec<(String, String)>,
    /// What it imports: interface ids with their versions, and the names of any bare functions.
    pub imports: Vec<String>,
}

/// Lists a component's tools, and checks its manifest against them. Compiles and runs nothing.
pub fn describe(wasm: &[u8]) -> Result<Description, ComponentError> {
    let binary = Binary::read(wasm)?;
    let mut description = Description::of_exports(&binary)?;
    if let Some(embedded) = Embedded::find(&binary)? {
        tags::apply(&embedded.manifest, &mut description)?;
        for tool in &mut description.tools {
            if let Some(docs) = embedded.docs.get(&tool.name) {
                tool.document(docs);
            }
        }
        description.manifest = Some(embedded.manifest);
    }
    Ok(description)
}

impl Description {
    /// What the types alone say.
    pub(super) fn of_exports(binary: &Binary<'_>) -> Result<Self, ComponentError> {
        if !binary.is_component {
            return Err(ComponentError::CoreModule);
        }
        let mut ids = binary.imports.iter().chain(&binary.exports);
        if let Some(id) = ids.find(|id| id.starts_with("wasi:") && id.contains("@0.3.")) {
            return Err(ComponentError::Wasi03((*id).into()));
        }
        let types = binary.types.as_ref();
        let mut survey = Survey {
            types: &binary.types,
            tools: Vec::new(),
            left_out: Vec::new(),
            parts: 0,
        };
        for name in &binary.exports {
            match types.component_item_for_export(name).map(|item| &item.ty) {
                Some(ComponentEntityType::Instance(id)) => {
                    for (function, item) in &binary.types[*id].exports {
                        survey.visit(Some(name), function, &item.ty)?;
                    }
                }
                Some(ty) => survey.visit(None, name, ty)?,
                None => {}
            }
        }
        names::assign(&mut survey.tools)?;
        // A world's `use` imports a type by name, which asks nothing of the host.
        let imports = binary.imports.iter().filter(|name| {
            let ty = types.component_item_for_import(name).map(|item| &item.ty);
            !matches!(ty, Some(ComponentEntityType::Type { .. }))
        });
        Ok(Self {
            manifest: None,
            tools: survey.tools,
            left_out: survey.left_out,
            imports: imports.map(|name| (*name).into()).collect(),
        })
    }
}

struct Survey<'a> {
    types: &'a Types,
    tools: Vec<Export>,
    left_out: Vec<(String, String)>,
    parts: usize,
}

impl Survey<'_> {
    fn visit(
        &mut self,
        interface: Option<&str>,
        name: &str,
        ty: &ComponentEntityType,
    ) -> Result<(), ComponentError> {
        let types = self.types;
        let tool = match (interface.map(unversioned), name, ty) {
            (_, _, ComponentEntityType::Type { .. }) => return Ok(()),
            // Build-time entry points, of componentize-py and of Wizer.
            (Some("exports"), "init", _) | (None, "wizer-initialize", _) => return Ok(()),
            (Some("wasi:http/incoming-handler"), ..) => {
                Err("it serves HTTP requests, which is not a tool".into())
            }
            (_, _, ComponentEntityType::Func(id)) => self.function(interface, name, &types[*id]),
            _ => Err("it is not a function of the world or of one of its interfaces".into()),
        };
        let id = export_id(interface, name);
        within(id.len(), MAX_ID, "characters in the name of an export")?;
        match tool {
            Ok(tool) => self.tools.push(tool),
            Err(reason) => self.left_out.push((id, reason)),
        }
        within(
            self.tools.len() + self.left_out.len(),
            MAX_FUNCTIONS,
            "exported functions",
        )?;
        within(
            self.parts,
            MAX_PARTS,
            "parts in its exported types when they are written out",
        )
    }

    fn function(
        &mut self,
        interface: Option<&str>,
        name: &str,
        ty: &ComponentFuncType,
    ) -> Result<Export, String> {
        if ty.async_ {
            return Err("it is async, which is not part of WASI 0.2".into());
        }
        // As in `[static]file.open`, which may have no handle among its types.
        if name.starts_with('[') {
            return Err("it belongs to a resource, which cannot be written as JSON".into());
        }
        let mut expander = Expander::new(self.types);
        let params = ty.params.iter().map(|(name, ty)| (name.as_str(), ty));
        let (params, result) = (expander.fields(params, 0), expander.payload(&ty.result, 0));
        self.parts += expander.parts;
        let export = Export::new(interface, name, params?, result?);
        match (interface.map(unversioned), name) {
            (Some("wasi:cli/run"), "run") => export.into_command(),
            _ => Ok(export),
        }
    }
}

pub(super) fn within(count: usize, limit: usize, what: &'static str) -> Result<(), ComponentError> {
    if count > limit {
        return Err(ComponentError::TooLarge { limit, what });
    }
    Ok(())
}
