//! Describes a route's parameters and body to an agent, one a line.

use indexmap::IndexMap;

use super::document::Node;

/// One schema can serve every route, so these keep the result in proportion to the spec.
const MAX_INPUTS: usize = 100;
const MAX_SCHEMAS: usize = 50;
const MAX_CHOICES: usize = 12;
const MAX_TEXT: usize = 160;

/// Those that a path or an operation lists.
pub(super) fn parameters(owner: &Node) -> impl Iterator<Item = &Node> {
    owner.get("parameters").items().iter().take(MAX_INPUTS)
}

pub(super) fn describe(spec: &Node, path: &Node, operation: &Node) -> Result<String, String> {
    let mut lines = IndexMap::new();
    // An operation's parameter takes the place of its path's.
    for parameter in [path, operation].into_iter().flat_map(parameters) {
        let parameter = spec.follow(parameter)?;
        let [place, name] = ["in", "name"].map(|key| parameter.get(key).text().unwrap_or_default());
        let required = parameter.get("required").text() == Some("true");
        lines.insert(
            (place, name),
            line(spec, parameter.get("schema"), parameter, required)?,
        );
    }

    let content = spec.follow(operation.get("requestBody"))?.get("content");
    let of_type = |part: &str| {
        content
            .entries()
            .take(MAX_CHOICES)
            .find(|(media_type, _)| media_type.contains(part))
    };
    let body = of_type("json")
        .map(|body| ("body", body))
        .or(of_type("x-www-form-urlencoded").map(|body| ("form", body)));
    if let Some((place, (media_type, media))) =
        body.or(content.entries().next().map(|body| ("body", body)))
    {
        let before = lines.len();
        for (name, (schema, required)) in fields(spec, media.get("schema"))? {
            lines.insert((place, name), line(spec, schema, schema, required)?);
        }
        let is_usual = place == "form" || media_type == "application/json";
        if !is_usual || (lines.len() == before && place == "body") {
            lines.insert(
                ("body as", media_type),
                line(spec, media.get("schema"), media, false)?,
            );
        }
    }

    let mut text: String = lines
        .iter()
        .take(MAX_INPUTS)
        .map(|((place, name), about)| format!("{} {}{about}\n", brief(place), brief(name)))
        .collect();
    if lines.len() > MAX_INPUTS {
        text += "and more, which the spec lists\n";
    }
    Ok(text)
}

/// A body's top-level fields, each with its schema and whether it is required.
fn fields<'a>(
    spec: &'a Node,
    schema: &'a Node,
) -> Result<IndexMap<&'a str, (&'a Node, bool)>, String> {
    let (mut found, mut required) = (IndexMap::new(), Vec::new());
    // Each with whether it always applies. A field that one alternative requires is not required.
    let mut schemas = vec![(schema, true)];
    for index in 0..MAX_SCHEMAS {
        let Some(&(schema, always)) = schemas.get(index) else {
            break;
        };
        let schema = spec.follow(schema)?;
        found.extend(
            schema
                .get("properties")
                .entries()
                .take((MAX_INPUTS + 1).saturating_sub(found.len())),
        );
        required.extend(
            schema
                .get("required")
                .items()
                .iter()
                .take(MAX_INPUTS)
                .filter(|_| always)
                .filter_map(Node::text),
        );
        for key in ["allOf", "oneOf", "anyOf"] {
            schemas.extend(
                schema
                    .get(key)
                    .items()
                    .iter()
                    .take(MAX_SCHEMAS)
                    .map(|part| (part, always && key == "allOf")),
            );
        }
    }
    Ok(found
        .into_iter()
        .map(|(name, schema)| (name, (schema, required.contains(&name))))
        .collect())
}

/// What follows an input's name: ` (string, required): What it is for`.
fn line(spec: &Node, schema: &Node, described: &Node, required: bool) -> Result<String, String> {
    let schema = spec.follow(schema)?;
    let mut kind = kind_of(schema);
    if kind == "array" {
        let item = kind_of(spec.follow(schema.get("items"))?);
        kind = if item.is_empty() {
            kind
        } else {
            format!("array of {item}")
        };
    }
    let facts: Vec<&str> = [kind.as_str(), if required { "required" } else { "" }]
        .into_iter()
        .filter(|fact| !fact.is_empty())
        .collect();
    let facts = if facts.is_empty() {
        String::new()
    } else {
        format!(" ({})", facts.join(", "))
    };
    let purpose = [described, schema]
        .iter()
        .find_map(|node| node.get("description").text())
        .map(brief)
        .unwrap_or_default();
    Ok(if purpose.is_empty() {
        facts
    } else {
        format!("{facts}: {purpose}")
    })
}

fn kind_of(schema: &Node) -> String {
    let (choices, kind) = (schema.get("enum").items(), schema.get("type"));
    let alternatives = ["oneOf", "anyOf"]
        .into_iter()
        .flat_map(|key| schema.get(key).items())
        .map(|alternative| alternative.get("type"));
    let names: Vec<&Node> = match choices.len() {
        1..=MAX_CHOICES => choices.iter().collect(),
        _ => kind
            .items()
            .iter()
            .chain([kind])
            .chain(alternatives)
            .take(MAX_CHOICES)
            .collect(),
    };
    names
        .into_iter()
        .filter_map(Node::text)
        .map(brief)
        .collect::<Vec<_>>()
        .join(" | ")
}

/// The start of a text, on one line.
pub(super) fn brief(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MAX_TEXT)];
    let words: Vec<_> = start
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    words.join(" ") + if start.len() < text.len() { "…" } else { "" }
}
