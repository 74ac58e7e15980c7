//! The audit panel. It searches back once, and from then on reads only what is added.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Duration;

use askama::Template;
use jiff::Timestamp;
use parking_lot::Mutex;
use portcullis::admin::{Admin, AuditFilter, AuditReader};
use portcullis::policy::{Decision, printable};
use portcullis::{Record, Result};

use super::live::Showing;
use super::panels::{html, id_of, local, project_name};
use crate::print::file_line;

/// Typing in the filter starts a search for each pause, and together they would take every core.
static SEARCHING: Mutex<()> = Mutex::new(());

pub struct Audit {
    showing: Showing,
    added: Option<AuditReader>,
    /// Newest first, and one more than is shown if there are more.
    records: VecDeque<Record>,
    undoable: HashSet<String>,
}

struct Row<'a> {
    id: String,
    record: &'a Record,
    undo: bool,
    /// The day, on the first row of each.
    day: Option<String>,
}

#[derive(Template)]
#[template(path = "audit.html")]
struct Panel<'a> {
    rows: Vec<Row<'a>>,
    has_more: bool,
    showing: &'a Showing,
}

impl Audit {
    pub fn new(showing: Showing) -> Self {
        Self {
            showing,
            added: None,
            records: VecDeque::new(),
            undoable: HashSet::new(),
        }
    }

    pub fn render(&mut self, admin: Admin<'_>) -> Result<Option<String>> {
        let undoable = admin.undo().calls();
        if !self.read(admin)? && undoable == self.undoable {
            return Ok(None);
        }
        self.undoable = undoable;
        html(Panel {
            rows: self.rows(),
            has_more: self.records.len() > self.showing.rows(),
            showing: &self.showing,
        })
        .map(Some)
    }

    fn filter(&self) -> AuditFilter {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let since = self.showing.minutes.and_then(|minutes| {
            Timestamp::now()
                .checked_sub(Duration::from_mins(minutes.into()))
                .ok()
        });
        AuditFilter {
            since,
            tool: given(&self.showing.tool),
            decision: self.showing.decision,
            text: given(&self.showing.text),
        }
    }

    /// Returns whether the records have changed. After an error, the next read starts afresh.
    fn read(&mut self, admin: Admin<'_>) -> Result<bool> {
        let limit = self.showing.rows() + 1;
        let mut changed = self.added.is_none();
        let mut added = match self.added.take() {
            Some(added) => added,
            None => {
                let _one_at_a_time = SEARCHING.lock();
                // In this order no record is missed. `rows` drops one that both have seen.
                let added = AuditReader::from_now(admin.home, self.filter())?;
                self.records = self.filter().newest(admin.home, limit)?.into();
                added
            }
        };
        for record in &mut added {
            self.records.push_front(record?);
            self.records.truncate(limit);
            changed = true;
        }
        self.added = Some(added);
        Ok(changed)
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let (mut rows, mut ids, mut last_day) = (Vec::new(), HashSet::new(), String::new());
        for record in self.records.iter().take(self.showing.rows()) {
            let (id, day) = (
                id_of(&format!("{record:?}")),
                local(&record.time, "%A %-d %B %Y"),
            );
            if ids.insert(id.clone()) {
                let is_new_day = std::mem::replace(&mut last_day, day.clone()) != day;
                rows.push(Row {
                    id,
                    record,
                    undo: false,
                    day: is_new_day.then_some(day),
                });
            }
        }
        // A call is undone whole, so it gets one button: beside a change, if one is in view.
        let mut buttons = HashMap::new();
        for (index, row) in rows
            .iter()
            .enumerate()
            .filter(|(_, row)| self.undoable.contains(&row.record.call))
        {
            let button = buttons.entry(&row.record.call).or_insert(index);
            if is_change(row.record) && !is_change(rows[*button].record) {
                *button = index;
            }
        }
        buttons
            .into_values()
            .for_each(|index| rows[index].undo = true);
        rows
    }
}

fn is_change(record: &Record) -> bool {
    record.decision == Decision::Allow
        && ["fs(write:", "fs(delete:"]
            .iter()
            .any(|change| record.action.starts_with(change))
}

/// What decided, with the rule and its place where there is one.
fn decided_by(record: &Record) -> String {
    let rule = record.rule.iter().map(|rule| format!(" {rule}"));
    let place = record
        .file
        .iter()
        .map(|file| format!(" ({})", file_line(project_name(file).as_ref(), record.line)));
    printable(&format!(
        "{}{}",
        record.by,
        rule.chain(place).collect::<String>()
    ))
    .into_owned()
}
