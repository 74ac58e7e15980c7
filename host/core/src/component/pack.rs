//! Embeds a plugin's manifest and doc comments in its component, where the digest covers them.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use portcullis_policy::{Manifest, read_yaml};
use serde::{Deserialize, Serialize};
use wit_parser::{Function, Resolve, WorldItem};

use super::binary::Binary;
use super::describe::within;
use super::names::export_id;
use super::{ComponentError, Description, adapt, tags};
use crate::Error;

pub(super) const SECTION: &str = "portcullis:manifest";
const VERSION: u64 = 1;
/// It is kept in the cached description, and shown to people and models.
const MAX_SECTION: usize = 4 << 20;

/// The custom section, which is JSON.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Embedded {
    version: u64,
    pub manifest: Manifest,
    /// Doc comments, by tool name.
    pub docs: BTreeMap<String, String>,
}

impl Embedded {
    pub fn find(binary: &Binary<'_>) -> Result<Option<Self>, ComponentError> {
        let customs = binary.sections.iter().filter_map(|section| section.custom);
        let mut ours = customs.filter(|(name, _)| *name == SECTION);
        match (ours.next(), ours.next()) {
            (None, _) => Ok(None),
            (Some((_, data)), None) => Self::parse(data).map(Some),
            // A reviewer might read one while the host obeys the other.
            _ => Err(ComponentError::Embedded("there is more than one".into())),
        }
    }

    fn parse(data: &[u8]) -> Result<Self, ComponentError> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        within(
            data.len(),
            MAX_SECTION,
            "bytes of manifest and doc comments",
        )?;
        match serde_json::from_slice::<Header>(data)
            .map_err(unreadable)?
            .version
        {
            ..=VERSION => serde_json::from_slice(data).map_err(unreadable),
            newer => Err(ComponentError::NewerFormat(newer)),
        }
    }
}

fn unreadable(error: serde_json::Error) -> ComponentError {
    ComponentError::Embedded(error.to_string())
}

/// Reads a `plugin.yaml`.
pub fn read_manifest(file: &Path) -> crate::Result<Manifest> {
    let yaml = crate::watched::Watched::default()
        .read(file)?
        .ok_or_else(|| {
            Error::usage(format!(
                "there is no {}. Run this in a plugin's folder, which `portcullis new NAME` makes",
                file.display()
            ))
        })?;
    let manifest: Manifest = read_yaml(file, &yaml)?;
    semver::Version::parse(&manifest.version).map_err(|cause| {
        Error::usage(format!(
            "{}: the version `{}` is not a semantic version such as 1.0.0: {cause}",
            file.display(),
            portcullis_policy::printable(&manifest.version)
        ))
    })?;
    Ok(manifest)
}

/// Returns the component with the folder's `plugin.yaml` and the doc comments of its `wit/`
/// embedded, in place of any earlier ones. The same inputs give the same bytes.
///
/// A preview 1 module is adapted first. A manifest that disagrees with the exports is refused.
pub fn pack(wasm: &[u8], plugin_folder: &Path) -> Result<Vec<u8>, ComponentError> {
    let wasm = adapt(wasm)?;
    let binary = Binary::read(&wasm)?;
    let mut description = Description::of_exports(&binary)?;

    let file = plugin_folder.join("plugin.yaml");
    let manifest =
        read_manifest(&file).map_err(|error| ComponentError::Source(error.to_string()))?;
    tags::apply(&manifest, &mut description)?;

    let mut comments = doc_comments(&plugin_folder.join("wit"))?;
    let docs = description.tools.into_iter().filter_map(|tool| {
        let comment = comments.remove(&export_id(tool.interface.as_deref(), &tool.function))?;
        Some((tool.name, comment))
    });
    let embedded = Embedded {
        version: VERSION,
        manifest,
        docs: docs.collect(),
    };
    let data = serde_json::to_vec(&embedded).map_err(unreadable)?;
    // Never write what could not be installed.
    Embedded::parse(&data)?;

    let mut packed = wasm_encoder::Component::new();
    for section in &binary.sections {
        if !matches!(section.custom, Some((SECTION, _))) {
            packed.section(&section.raw);
        }
    }
    packed.section(&wasm_encoder::CustomSection {
        name: SECTION.into(),
        data: data.into(),
    });
    Ok(packed.finish())
}

/// The comment on every function that a world in the folder exports, by export id.
fn doc_comments(folder: &Path) -> Result<HashMap<String, String>, ComponentError> {
    let mut comments = HashMap::new();
    // A plain command has no WIT of its own.
    if !folder.exists() {
        return Ok(comments);
    }
    let mut resolve = Resolve {
        all_features: true,
        ..Resolve::default()
    };
    if let Err(error) = resolve.push_dir(folder) {
        let cause = resolve.render_error(&error);
        return Err(ComponentError::Source(format!(
            "cannot read {}: {cause}",
            folder.display()
        )));
    }
    let mut note = |interface: Option<&str>, function: &Function| {
        if let Some(text) = &function.docs.contents {
            // A checkout with CRLF must give the same digest.
            let text = text
                .lines()
                .map(str::trim_end)
                .collect::<Vec<_>>()
                .join("\n");
            comments.insert(export_id(interface, &function.name), text);
        }
    };
    // Dependencies come first, so the plugin's own worlds have the last word.
    for (key, item) in resolve.worlds.iter().flat_map(|(_, world)| &world.exports) {
        match item {
            WorldItem::Function(function) => note(None, function),
            WorldItem::Interface { id, .. } => {
                let interface = resolve.name_world_key(key);
                for function in resolve.interfaces[*id].functions.values() {
                    note(Some(&interface), function);
                }
            }
            WorldItem::Type { .. } => {}
        }
    }
    Ok(comments)
}
