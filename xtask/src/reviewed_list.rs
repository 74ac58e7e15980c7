//! Keeps the shipped list's entries in step with the bundled plugins.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::build::Component;

const HEADER: &str =
    "# The list that ships with the host. `cargo xtask bundle` writes `serial` and `entries`.\n";

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct List {
    version: u32,
    serial: u64,
    entries: Vec<Entry>,
    revoked: Vec<serde_yaml::Value>,
}

#[derive(Deserialize, Serialize, PartialEq)]
struct Entry {
    name: String,
    version: String,
    kind: String,
    source: String,
    sha256: String,
}

#[derive(Deserialize)]
struct Manifest {
    name: String,
    version: String,
}

/// The list with one entry for each plugin. The serial goes up only if an entry changed.
pub fn updated(text: &str, plugins: &[Component]) -> Result<String> {
    let mut list: List = serde_yaml::from_str(text)?;
    ensure!(
        list.version == 1,
        "The list has version {}, and xtask knows only 1",
        list.version
    );
    let entries = plugins.iter().map(entry).collect::<Result<Vec<_>>>()?;
    if entries != list.entries {
        list.entries = entries;
        list.serial += 1;
    }
    Ok(format!("{HEADER}{}", serde_yaml::to_string(&list)?))
}

fn entry(plugin: &Component) -> Result<Entry> {
    let path = plugin.folder.join("plugin.yaml");
    let text = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
    let Manifest { name, version } = serde_yaml::from_str(&text)?;
    Ok(Entry {
        name,
        version,
        kind: "component".into(),
        source: format!("bundled:{}", plugin.name),
        sha256: hex::encode(Sha256::digest(&plugin.wasm)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(wasm: &[u8]) -> [Component; 1] {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../plugins/files").into();
        [Component {
            name: "files".into(),
            folder,
            wasm: wasm.into(),
        }]
    }

    #[test]
    fn the_serial_rises_only_with_a_change_and_revocations_stay() {
        let start = "{version: 1, serial: 7, entries: [], revoked: [{sha256: ab, reason: Leaks}]}";
        let first = updated(start, &files(b"one")).unwrap();
        assert!(
            first.contains("serial: 8") && first.contains("reason: Leaks"),
            "{first}"
        );
        assert_eq!(updated(&first, &files(b"one")).unwrap(), first);
        assert!(
            updated(&first, &files(b"two"))
                .unwrap()
                .contains("serial: 9")
        );
    }
}
