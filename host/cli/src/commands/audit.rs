//! `portcullis permissions audit`.

use std::io::{BufWriter, IsTerminal, Write};
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use portcullis::admin::{Admin, AuditFilter, AuditReader};
use portcullis::policy::{Decision, nearest, printable};
use portcullis::{Error, ErrorKind, Record, Result};

use crate::print;

const FOLLOW_EVERY: Duration = Duration::from_millis(100);

#[derive(Args)]
#[command(after_help = "Examples:
  portcullis permissions audit --since 1h --decision deny
  portcullis permissions audit --tool shell --follow")]
pub struct Audit {
    /// Only from this time on: 10m, 2h, 2027-01-02 or 2027-01-02T09:30:00Z
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// Only this tool, or this extension's tools
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only this decision
    #[arg(long, value_name = "allow|ask|deny")]
    decision: Option<Decision>,
    /// Keep printing decisions as they are made
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

fn since(text: &str) -> Result<Timestamp, String> {
    let ago = || {
        Timestamp::now()
            .checked_sub(humantime::parse_duration(text).ok()?)
            .ok()
    };
    let local = || {
        Some(
            text.parse::<jiff::civil::DateTime>()
                .ok()?
                .to_zoned(jiff::tz::TimeZone::system())
                .ok()?
                .timestamp(),
        )
    };
    let time = text.parse().ok().or_else(local).or_else(ago);
    time.ok_or_else(|| "write a while ago, such as 10m or 2h, or a time, such as 2027-01-02 or 2027-01-02T09:30:00Z".to_owned())
}

impl Audit {
    pub async fn run(self, admin: Admin<'_>) -> Result<()> {
        match self
            .tool
            .as_deref()
            .map_or(Ok(()), |name| check_name(admin, name))
        {
            // A plugin that is being written has no record until its first call.
            Err(unknown) if self.follow => print::note(format!("warning: {unknown}")),
            checked => checked?,
        }
        let filter = AuditFilter {
            since: self.since,
            tool: self.tool.clone(),
            decision: self.decision,
            text: None,
        };
        let mut records = AuditReader::new(admin.home, filter);
        let mut out = BufWriter::with_capacity(64 << 10, std::io::stdout());
        let to_terminal = std::io::stdout().is_terminal();
        loop {
            for record in &mut records {
                let line = if self.json {
                    serde_json::to_string(&record?).map_err(crate::failed)?
                } else {
                    text(&record?)
                };
                print::written(if to_terminal || !self.json {
                    writeln!(out, "{}", printable(&line))
                } else {
                    writeln!(out, "{line}")
                })?;
            }
            print::written(out.flush())?;
            if !self.follow {
                return Ok(());
            }
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
    }
}

/// A misspelt name would read as a tool that has done nothing. One that has been removed is known by its records.
fn check_name(admin: Admin<'_>, name: &str) -> Result<()> {
    // The audit can be read while the settings are broken.
    let Ok(current) = admin.current() else {
        return Ok(());
    };
    let mut names = Vec::new();
    for extension in current.extensions() {
        names.push(extension.name.to_string());
        names.extend(extension.tools.into_iter().map(|(tool, _)| tool));
    }
    let filter = AuditFilter {
        tool: Some(name.to_owned()),
        ..AuditFilter::default()
    };
    if names.iter().any(|known| known == name) || !filter.newest(admin.home, 1)?.is_empty() {
        return Ok(());
    }
    let help = nearest(name, names.iter().map(String::as_str)).map_or_else(
        || "`portcullis tools` lists them".to_owned(),
        |near| format!("Did you mean `{near}`?"),
    );
    Err(Error::new(
        ErrorKind::NotFound,
        format!("no tool or extension `{name}` is installed or in the audit. {help}"),
    ))
}

fn text(record: &Record) -> String {
    format!(
        "{}  {}  {:5}  {}  {}",
        print::local_time(record.time),
        record.call,
        record.decision.as_str(),
        record.tool,
        decided(record)
    )
}

/// The action, and what decided it.
pub fn decided(record: &Record) -> String {
    let mut line = record.action.clone();
    if let Some(count @ 2..) = record.count {
        line += &format!(" and {} more like it", count - 1);
    }
    line += &format!("  by {}", record.by);
    if let (Some(rule), Some(file)) = (&record.rule, &record.file) {
        line += &format!(" {rule} ({})", print::file_line(file.as_ref(), record.line));
    }
    line
}
