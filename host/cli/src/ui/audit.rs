//! The audit panel. It searches back once, and from then on reads only what is added.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use askama::Template;
use indexmap::IndexMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use portcullis::admin::{Admin, AuditFilter, AuditReader};
use portcullis::policy::printable;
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
    /// Follows the undos, which the filter may leave out.
    undos: Option<AuditReader>,
    undone: HashSet<String>,
}

/// The records in view of one call on one day. A call is undone whole, so it has one button.
struct Row<'a> {
    id: String,
    newest: &'a Record,
    records: Vec<&'a Record>,
    undo: bool,
    undone: bool,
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
            undos: None,
            undone: HashSet::new(),
        }
    }

    pub fn render(&mut self, admin: Admin<'_>) -> Result<Option<String>> {
        let undoable = admin.undo().calls();
        let changes = [self.read(admin)?, self.read_undos(admin)?];
        if !changes.contains(&true) && undoable == self.undoable {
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

    /// Returns whether a call has been found to be undone.
    fn read_undos(&mut self, admin: Admin<'_>) -> Result<bool> {
        let filter = AuditFilter {
            text: Some(Record::UNDO.to_owned()),
            ..AuditFilter::default()
        };
        let mut found = Vec::new();
        let mut undos = match self.undos.take() {
            Some(undos) => undos,
            None => {
                let undos = AuditReader::from_now(admin.home, filter.clone())?;
                // An undo follows its call and names its tool, so only these filters can hide it.
                let hidden = !self.showing.text.is_empty() || self.showing.decision.is_some();
                if let Some(oldest) = self.records.back().filter(|_| hidden) {
                    let _one_at_a_time = SEARCHING.lock();
                    let since = Some(oldest.time);
                    found = AuditFilter { since, ..filter }.newest(admin.home, usize::MAX)?;
                }
                undos
            }
        };
        for record in &mut undos {
            found.push(record?);
        }
        self.undos = Some(undos);
        let before = self.undone.len();
        let all = found.iter().chain(&self.records);
        let undone = all.filter(|record| record.action == Record::UNDO);
        self.undone.extend(undone.map(|record| record.call.clone()));
        Ok(self.undone.len() > before)
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let (mut rows, mut seen, mut last_day) = (IndexMap::new(), HashSet::new(), String::new());
        let records = self.records.iter().take(self.showing.rows());
        for record in records.filter(|record| seen.insert(format!("{record:?}"))) {
            let day = local(&record.time, "%A %-d %B %Y");
            let id = id_of(&format!("{day} {}", record.call));
            let row = rows.entry(id.clone()).or_insert_with(|| {
                let undo = self.undoable.contains(&record.call);
                let is_new_day = std::mem::replace(&mut last_day, day.clone()) != day;
                Row {
                    id,
                    newest: record,
                    records: Vec::new(),
                    undo,
                    // An undo that failed half way is in the audit, and can be tried again.
                    undone: !undo && self.undone.contains(&record.call),
                    day: is_new_day.then_some(day),
                }
            });
            row.records.push(record);
        }
        rows.into_values().collect()
    }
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
