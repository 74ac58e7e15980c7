//! Resource rules, which narrow an extension to some of its routes or tools.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::pattern::{Index, Part};
use crate::policy::{Layer, Sources};
use crate::request::{METHODS, known_method};
use crate::yaml::{Located, present};
use crate::{Decision, Extension, FileError, Invalid, NetAction, Origin, Routes, ToolTags};

/// The method of a tool's call that has no operation.
const CALL: &str = "call";

/// An action needs a matching allow and no matching deny.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Permissions {
    #[serde(deserialize_with = "present")]
    pub allow: Option<Vec<Located<ResourceRule>>>,
    pub deny: Vec<Located<ResourceRule>>,
}

impl Permissions {
    pub fn rules(&self) -> impl Iterator<Item = (Decision, &Located<ResourceRule>)> {
        let allows = self
            .allow
            .iter()
            .flatten()
            .map(|rule| (Decision::Allow, rule));
        self.deny
            .iter()
            .map(|rule| (Decision::Deny, rule))
            .chain(allows)
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResourceRule {
    /// Names such as `customers`, `customers.*` or a tool's own name. The default is all.
    #[serde(default = "every_resource")]
    pub resources: Vec<String>,
    /// HTTP methods or a tool's operations. The default is all.
    #[serde(default, deserialize_with = "present")]
    pub methods: Option<Methods>,
    /// Shown when the rule decides.
    pub reason: Option<String>,
}

fn every_resource() -> Vec<String> {
    vec!["*".into()]
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Methods(pub Arc<[String]>);

impl TryFrom<Vec<String>> for Methods {
    type Error = Invalid;

    fn try_from(methods: Vec<String>) -> Result<Self, Invalid> {
        if methods.is_empty() {
            return Err(Invalid::new(
                "`methods` is empty. Leave it out to match any method",
            ));
        }
        Ok(Self(methods.into()))
    }
}

impl ResourceRule {
    /// `deny account [any method]`
    pub fn text(&self, decision: Decision, resources: &[String]) -> String {
        let resources = if resources.is_empty() {
            "nothing".into()
        } else {
            resources.join(", ")
        };
        let methods = self
            .methods
            .as_ref()
            .map_or("any method".into(), |methods| methods.0.join(", "));
        format!("{decision} {resources} [{methods}]")
    }

    /// The first method that neither HTTP nor any of the extension's tools has.
    pub fn check_methods(&self, extension: &Extension) -> Result<(), Invalid> {
        let operations = extension
            .tools
            .iter()
            .flat_map(|(_, tags)| tags.operations());
        let known = operations.chain([CALL]).chain(METHODS);
        let mut methods = self.methods.iter().flat_map(|methods| methods.0.iter());
        match methods.find(|method| {
            *method != "*"
                && !known
                    .clone()
                    .any(|known| known.eq_ignore_ascii_case(method))
        }) {
            Some(method) => Err(Invalid::unknown("method", method, known)),
            None => Ok(()),
        }
    }

    /// The resources that match none of the extension's routes or tools.
    pub fn unknown_resources(&self, decision: Decision, names: &ResourceNames) -> Vec<Invalid> {
        let unknown = |resource: &&String| !names.has(resource, decision == Decision::Deny);
        let known = || names.all.iter().map(String::as_str);
        self.resources
            .iter()
            .filter(unknown)
            .map(|name| Invalid::unknown("resource", name, known()))
            .collect()
    }
}

/// Every resource that an extension has.
pub(crate) struct ResourceNames {
    all: Vec<String>,
    normal: std::collections::HashSet<String>,
}

impl ResourceNames {
    pub fn new(extension: &Extension) -> Self {
        let routes = extension
            .routes
            .iter()
            .flat_map(|routes| routes.resources().map(str::to_owned));
        let all: Vec<String> = extension
            .tools
            .iter()
            .map(|(name, _)| name.clone())
            .chain(routes)
            .collect();
        Self {
            normal: all.iter().map(|name| name.replace('-', "_")).collect(),
            all,
        }
    }

    fn has(&self, resource: &str, generous: bool) -> bool {
        resource == "*" || self.normal.contains(&resource.replace('-', "_")) || {
            let mut index = Index::new(generous);
            index.insert(&parts(resource), ());
            self.all
                .iter()
                .any(|name| first_match(&index, name, |()| true).is_some())
        }
    }
}

fn parts(resource: &str) -> Vec<Part> {
    if resource == "*" {
        return vec![Part::Many];
    }
    let mut parts: Vec<Part> = resource
        .replace('-', "_")
        .split('.')
        .map(Part::parse)
        .collect();
    parts.extend(resource.ends_with(".*").then_some(Part::Many));
    parts
}

fn first_match<'a, T>(
    index: &'a Index<T>,
    resource: &str,
    fits: impl Fn(&T) -> bool,
) -> Option<&'a T> {
    let mut found = None;
    let resource = resource.replace('-', "_");
    index.visit(
        resource
            .split('.')
            .filter(|name| !name.is_empty())
            .map(str::as_bytes),
        |value| {
            found = found.or(fits(value).then_some(value));
        },
    );
    found
}

/// Why the resource rules refuse an action.
#[derive(Clone, Debug)]
pub(crate) enum Refusal {
    Denied(Arc<Origin>),
    /// No allow of this block matches the resource and method.
    Unlisted {
        block: Arc<Origin>,
        resource: String,
        method: String,
    },
    NoRoute {
        block: Arc<Origin>,
    },
}

/// The allows that an action must match one of.
#[derive(Debug)]
struct Filter {
    allows: Option<Index<Option<Methods>>>,
    block: Arc<Origin>,
}

/// An extension's resource rules, from all the files.
#[derive(Debug)]
pub(crate) struct Resources {
    /// One for the trusted files together, and one for each of the others.
    filters: Vec<Filter>,
    denies: Index<(Option<Methods>, Arc<Origin>)>,
    routes: Option<Arc<Routes>>,
}

impl Resources {
    pub fn new(sources: &Sources, extension: &Extension) -> Result<Self, FileError> {
        let mut this = Self {
            filters: Vec::new(),
            denies: Index::new(true),
            routes: extension.routes.clone(),
        };
        let mut trusted = None;
        for layer in sources.layers() {
            let Some(block) = layer
                .own(&extension.name)
                .and_then(|own| own.permissions.as_ref())
            else {
                continue;
            };
            let at = trusted.filter(|_| layer.trusted).unwrap_or_else(|| {
                let allows =
                    (layer.trusted || block.value.allow.is_some()).then(|| Index::new(false));
                this.filters.push(Filter {
                    allows,
                    block: layer.settings.origin("permissions", block.line, None),
                });
                this.filters.len() - 1
            });
            trusted = trusted.or(layer.trusted.then_some(at));
            this.add_block(at, &block.value, layer, extension)?;
        }
        Ok(this)
    }

