//! Finds the routes that some words are about.

use std::cmp::Reverse;
use std::fmt::Write;

use portcullis_sdk::{Error, Result};

use crate::portcullis::host::api::Route;

const ROUTES_PER_PAGE: usize = 50;
/// Inputs are long, so only the best matches come with them.
const WITH_INPUTS: usize = 5;
/// These say nothing about a route, and would favour the wordiest summary.
const FILLERS: &[&str] = &[
    "a", "an", "and", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with",
];

pub fn search(routes: &[Route], query: &str, page: usize) -> Result<String> {
    let wanted = words(query);
    let mut found: Vec<_> = routes
        .iter()
        .filter_map(|route| Some((distance(route, &wanted)?, route)))
        .collect();
    if found.is_empty() {
        return Ok(format!(
            "None of the {} routes has any of those words.",
            routes.len()
        ));
    }
    found.sort_by_key(|(distance, _)| *distance);
    let last = found.len().div_ceil(ROUTES_PER_PAGE);
    let shown = page
        .checked_sub(1)
        .and_then(|index| found.chunks(ROUTES_PER_PAGE).nth(index));
    let shown = shown.ok_or_else(|| {
        Error::failed(format!(
            "There is no page {page}; they run from 1 to {last}."
        ))
    })?;
    let detailed = if page == 1 && (!wanted.is_empty() || found.len() <= WITH_INPUTS) {
        let as_good = |((matched, _), _): &&(Distance, &Route)| *matched == found[0].0.0;
        found.iter().take(WITH_INPUTS).take_while(as_good).count()
    } else {
        0
    };

    let mut text = String::new();
    for (index, (_, route)) in shown.iter().enumerate() {
        let _ = writeln!(
            text,
            "{}",
            format!("{} {}  {}", route.method, route.path, route.summary).trim_end()
        );
        if index < detailed {
            let _ = writeln!(text, "    resource: {}", route.resource);
            text.extend(route.inputs.lines().flat_map(|line| ["    ", line, "\n"]));
        }
    }
    if shown.len() > detailed {
        let more = if page < last {
            format!(" Go on with page={}.", page + 1)
        } else {
            String::new()
        };
        let _ = writeln!(
            text,
            "[{} routes. Search for a method and path to see its parameters.{more}]",
            found.len()
        );
    }
    Ok(text)
}

/// In lower case, and without fillers or a plural's `s`.
fn words(text: &str) -> Vec<String> {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .filter(|word| !FILLERS.contains(&word.as_str()));
    words
        .map(|word| {
            word.strip_suffix('s')
                .filter(|stem| stem.len() > 2)
                .map_or_else(|| word.clone(), str::to_owned)
        })
        .collect()
}

/// How many of the words a route holds, then how many its path or summary lacks and has in excess. The least is best.
type Distance = (Reverse<usize>, (usize, usize));

/// How far a route is from being just what was asked for, or `None` if none of the words is in it.
fn distance(route: &Route, wanted: &[String]) -> Option<Distance> {
    if wanted.is_empty() {
        return Some(Distance::default());
    }
    let texts = [
        format!("{} {}", route.method, route.path),
        route.summary.clone(),
    ]
    .map(|text| text.to_lowercase());
    let is_held = |word: &&String| texts.iter().any(|text| text.contains(*word));
    let matched = wanted.iter().filter(is_held).count();
    if matched == 0 {
        return None;
    }
    let differences = texts.map(|text| {
        let own = words(&text);
        (
            wanted.iter().filter(|word| !own.contains(word)).count(),
            own.iter().filter(|word| !wanted.contains(word)).count(),
        )
    });
    Some((Reverse(matched), differences.into_iter().min()?))
}
