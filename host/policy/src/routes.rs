//! The routes of an HTTP API, and the resource that each belongs to.

use std::collections::BTreeSet;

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
#[derive(Debug)]
pub struct Routes {
    /// Absent if the base is not an HTTP URL, and then nothing matches.
    base: Option<NetAction>,
    index: Index<Route>,
    resources: BTreeSet<String>,
}

impl Routes {
    /// The routes under `base`, from templates such as `/v1/customers/{customer}`.
    pub fn new(base: &Url, templates: impl IntoIterator<Item = String>) -> Self {
        let (mut index, mut resources) = (Index::new(false), BTreeSet::new());
        let prefix = decoded_segments(base.path());
        for template in templates {
            let path = template.split(['?', '#']).next().unwrap_or("");
            let parts: Vec<Part> = path
                .split('/')
                .filter(|name| !name.is_empty())
                .map(parse_segment)
                .collect();
            let fixed: Vec<&str> = parts
                .iter()
                .filter_map(Part::text)
                .filter(|name| !is_version(name))
                .collect();
            let route = Route {
                resource: fixed.join("."),
                rank: parts.iter().map(rank).collect(),
            };
            resources.insert(route.resource.clone());
            index.insert_under(prefix.iter().map(Vec::as_slice), &parts, route);
        }
        Self {
            base: NetAction::request("GET", base.as_str()).ok(),
            index,
            resources,
        }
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
        self.resources.iter().map(String::as_str)
    }

    pub(crate) fn resource_at(&self, segments: &[Vec<u8>]) -> Option<&str> {
        let mut best: Option<&Route> = None;
        self.index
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
