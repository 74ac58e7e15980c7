//! A manifest is read or refused, and is the same once it has been embedded in a component.
#![no_main]

mod machine;

use std::path::Path;

use machine::{assert_printable, world};
use portcullis_policy::{Extension, Manifest, read_yaml};

fn manifest(bytes: &[u8]) -> Option<()> {
    let manifest = read_yaml::<Manifest>(Path::new("plugin.yaml"), bytes);
    let manifest = manifest.inspect_err(assert_printable).ok()?;
    let embedded = serde_json::to_vec(&manifest).unwrap();
    assert_eq!(
        serde_json::from_slice::<Manifest>(&embedded).unwrap(),
        manifest
    );
    let extension = Extension {
        name: manifest.name,
        native: false,
        needs: manifest.needs,
        tools: manifest.tools.into_iter().collect(),
        routes: None,
    };
    let scope = world::policy(world::sources("")).scope(&extension).ok()?;
    scope.reach();
    scope.roots(None);
    Some(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    manifest(bytes);
});
