//! How WIT names are spelt in JSON, and how tools get short, distinct, stable names.

use std::collections::HashMap;

use portcullis_policy::nearest;
use sha2::{Digest, Sha256};

use super::{ComponentError, Export};

/// With an extension's name before it, a public name fits the 64 characters that clients allow.
const MAX_NAME: usize = 31;
const HASH_BYTES: usize = 4;

/// WIT names that differ only in letter case cannot stand side by side, so this merges none.
pub(super) fn snake(wit: &str) -> String {
    wit.bytes()
        .map(|byte| char::from(snake_byte(byte)))
        .collect()
}

fn snake_byte(byte: u8) -> u8 {
    if byte.is_ascii_alphanumeric() {
        byte.to_ascii_lowercase()
    } else {
        b'_'
    }
}

/// Whether `given` is the WIT or the JSON spelling of a name.
pub(super) fn spells(given: &str, wit: &str) -> bool {
    given == wit || given.bytes().eq(wit.bytes().map(snake_byte))
}

/// What to say after an unknown name: the nearest valid one, or else the first few.
pub(super) fn suggestion<'a>(given: &str, valid: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let valid: Vec<String> = valid.map(snake).collect();
    if let Some(near) = nearest(given, valid.iter().map(String::as_str)) {
        return format!("did you mean `{near}`?");
    }
    match valid.get(..SHOWN) {
        Some(first) if valid.len() > SHOWN => format!("expected one of {}, ...", first.join(", ")),
        _ if valid.is_empty() => "there are none".into(),
        _ => format!("expected one of {}", valid.join(", ")),
    }
}

/// `ns:pkg/iface@1.0.0` without its version.
pub(super) fn unversioned(id: &str) -> &str {
    id.split_once('@').map_or(id, |(name, _)| name)
}

/// Names one function among all of a component's exports.
pub(super) fn export_id(interface: Option<&str>, function: &str) -> String {
    interface.map_or_else(|| function.into(), |id| format!("{id}#{function}"))
}

/// Gives each tool the plainest name that no other has. The order of exports plays no part.
pub(super) fn assign(tools: &mut [Export]) -> Result<(), ComponentError> {
    let mut candidates: Vec<_> = tools.iter().map(candidates).collect();
    let mut clashing = vec![true; tools.len()];
    while clashing.contains(&true) {
        let mut moved = false;
        for ((tool, candidates), clashes) in tools.iter_mut().zip(&mut candidates).zip(&clashing) {
            if *clashes && let Some(name) = candidates.next() {
                tool.name = name;
                moved = true;
            }
        }
        if !moved {
            let reason = "two of its exports cannot be given different names";
            return Err(ComponentError::Invalid(reason.into()));
        }
        let mut uses = HashMap::<&str, usize>::new();
        for tool in tools.iter() {
            *uses.entry(&tool.name).or_default() += 1;
        }
        clashing = tools
            .iter()
            .map(|tool| uses[tool.name.as_str()] > 1)
            .collect();
    }
    Ok(())
}

/// The version comes last, so that an update renames a tool only if it has to.
fn candidates(tool: &Export) -> std::array::IntoIter<String, 4> {
    let own = snake(&tool.function);
    let interface = tool.interface.as_deref();
    let qualified = match interface.and_then(|id| unversioned(id).rsplit(['/', ':']).next()) {
        _ if tool.command => format!("cli_{own}"),
        Some(interface) => format!("{}_{own}", snake(interface)),
        None => own.clone(),
    };
    let fitted = |name: &str| {
        if name.len() > MAX_NAME {
            hashed(name, name)
        } else {
            name.to_owned()
        }
    };
    [
        fitted(&own),
        fitted(&qualified),
        hashed(
            &qualified,
            &export_id(interface.map(unversioned), &tool.function),
        ),
        hashed(&qualified, &export_id(interface, &tool.function)),
    ]
    .into_iter()
}

fn hashed(name: &str, identity: &str) -> String {
    let stem: String = name.chars().take(MAX_NAME - 1 - 2 * HASH_BYTES).collect();
    let hash = hex::encode(&Sha256::digest(identity)[..HASH_BYTES]);
    format!("{}_{hash}", stem.trim_end_matches('_'))
}
