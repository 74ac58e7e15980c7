//! Writing to standard output and error, so that a guest's text stays text on a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use portcullis::policy::{Finding, printable};
use portcullis::{Error, Result};
use serde::Serialize;

use crate::failed;

/// Text of several lines, with everything but its line ends and tabs made visible.
pub fn visible(text: &str) -> String {
    let line = |line: &str| {
        line.split('\t')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\t")
    };
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

fn write(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    written(
        stdout
            .write_all(text.to_string().as_bytes())
            .and_then(|()| stdout.flush()),
    )
}

/// The outcome of a write to standard output.
pub fn written(result: io::Result<()>) -> Result<()> {
    match result {
        // Whoever was reading has had enough, as `head` does.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(|cause| failed(format!("cannot write the output: {cause}"))),
    }
}

/// One or more lines for a person.
pub fn line(text: impl Display) -> Result<()> {
    write(visible(&text.to_string()) + "\n")
}

/// A tool's text. A program that reads it gets every byte as it is.
pub fn exactly(text: impl Display) -> Result<()> {
    if io::stdout().is_terminal() {
        line(text)
    } else {
        write(text)
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    exactly(serde_json::to_string_pretty(value).map_err(failed)? + "\n")
}

/// Rows in aligned columns.
pub fn table<const N: usize>(
    indent: &str,
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    /// One long cell should not push every row's next column off the screen.
    const MAX_WIDTH: usize = 48;
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| printable(&cell).into_owned()))
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|width| *width <= MAX_WIDTH)
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let text = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        format!("{indent}{}\n", cells.trim_end())
    };
    write(rows.iter().map(text).collect::<String>())
}

/// A remark beside the output.
pub fn note(text: impl Display) {
    // There is nowhere left to say that this failed.
    let _ = writeln!(io::stderr(), "{}", visible(&text.to_string()));
}

pub fn finding(finding: &Finding) {
    note(format!("warning: {}\n  {}", finding.problem, finding.fix));
}

pub fn error(error: &Error) {
    let text = error.to_string();
    note(
        if text.starts_with("Blocked:") || text.starts_with("error:") {
            text
        } else {
            format!("error: {text}")
        },
    );
}

/// A time in the person's own zone, to the second.
pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

/// Where a rule is written.
pub fn file_line(file: &std::path::Path, line: Option<usize>) -> String {
    format!(
        "{}{}",
        file.display(),
        line.map(|line| format!(":{line}")).unwrap_or_default()
    )
}
