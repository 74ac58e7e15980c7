//! The routes of an HTTP API, and the resource that each belongs to.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::NetAction;
use crate::pattern::{Index, Part, Piece};
use crate::request::decoded_segments;

#[derive(Debug)]
struct Route {
    resource: String,
    /// How much of each segment is fixed. The greatest wins, from the left.
    rank: Vec<usize>,
}

/// Matches a real path to its route, in a time that does not depend on how many there are.
pub struct Routes {
    /// Absent if the base is not an HTTP URL, and then nothing matches.
    base: Option<NetAction>,
    table: LazyLock<Table, Box<dyn FnOnce() -> Table + Send>>,
}

struct Table {
    index: Index<Route>,
    resources: BTreeSet<String>,
}

impl Table {
    fn new(prefix: &[Vec<u8>], templates: Vec<String>) -> Self {
        let (mut index, mut resources) = (Index::new(false), BTreeSet::new());
        for template in templates {
            let parts = parse_template(&template);
            let route = Route {
                resource: resource_name(&parts),
                rank: parts.iter().map(rank).collect(),
            };
            resources.insert(route.resource.clone());
            index.insert_under(prefix.iter().map(Vec::as_slice), &parts, route);
        }
        Self { index, resources }
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Routes")
            .field("base", &self.base)
            .finish_non_exhaustive()
    }
}

impl Routes {
    /// The routes under `base`, from templates such as `/v1/customers/{customer}`.
    pub fn new(base: &Url, templates: impl IntoIterator<Item = String>) -> Self {
        let templates = Vec::from_iter(templates);
        Self::lazy(base, || templates)
    }

    /// Like [`new`](Self::new), but gets the templates only when a resource rule first needs them.
    pub fn lazy(base: &Url, templates: impl FnOnce() -> Vec<String> + Send + 'static) -> Self {
        let prefix = decoded_segments(base.path());
        Self {
            base: NetAction::request("GET", base.as_str()).ok(),
            table: LazyLock::new(Box::new(move || Table::new(&prefix, templates()))),
        }
    }

    /// The resource that a template belongs to.
    pub fn resource_of(template: &str) -> String {
        resource_name(&parse_template(template))
    }

    /// The resource of the route that `request` is for, such as `customers.search`.
    pub fn resource(&self, request: &NetAction) -> Option<&str> {
        let (base, http) = (self.base.as_ref()?, request.http.as_ref()?);
        let same_server = (base.scheme(), base.host(), base.port())
            == (request.scheme(), request.host(), request.port());
        self.resource_at(&http.segments)
            .filter(|_| same_server && !http.climbs)
    }

    /// Every resource, in order.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.table.resources.iter().map(String::as_str)
    }

    pub(crate) fn resource_at(&self, segments: &[Vec<u8>]) -> Option<&str> {
        let mut best: Option<&Route> = None;
        self.table
            .index
            .visit(segments.iter().map(Vec::as_slice), |route| {
                if best.is_none_or(|best| {
                    (&route.rank, &route.resource) > (&best.rank, &best.resource)
                }) {
                    best = Some(route);
                }
            });
        best.map(|route| route.resource.as_str())
    }
}

fn parse_template(template: &str) -> Vec<Part> {
    let path = template.split(['?', '#']).next().unwrap_or("");
    path.split('/')
        .filter(|name| !name.is_empty())
        .map(parse_segment)
        .collect()
}

fn resource_name(parts: &[Part]) -> String {
    let fixed = parts
        .iter()
        .filter_map(Part::text)
        .filter(|name| !is_version(name));
    fixed.collect::<Vec<_>>().join(".")
}

fn parse_segment(segment: &str) -> Part {
    let decode = |text: &str| percent_decode_str(text).collect::<Vec<u8>>();
    let (mut pieces, mut rest) = (Vec::new(), segment);
    while let Some((before, after)) = rest.split_once('{')
        && let Some((_, after)) = after.split_once('}')
    {
        pieces.extend([Piece::Text(decode(before)), Piece::Stars]);
        rest = after;
    }
    if pieces.is_empty() {
        return Part::Literal(decode(segment));
    }
    pieces.push(Piece::Text(decode(rest)));
    Part::Wild(pieces)
}

fn rank(part: &Part) -> usize {
    let fixed = |piece: &Piece| {
        if let Piece::Text(text) = piece {
            text.len()
        } else {
            0
        }
    };
    if let Part::Wild(pieces) = part {
        pieces.iter().map(fixed).sum()
    } else {
        usize::MAX
    }
}

fn is_version(segment: &str) -> bool {
    segment
        .strip_prefix('v')
        .is_some_and(|number| number.parse::<u32>().is_ok())
}
