//! Reads the server and the routes out of an OpenAPI 3.0 or 3.1 spec.

use std::collections::HashMap;

use url::Url;

use super::Route;
use super::document::Node;
use super::inputs::{self, brief};

const METHODS: [&str; 8] = [
    "get", "head", "options", "post", "put", "patch", "delete", "trace",
];
/// The largest public specs have about 30,000.
const MAX_ROUTES: usize = 100_000;

#[derive(Debug)]
pub(crate) struct Spec {
    pub(crate) base: Url,
    pub(crate) routes: Vec<Route>,
    /// How many routes name a server of their own, and are left out.
    pub(crate) elsewhere: usize,
}

impl Spec {
    /// `found_at` is the spec's own URL, which a relative server starts from. `base` takes the place of its server.
    pub(crate) fn read(
        bytes: &[u8],
        found_at: Option<&Url>,
        base: Option<&str>,
    ) -> Result<Self, String> {
        let spec = Node::parse(bytes)?;
        check_version(&spec)?;
        spec.check_references(&spec, &mut Vec::new())?;
        let server = server_of(&spec);
        let base = match (base, &server) {
            (Some(base), _) => {
                base_url(base, None).map_err(|problem| format!("--base-url {problem}"))?
            }
            (None, Some(server)) => base_url(server, found_at).map_err(|problem| {
                format!("its server {problem}. Give the API's URL with --base-url")
            })?,
            (None, None) => {
                return Err("it names no server. Give the API's URL with --base-url".into());
            }
        };

        let (mut routes, mut elsewhere) = (Vec::new(), 0);
        for (path, item) in spec
            .get("paths")
            .entries()
            .filter(|(path, _)| !path.starts_with("x-"))
        {
            if !path.starts_with('/') || path.contains(char::is_control) {
                return Err(format!(
                    "the path {:?} must start with / and stay on one line",
                    brief(path)
                ));
            }
            let referred = spec.follow(item)?;
            for method in METHODS {
                let Some(owner) = [item, referred]
                    .into_iter()
                    .find(|owner| owner.get(method).exists())
                else {
                    continue;
                };
                let operation = owner.get(method);
                if server.is_some()
                    && server_of(operation)
                        .or_else(|| server_of(owner))
                        .is_some_and(|own| Some(own) != server)
                {
                    elsewhere += 1;
                    continue;
                }
                if routes.len() == MAX_ROUTES {
                    return Err(format!(
                        "it has more than {MAX_ROUTES} routes, which is the most that an API can have"
                    ));
                }
                let summary = ["summary", "description", "operationId"]
                    .into_iter()
                    .find_map(|key| operation.get(key).text().filter(|text| !text.is_empty()));
                let deprecated = if operation.get("deprecated").text() == Some("true") {
                    " (deprecated)"
                } else {
                    ""
                };
                routes.push(Route {
                    method: method.to_uppercase(),
                    path: path.to_owned(),
                    template: template_of(&spec, path, [owner, operation])?,
                    summary: brief(summary.unwrap_or_default()) + deprecated,
                    inputs: inputs::describe(&spec, owner, operation)?,
                });
            }
        }
        if routes.is_empty() {
            return Err("it has no routes under `paths` for its server".into());
        }
        Ok(Self {
            base,
            routes,
            elsewhere,
        })
    }
}

/// Marks the parameters of `path` that have `x-multi-segment`. An operation's parameter takes the place of its path's.
fn template_of(spec: &Node, path: &str, owners: [&Node; 2]) -> Result<String, String> {
    let mut spans = HashMap::new();
    for parameter in owners.into_iter().flat_map(inputs::parameters) {
        let parameter = spec.follow(parameter)?;
        if parameter.get("in").text() == Some("path") {
            spans.insert(
                parameter.get("name").text(),
                parameter.get("x-multi-segment").text() == Some("true"),
            );
        }
    }
    let marked = path.split('/').map(|segment| {
        match segment
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'))
        {
            Some(name) if spans.get(&Some(name)) == Some(&true) => format!("{{+{name}}}"),
            _ => segment.to_owned(),
        }
    });
    Ok(marked.collect::<Vec<_>>().join("/"))
}

fn check_version(spec: &Node) -> Result<(), String> {
    match spec.get("openapi").text() {
        Some(version) if matches!(version.split('.').take(2).collect::<Vec<_>>()[..], ["3", "0" | "1"]) => Ok(()),
        Some(version) => Err(format!("it is OpenAPI {}, and only 3.0 and 3.1 can be read", brief(version))),
        None if spec.get("swagger").exists() => {
            Err("it is Swagger 2, and only OpenAPI 3.0 and 3.1 can be read. Convert it first, with `npx swagger2openapi` for example".into())
        }
        None => Err("it is not an OpenAPI spec, because it has no `openapi` version at its top".into()),
    }
}

/// The first server that a node names, with each variable at its default.
fn server_of(node: &Node) -> Option<String> {
    let server = node.get("servers").items().first()?;
    let mut parts = server
        .get("url")
        .text()
        .filter(|url| !url.is_empty())?
        .split('{')
        .take(32);
    let start = parts.next()?.to_owned();
    let filled = |part: &str| {
        let (name, rest) = part.split_once('}')?;
        Some(format!(
            "{}{rest}",
            server.get("variables").get(name).get("default").text()?
        ))
    };
    let url = parts.fold(start, |url, part| {
        url + &filled(part).unwrap_or_else(|| format!("{{{part}"))
    });
    Some(
        url.strip_suffix('/')
            .filter(|rest| !rest.is_empty())
            .map_or_else(|| url.clone(), str::to_owned),
    )
}

fn base_url(text: &str, found_at: Option<&Url>) -> Result<Url, String> {
    let problem = match Url::options().base_url(found_at).parse(text) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            return Err("holds a user name or password, which belong in `secrets`".into());
        }
        _ if text.contains('{') => "has a variable with no default".into(),
        // It becomes a rule, where these would mean more than themselves.
        Ok(url) if url.as_str().contains(['*', '?', '#']) => "cannot hold *, ? or #".into(),
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            "does not start with https:// or http://".into()
        }
        Err(cause) => format!("is not a URL: {cause}"),
    };
    Err(format!("{:?} {problem}", brief(text)))
}
