//! The routes of an HTTP API, and the resource that each belongs to.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{LazyLock, OnceLock};

use percent_encoding::percent_decode_str;
use url::Url;

use crate::NetAction;
use crate::pattern::{Index, Part, Piece, fold};
use crate::request::decoded_segments;

/// Opens a parameter whose value may hold slashes, as in a URI template.
const SPANNING: &str = "{+";

#[derive(Debug)]
struct Route {
    resource: String,
    /// How much of each segment is fixed. The greatest wins, from the left.
    rank: Vec<usize>,
    /// Its segments, with every parameter as one.
    shape: Vec<Part>,
}

/// Matches a real path to its route. Most processes look up one path and end, so the first path is
/// matched against the few routes that could fit it, and only a second has them all indexed.
pub struct Routes {
    /// Absent if the base is not an HTTP URL, and then nothing matches.
    base: Option<NetAction>,
    /// The segments of the base's path.
    prefix: Vec<Vec<u8>>,
    /// One a line.
    templates: LazyLock<String, Box<dyn FnOnce() -> String + Send>>,
    first: OnceLock<(Vec<Vec<u8>>, Table)>,
    all: OnceLock<Table>,
}

struct Table {
    routes: Vec<Route>,
    index: Index<usize>,
    /// Each route with all that lies beneath it, in any letter case. Empty unless a parameter can span segments.
    beneath: Index<usize>,
    resources: BTreeSet<String>,
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Routes")
            .field("base", &self.base)
            .finish_non_exhaustive()
    }
}

impl Routes {
    /// The routes under `base`, from templates such as `/v1/customers/{customer}`. A segment
    /// written `{+name}` stands for one or more, and at the end of a template also for none.
    pub fn new(base: &Url, templates: impl IntoIterator<Item = String>) -> Self {
        let lines = Vec::from_iter(templates).join("\n");
        Self::lazy(base, || lines)
    }

    /// Like [`new`](Self::new), but gets the templates, one a line, only when a resource rule first needs them.
    pub fn lazy(base: &Url, lines: impl FnOnce() -> String + Send + 'static) -> Self {
        Self {
            base: NetAction::request("GET", base.as_str()).ok(),
            prefix: decoded_segments(base.path()),
            templates: LazyLock::new(Box::new(lines)),
            first: OnceLock::new(),
            all: OnceLock::new(),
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
        let (_, route) = self.route_at(&http.segments)?;
        Some(route.resource.as_str()).filter(|_| same_server && !http.climbs)
    }

    /// Every resource, in order.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.all().resources.iter().map(String::as_str)
    }

    /// The resources that a deny judges. Where a parameter spans segments, the server may split the path elsewhere, so
    /// these include every other route that fits the start of the path, except those that the best one itself extends.
    pub(crate) fn possible_resources(&self, segments: &[Vec<u8>]) -> Vec<&str> {
        let Some((table, best)) = self.route_at(segments) else {
            return Vec::new();
        };
        let mut resources = vec![best.resource.as_str()];
        if self.prefix.len() + best.shape.len() != segments.len() {
            table
                .beneath
                .visit(segments.iter().map(Vec::as_slice), |at| {
                    let other = &table.routes[*at];
                    if !best.shape.starts_with(&other.shape) {
                        resources.push(&other.resource);
                    }
                });
        }
        resources
    }

    fn route_at(&self, segments: &[Vec<u8>]) -> Option<(&Table, &Route)> {
        let below = segments.get(self.prefix.len()..)?;
        let (first, few) = self.first.get_or_init(|| {
            (
                segments.to_vec(),
                self.table(|template| could_fit(template, below)),
            )
        });
        let table = if first == segments { few } else { self.all() };
        let mut best: Option<&Route> = None;
        table.index.visit(segments.iter().map(Vec::as_slice), |at| {
            let route = &table.routes[*at];
            if best.is_none_or(|best| (&route.rank, &route.resource) > (&best.rank, &best.resource))
            {
                best = Some(route);
            }
        });
        Some((table, best?))
    }

    fn all(&self) -> &Table {
        self.all.get_or_init(|| self.table(|_| true))
    }

    fn table(&self, wanted: impl Fn(&str) -> bool) -> Table {
        let mut table = Table {
            routes: Vec::new(),
            index: Index::new(false),
            beneath: Index::new(true),
            resources: BTreeSet::new(),
        };
        let prefix = || self.prefix.iter().map(Vec::as_slice);
        let any_spans = self.templates.contains(SPANNING);
        for template in self.templates.lines().filter(|template| wanted(template)) {
            let (shape, at) = (parse_template(template), table.routes.len());
            let mut pattern = Vec::new();
            for (index, (segment, part)) in segments_of(template).zip(&shape).enumerate() {
                let is_last = index + 1 == shape.len();
                pattern.extend((!spans(segment) || !is_last).then(|| part.clone()));
                pattern.extend(spans(segment).then_some(Part::Many));
            }
            table.index.insert_under(prefix(), &pattern, at);
            if any_spans {
                pattern.push(Part::Many);
                table.beneath.insert_under(prefix(), &pattern, at);
            }
            let resource = resource_name(&shape);
            table.resources.insert(resource.clone());
            table.routes.push(Route {
                resource,
                rank: shape.iter().map(rank).collect(),
                shape,
            });
        }
        table
    }
}

/// False only where a plain segment of the template differs from the path's, before any that spans.
fn could_fit(template: &str, segments: &[Vec<u8>]) -> bool {
    let own = segments_of(template).take_while(|own| !spans(own));
    own.zip(segments)
        .all(|(own, real)| own.contains(['{', '%']) || fold(own.as_bytes()) == fold(real))
}

fn spans(segment: &str) -> bool {
    let name = segment
        .strip_prefix(SPANNING)
        .and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| !name.contains('}'))
}

fn segments_of(template: &str) -> impl Iterator<Item = &str> {
    let path = template.split(['?', '#']).next().unwrap_or("");
    path.split('/').filter(|name| !name.is_empty())
}

fn parse_template(template: &str) -> Vec<Part> {
    segments_of(template).map(parse_segment).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_look_up_agrees_with_later_ones() {
        let base = "https://a.test/api".parse().unwrap();
        let templates = "/\n/a\n/a/{id}\n/a/b\n//c//d/\n/e%20f/g\n/h?x=/y\n/i#j\n/k/v{n}.json\n/{any}/z\n/m/{+path}\n/m/{+path}/log";
        let routes = || Routes::lazy(&base, || templates.to_owned());
        let indexed = routes();
        assert!(indexed.route_at(&[b"other".into()]).is_none());
        for (path, resource) in [
            ("/api", Some("")),
            ("/api/a/b", Some("a.b")),
            ("/api/a/z", Some("a")),
            ("/api/q/z", Some("z")),
            ("/api/c/d", Some("c.d")),
            ("/api/e f/%67", Some("e f.g")),
            ("/api/h", Some("h")),
            ("/api/i", Some("i")),
            ("/api/k/v2.json", Some("k")),
            ("/api/m", Some("m")),
            ("/api/m/log", Some("m")),
            ("/api/m/x/y/z", Some("m")),
            ("/api/m/x/y/log", Some("m.log")),
            ("/api/A", None),
            ("/other/a", None),
            ("/", None),
        ] {
            let request = NetAction::request("GET", &format!("https://a.test{path}")).unwrap();
            assert_eq!(
                (routes().resource(&request), indexed.resource(&request)),
                (resource, resource),
                "{path}"
            );
        }
    }
}
