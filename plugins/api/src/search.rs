//! Finds the routes that some words are about.

use std::fmt::Write;

use portcullis_sdk::{Error, Result};

use crate::portcullis::host::api::Route;

const ROUTES_PER_PAGE: usize = 50;
/// Inputs are long, so only the best matches come with them.
const WITH_INPUTS: usize = 5;

pub fn search(routes: &[Route], query: &str, page: usize) -> Result<String> {
    let wanted = words(query);
    let mut found: Vec<_> = routes
        .iter()
        .filter_map(|route| Some((distance(route, &wanted)?, route)))
        .collect();
    if found.is_empty() {
        return Ok(format!(
            "None of the {} routes has all of those words. Try fewer.",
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
        WITH_INPUTS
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

/// In lower case, and without a plural's `s`.
fn words(text: &str) -> Vec<String> {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase);
    words
        .map(|word| {
            word.strip_suffix('s')
                .filter(|stem| stem.len() > 2)
                .map_or_else(|| word.clone(), str::to_owned)
        })
        .collect()
}

/// How far a route is from being just what was asked for, or `None` if a word is not in it.
fn distance(route: &Route, wanted: &[String]) -> Option<(usize, usize)> {
    if wanted.is_empty() {
        return Some((0, 0));
    }
    let texts = [
        format!("{} {}", route.method, route.path),
        route.summary.clone(),
    ]
    .map(|text| text.to_lowercase());
    if !wanted
        .iter()
        .all(|word| texts.iter().any(|text| text.contains(word)))
    {
        return None;
    }
    let differences = texts.map(|text| {
        let own = words(&text);
        (
            wanted.iter().filter(|word| !own.contains(word)).count(),
            own.iter().filter(|word| !wanted.contains(word)).count(),
        )
    });
    differences.into_iter().min()
}
