//! The page's panels, as HTML. Each top-level element has an id, by which the page tells what has changed.

use std::path::Path;

use askama::Template;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use portcullis::admin::{Admin, AutoKind, AutoWindow, ExtensionSummary, Remembered, need_in_words};
use portcullis::policy::{Digest, Finding, Mode, Rule, printable};
use portcullis::{Error, Question, Result};

use super::live::Showing;
use crate::failed;
use crate::print::visible;

/// Each can carry a long diff. The rest come into view as these are answered.
const MAX_QUESTIONS_SHOWN: usize = 25;

pub fn html(template: impl Template) -> Result<String> {
    template.render().map_err(failed)
}

/// An id for an element that stands for this text.
pub fn id_of(text: &str) -> String {
    format!("{:.24}", Digest::of(text.as_bytes()).to_string())
}

pub fn local(time: &Timestamp, format: &str) -> String {
    time.to_zoned(TimeZone::system())
        .strftime(format)
        .to_string()
}

/// A project's path, from `~` where it can be.
pub fn project_name(path: &str) -> String {
    let from_home = std::env::home_dir()
        .and_then(|home| Some(Path::new("~").join(Path::new(path).strip_prefix(home).ok()?)));
    printable(from_home.as_deref().and_then(Path::to_str).unwrap_or(path)).into_owned()
}

/// A question's detail, in runs of lines that share a style.
pub fn runs(detail: &str) -> Vec<(&'static str, String)> {
    let style = |line: &str| match line.as_bytes() {
        [b'+', ..] => "added",
        [b'-', ..] => "removed",
        [b'@', b'@', ..] => "hunk",
        _ => "plain",
    };
    let lines: Vec<&str> = detail.split_inclusive('\n').collect();
    lines
        .chunk_by(|a, b| style(a) == style(b))
        .map(|run| (style(run[0]), visible(&run.concat()) + "\n"))
        .collect()
}

/// A message in parts, each marked if it stood between backticks.
fn prose(message: &str) -> Vec<(bool, &str)> {
    let parts: Vec<&str> = message.split('`').collect();
    if parts.len().is_multiple_of(2) {
        return vec![(false, message)];
    }
    [false, true].into_iter().cycle().zip(parts).collect()
}

fn reach_in_words(rule: &Rule) -> String {
    if rule.is_capability() {
        printable(&need_in_words(rule)).into_owned()
    } else {
        String::new()
    }
}

pub fn problem(error: &Error) -> Result<String> {
    #[derive(Template)]
    #[template(
        ext = "html",
        source = r#"<p id="problem" class="problem" role="alert">{% include "prose.html" %}</p>"#
    )]
    struct Panel {
        text: String,
    }
    html(Panel {
        text: visible(&error.to_string()),
    })
}

pub fn questions(admin: Admin<'_>) -> Result<String> {
    #[derive(Template)]
    #[template(path = "questions.html")]
    struct Panel {
        waiting: usize,
        shown: Vec<Question>,
    }
    let mut shown = admin.approvals.pending()?;
    let waiting = shown.len();
    shown.truncate(MAX_QUESTIONS_SHOWN);
    html(Panel { waiting, shown })
}

pub fn mode(admin: Admin<'_>) -> Result<String> {
    #[derive(Template)]
    #[template(path = "mode.html")]
    struct Panel {
        full_control: bool,
    }
    html(Panel {
        full_control: admin.current()?.policy().mode() == Mode::FullControl,
    })
}

fn kind_name(kind: &AutoKind) -> &'static str {
    match kind {
        AutoKind::Write => "writes outside the project",
        AutoKind::Delete => "deletes and overwrites",
        AutoKind::Exec => "programs",
        AutoKind::Net => "network requests",
        AutoKind::Cost => "calls that cost credits",
    }
}

pub fn auto(admin: Admin<'_>) -> Result<String> {
    #[derive(Template)]
    #[template(path = "auto.html")]
    struct Panel {
        window: Option<AutoWindow>,
    }
    html(Panel {
        window: admin.approvals.auto_window()?,
    })
}

pub fn auto_choices(admin: Admin<'_>) -> Result<String> {
    #[derive(Template)]
    #[template(path = "auto_choices.html")]
    struct Panel {
        kinds: &'static [AutoKind],
    }
    html(Panel {
        kinds: AutoKind::offered(admin.current()?.policy().mode()),
    })
}

pub fn remembered_id(answer: &Remembered) -> String {
    id_of(&format!(
        "{:?}",
        (&answer.project, &answer.digest, &answer.text)
    ))
}

pub fn remembered(admin: Admin<'_>, showing: &Showing) -> Result<String> {
    #[derive(Template)]
    #[template(path = "remembered.html")]
    struct Panel<'a> {
        found: usize,
        shown: Vec<Remembered>,
        showing: &'a Showing,
    }
    let wanted = showing.text.to_lowercase();
    let mut shown = admin.approvals.remembered(None)?;
    shown.retain(|answer| {
        wanted.is_empty()
            || format!("{} {}", answer.text, project_name(&answer.project))
                .to_lowercase()
                .contains(&wanted)
    });
    let found = shown.len();
    shown.truncate(showing.rows());
    html(Panel {
        found,
        shown,
        showing,
    })
}

pub fn extensions(admin: Admin<'_>) -> Result<String> {
    #[derive(Template)]
    #[template(path = "extensions.html")]
    struct Panel {
        project: String,
        extensions: Vec<ExtensionSummary>,
        problems: Vec<String>,
        warnings: Vec<String>,
    }
    let current = admin.current()?;
    let warnings = current
        .findings()
        .into_iter()
        .map(|Finding { problem, fix, .. }| visible(&format!("{problem}\n{fix}")))
        .collect();
    let problems = current
        .problems()
        .map(|problem| visible(&problem.to_string()))
        .collect();
    html(Panel {
        project: project_name(&admin.project().to_string_lossy()),
        extensions: current.extensions(),
        problems,
        warnings,
    })
}
