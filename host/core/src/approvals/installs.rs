//! A yes to an install that was given before the install asked.

use portcullis_policy::Digest;
use rusqlite::{OptionalExtension, params};

use super::Approvals;
use super::queue::LIFETIME;
use crate::Result;
use crate::call::new_id;
use crate::database::Stop;

const SPEND: &str =
    "UPDATE questions SET used = 1, expires = min(expires, ?2), question = NULL WHERE key = ?1";

impl Approvals {
    /// Stores one yes, for whichever of these questions is asked first. Their ids start alike, which ties them.
    pub(crate) fn approve_ahead(&self, keys: &[String]) -> Result<()> {
        let (group, now) = (new_id(), self.now());
        self.database.write(|database| {
            for (index, key) in keys.iter().enumerate() {
                database.execute(SPEND, params![key, now])?;
                database.execute(
                    "INSERT INTO questions (id, key, expires, answer) VALUES (?1, ?2, ?3, 'once')",
                    params![
                        format!("{group}-{index}"),
                        key,
                        now + LIFETIME.as_secs() as i64
                    ],
                )?;
            }
            Ok(())
        })
    }

    /// Uses up the yes to a question, if there is one.
    pub(crate) fn take_approval(&self, key: &str) -> Result<bool> {
        let group = |database: &rusqlite::Connection| -> Result<Option<String>, Stop> {
            let query = "SELECT substr(id, 1, 12) FROM questions WHERE key = ?1 AND answer = 'once' AND NOT used AND expires > ?2";
            Ok(database
                .query_row(query, params![key, self.now()], |row| row.get(0))
                .optional()?)
        };
        if self.database.read(group)?.is_none() {
            return Ok(false);
        }
        let spend = "UPDATE questions SET used = 1 WHERE substr(id, 1, 12) = ?1";
        self.database
            .write(|database| Ok(database.execute(spend, [group(database)?])? > 0))
    }

    /// Takes one answer from the auto-approval window if these bytes were picked for it, and drops their question.
    pub(crate) fn draw_for_install(&self, sha256: Digest, key: &str) -> Result<bool> {
        let drawn = self.draw(|mut window| {
            window.installs.remove(
                window
                    .installs
                    .iter()
                    .position(|picked| *picked == sha256)?,
            );
            window.after(&[], 0)
        })?;
        if drawn {
            self.database
                .write(|database| Ok(database.execute(SPEND, params![key, self.now()])?))?;
        }
        Ok(drawn)
    }

    /// Deletes an extension's remembered answers and its stored state, in every project.
    pub(crate) fn forget_extension(&self, name: &portcullis_policy::ExtensionName) -> Result<()> {
        self.database.write(|database| {
            for table in ["remembered", "state", "state_usage"] {
                database.execute(
                    &format!("DELETE FROM {table} WHERE extension = ?1"),
                    [name.as_str()],
                )?;
            }
            Ok(())
        })
    }
}