    fn add_block(
        &mut self,
        filter: usize,
        block: &Permissions,
        layer: Layer,
        extension: &Extension,
    ) -> Result<(), FileError> {
        // Routes come and go with an API's versions, so an unknown one is only a finding.
        let tools = extension
            .routes
            .is_none()
            .then(|| ResourceNames::new(extension));
        for Located { line, value: rule } in &block.deny {
            // A misspelt deny would let through what it was meant to stop.
            let unknown = tools
                .iter()
                .flat_map(|tools| rule.unknown_resources(Decision::Deny, tools))
                .next();
            unknown
                .map_or(rule.check_methods(extension), Err)
                .map_err(|why| layer.settings.error(*line, why))?;
            for resource in &rule.resources {
                let text = rule.text(Decision::Deny, std::slice::from_ref(resource));
                let origin = layer.settings.origin(&text, *line, rule.reason.as_deref());
                self.denies
                    .insert(&parts(resource), (rule.methods.clone(), origin));
            }
        }
        if let Some(allows) = &mut self.filters[filter].allows {
            for Located { value: rule, .. } in block.allow.iter().flatten() {
                rule.resources
                    .iter()
                    .for_each(|resource| allows.insert(&parts(resource), rule.methods.clone()));
            }
        }
        Ok(())
    }

    pub fn refuses_call(
        &self,
        (name, tags): &(String, ToolTags),
        operation: Option<&str>,
    ) -> Option<Refusal> {
        self.filters.first()?;
        let method = operation.unwrap_or(CALL);
        // With its operation left out, the tool may pick any of them.
        let could_be = |word: &str| {
            word.eq_ignore_ascii_case(method)
                || (operation.is_none()
                    && tags
                        .operations()
                        .any(|known| known.eq_ignore_ascii_case(word)))
        };
        self.denied(name, could_be)
            .or_else(|| self.routes.is_none().then(|| self.unlisted(name, method))?)
    }

    /// Why no call of this tool can pass, if none can.
    pub fn refuses_tool(&self, tool: &(String, ToolTags)) -> Option<Refusal> {
        let refusal = self.refuses_call(tool, None)?;
        tool.1
            .operations()
            .all(|operation| self.refuses_call(tool, Some(operation)).is_some())
            .then_some(refusal)
    }

    pub fn refuses_request(&self, request: &NetAction) -> Option<Refusal> {
        let block = &self.filters.first()?.block;
        let could_be = |word: &str| {
            request
                .method()
                .map_or(known_method(word).is_some(), |method| {
                    method.eq_ignore_ascii_case(word)
                })
        };
        let Some(routes) = &self.routes else {
            return self.denied("", could_be);
        };
        let (Some(resource), Some(http)) = (routes.resource(request), &request.http) else {
            return Some(Refusal::NoRoute {
                block: block.clone(),
            });
        };
        [&http.segments]
            .into_iter()
            .chain(&http.lenient)
            .flat_map(|segments| routes.possible_resources(segments))
            .find_map(|possible| self.denied(possible, could_be))
            .or_else(|| self.unlisted(resource, &http.method))
    }

    fn denied(&self, resource: &str, could_be: impl Fn(&str) -> bool) -> Option<Refusal> {
        let (_, origin) = first_match(&self.denies, resource, |(methods, _)| {
            lists(methods, &could_be)
        })?;
        Some(Refusal::Denied(origin.clone()))
    }

    fn unlisted(&self, resource: &str, method: &str) -> Option<Refusal> {
        let fits =
            |methods: &Option<Methods>| lists(methods, |word| word.eq_ignore_ascii_case(method));
        let refuses = |filter: &&Filter| {
            filter
                .allows
                .as_ref()
                .is_some_and(|allows| first_match(allows, resource, fits).is_none())
        };
        let block = self.filters.iter().find(refuses)?.block.clone();
        Some(Refusal::Unlisted {
            block,
            resource: resource.to_owned(),
            method: method.to_owned(),
        })
    }
}

fn lists(methods: &Option<Methods>, wanted: impl Fn(&str) -> bool) -> bool {
    methods
        .as_ref()
        .is_none_or(|methods| methods.0.iter().any(|word| word == "*" || wanted(word)))
}
