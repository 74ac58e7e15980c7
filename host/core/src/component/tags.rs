//! Gives each tool its tags from the manifest, and refuses a manifest that describes other exports.

use portcullis_policy::{Kind, Main, Manifest, ToolTags};

use super::names::{snake, spells, suggestion};
use super::shape::Field;
use super::{ComponentError, Description, Export};

pub(super) fn untagged(params: &[Field]) -> ToolTags {
    let main = params.first().map(|(name, _)| Main {
        name: snake(name),
        kind: Kind::Text,
    });
    ToolTags {
        main,
        ..ToolTags::default()
    }
}

pub(super) fn apply(
    manifest: &Manifest,
    description: &mut Description,
) -> Result<(), ComponentError> {
    let mut tagged = vec![false; description.tools.len()];
    for (key, tags) in &manifest.tools {
        let index = find(key, description).map_err(ComponentError::Disagrees)?;
        let tool = &mut description.tools[index];
        if std::mem::replace(&mut tagged[index], true) {
            return Err(ComponentError::Disagrees(format!(
                "it lists the tool `{}` twice",
                tool.name
            )));
        }
        let mut tags = tags.clone();
        match &mut tags.main {
            Some(main) => main.name = parameter(tool, "main", &main.name)?,
            None => tags.main = tool.tags.main.take(),
        }
        if let Some(operation) = &mut tags.operation {
            operation.name = parameter(tool, "operation", &operation.name)?;
        }
        tool.tags = tags;
    }
    match description
        .tools
        .iter()
        .zip(tagged)
        .find(|(_, tagged)| !tagged)
    {
        Some((tool, _)) => Err(ComponentError::Disagrees(format!(
            "the tool `{}` is exported but not listed; add it under `tools`, with its risk",
            tool.name
        ))),
        None => Ok(()),
    }
}

/// A tool may be listed by its name or, since that may hold a hash, by its function's alone.
fn find(key: &str, description: &Description) -> Result<usize, String> {
    let tools = &description.tools;
    let name = key.replace('-', "_");
    if let Some(index) = tools.iter().position(|tool| tool.name == name) {
        return Ok(index);
    }
    let same = |tool: &&Export| spells(key, &tool.function);
    let mut matches = tools.iter().enumerate().filter(|(_, tool)| same(tool));
    match (matches.next(), matches.next()) {
        (Some((index, _)), None) => return Ok(index),
        (Some(_), Some(_)) => {
            let names: Vec<_> = tools
                .iter()
                .filter(same)
                .map(|tool| tool.name.as_str())
                .collect();
            return Err(format!(
                "`{key}` is exported more than once; list {}",
                names.join(" and ")
            ));
        }
        (None, _) => {}
    }
    let is_key = |id: &str| {
        id.rsplit('#')
            .next()
            .is_some_and(|function| spells(key, function))
    };
    Err(
        match description.left_out.iter().find(|(id, _)| is_key(id)) {
            Some((_, reason)) => format!("`{key}` cannot be a tool: {reason}"),
            None => {
                let help = suggestion(&name, tools.iter().map(|tool| tool.name.as_str()));
                format!("no tool `{key}` is exported; {help}")
            }
        },
    )
}

fn parameter(tool: &Export, tag: &str, name: &str) -> Result<String, ComponentError> {
    tool.param(name)
        .map(|(_, (wit, _))| snake(wit))
        .ok_or_else(|| {
            let help = suggestion(name, tool.params.iter().map(|(wit, _)| wit.as_str()));
            let tool = &tool.name;
            ComponentError::Disagrees(format!(
                "`{tool}` has no parameter `{name}` to be its `{tag}`; {help}"
            ))
        })
}
