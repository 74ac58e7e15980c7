//! The auto-approval window: a yes given ahead of time, bounded in time, kinds, count and credits.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use portcullis_policy::{Access, Action, Digest, Mode, Risk};
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::{Approvals, Want};
use crate::call::Call;
use crate::database::Stop;
use crate::{Error, ErrorKind, Result};

/// A kind of question that a window can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AutoKind {
    /// Writing outside the project.
    Write,
    /// Deleting or overwriting.
    Delete,
    /// Starting a program.
    Exec,
    /// Using the network.
    Net,
    /// Calling a tool that costs credits.
    Cost,
}

impl AutoKind {
    const ALL: [Self; 5] = [Self::Write, Self::Delete, Self::Exec, Self::Net, Self::Cost];

    /// The kinds that a mode still asks about.
    pub fn offered(mode: Mode) -> &'static [Self] {
        match mode {
            Mode::SafeEdit => &Self::ALL,
            Mode::FullControl => &[Self::Cost],
        }
    }

    /// Reading outside the project is no kind, so a window never answers it.
    fn of(call: &Call, want: &Want) -> Option<Self> {
        match &want.action {
            Action::Fs(file) if file.access == Access::Write => Some(Self::Write),
            Action::Fs(file) if file.access == Access::Delete => Some(Self::Delete),
            Action::Exec(_) => Some(Self::Exec),
            Action::Net(_) => Some(Self::Net),
            Action::Call(_) if call.cost().is_some() => Some(Self::Cost),
            Action::Call(_) if call.risk() == Risk::Destructive => Some(Self::Delete),
            Action::Call(_) => Some(Self::Exec),
            _ => None,
        }
    }
}

impl fmt::Display for AutoKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for AutoKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = Self::ALL
            .into_iter()
            .find(|kind| kind.to_string().eq_ignore_ascii_case(text.trim()));
        named.ok_or_else(|| Error::usage("the kinds are write, delete, exec, net and cost"))
    }
}

/// A while in which some questions are answered yes without being shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AutoWindow {
    /// When it ends. [`Approvals::start_auto`] sets this.
    pub ends: Timestamp,
    /// What it answers.
    pub kinds: BTreeSet<AutoKind>,
    /// How many more questions it may answer.
    pub answers_left: u32,
    /// The most credits that one call may cost.
    pub credits_per_call: u64,
    /// How many more credits it may spend.
    pub credits_left: u64,
    /// The reviewed entries that it may install, once each. The person was shown their questions.
    pub installs: Vec<Digest>,
    /// While paused it answers nothing, and its time still runs.
    pub paused: bool,
}

impl AutoWindow {
    /// The lengths that a window can have.
    pub const LENGTHS: [Duration; 3] = [
        Duration::from_mins(15),
        Duration::from_hours(1),
        Duration::from_hours(4),
    ];

    fn check(&self, length: Duration, mode: Mode) -> Result<()> {
        let problem = if !Self::LENGTHS.contains(&length) {
            "a window lasts 15m, 1h or 4h".to_owned()
        } else if self.answers_left == 0 {
            "a window needs a count of at least 1".to_owned()
        } else if self.kinds.is_empty() && self.installs.is_empty() {
            "choose at least one kind of question to answer".to_owned()
        } else if let Some(kind) = self
            .kinds
            .iter()
            .find(|kind| !AutoKind::offered(mode).contains(kind))
        {
            format!("{mode} does not ask about {kind}, so there is nothing to auto-approve")
        } else if self.kinds.contains(&AutoKind::Cost)
            && (self.credits_per_call == 0 || self.credits_left == 0)
        {
            "auto-approving cost needs a cap on the credits per call, and one on the total"
                .to_owned()
        } else {
            return Ok(());
        };
        Err(Error::usage(problem))
    }

    /// What is left of the window after one answer, if it covers the question.
    pub(super) fn after(mut self, kinds: &[AutoKind], credits: u64) -> Option<Self> {
        self.answers_left = self.answers_left.checked_sub(1)?;
        self.credits_left = self.credits_left.checked_sub(credits)?;
        (credits <= self.credits_per_call && kinds.iter().all(|kind| self.kinds.contains(kind)))
            .then_some(self)
    }
}

impl Approvals {
    /// The window that is open, if one is.
    pub fn auto_window(&self) -> Result<Option<AutoWindow>> {
        self.database.read(|database| self.open_window(database))
    }

    /// Opens a window, in place of any other. `mode` is the one in force.
    pub fn start_auto(
        &self,
        mut window: AutoWindow,
        length: Duration,
        mode: Mode,
    ) -> Result<AutoWindow> {
        window.check(length, mode)?;
        window.ends =
            Timestamp::from_second(self.now() + length.as_secs() as i64).map_err(Error::failed)?;
        self.database.write(|database| store(database, window))
    }

    /// Pauses or resumes the open window.
    pub fn pause_auto(&self, paused: bool) -> Result<AutoWindow> {
        self.database.write(|database| {
            let none = || Error::new(ErrorKind::NotFound, "no auto-approval window is open");
            store(
                database,
                AutoWindow {
                    paused,
                    ..self.open_window(database)?.ok_or_else(none)?
                },
            )
        })
    }

    /// Closes the window, if one is open.
    pub fn stop_auto(&self) -> Result<()> {
        self.database
            .write(|database| Ok(database.execute_batch("DELETE FROM auto_window")?))
    }

    /// Takes one answer from the window, if it covers all of `wants`.
    pub(crate) fn draw_for(&self, call: &Call, wants: &[Want]) -> Result<bool> {
        let Some(kinds) = wants
            .iter()
            .map(|want| AutoKind::of(call, want))
            .collect::<Option<Vec<_>>>()
        else {
            return Ok(false);
        };
        let credits = call
            .cost()
            .filter(|_| kinds.contains(&AutoKind::Cost))
            .unwrap_or(0);
        self.draw(|window| window.after(&kinds, credits))
    }

    /// Replaces the window with what `spend` leaves of it, in one transaction, so that counts stay exact.
    pub(super) fn draw(&self, spend: impl Fn(AutoWindow) -> Option<AutoWindow>) -> Result<bool> {
        let left = |database: &Connection| {
            Ok(self
                .open_window(database)?
                .filter(|window| !window.paused)
                .and_then(&spend))
        };
        if self.database.read(left)?.is_none() {
            return Ok(false);
        }
        self.database.write(|database| {
            Ok(left(database)?
                .map(|left| store(database, left))
                .transpose()?
                .is_some())
        })
    }

    fn open_window(&self, database: &Connection) -> Result<Option<AutoWindow>, Stop> {
        let stored: Option<String> = database
            .prepare_cached("SELECT window FROM auto_window")?
            .query_row([], |row| row.get(0))
            .optional()?;
        let window: Option<AutoWindow> =
            stored.map(|json| serde_json::from_str(&json)).transpose()?;
        Ok(window.filter(|window| window.ends.as_second() > self.now() && window.answers_left > 0))
    }
}

fn store(database: &Connection, window: AutoWindow) -> Result<AutoWindow, Stop> {
    database.execute(
        "REPLACE INTO auto_window VALUES (1, ?1)",
        [serde_json::to_string(&window)?],
    )?;
    Ok(window)
}
