//! The queue of questions. Each is answered at most once, and each answer is used at most once.

use std::time::Duration;

use jiff::Timestamp;
use portcullis_policy::printable;
use rusqlite::{Connection, OptionalExtension, params};

use super::remembered::Scopes;
use super::{Answer, Approvals, Question};
use crate::call::new_id;
use crate::database::Stop;
use crate::{Error, ErrorKind, Result};

/// How long a question waits for an answer, and then an answer for its retry.
pub(super) const LIFETIME: Duration = Duration::from_secs(3600);
/// How long a spent question is kept, so that answering it says what became of it.
const KEPT_SECONDS: i64 = 24 * 3600;
/// An agent that retries with new arguments could otherwise fill the disk, and bury the real questions.
const MAX_PENDING: i64 = 500;

impl Answer {
    fn stored(self) -> &'static str {
        match self {
            Self::Once => "once",
            Self::Remember => "remember",
            Self::Deny => "deny",
        }
    }

    /// Anything that we did not write is a no.
    fn from_stored(text: &str) -> Self {
        [Self::Once, Self::Remember]
            .into_iter()
            .find(|answer| answer.stored() == text)
            .unwrap_or(Self::Deny)
    }
}

impl Approvals {
    /// The questions that wait for an answer, oldest first.
    pub fn pending(&self) -> Result<Vec<Question>> {
        self.database.read(|database| {
            let mut query = database.prepare_cached("SELECT question FROM questions WHERE answer IS NULL AND expires > ?1 ORDER BY rowid")?;
            let rows = query.query_map([self.now()], |row| row.get::<_, String>(0))?;
            rows.map(|json| Ok(serde_json::from_str(&json?)?)).collect()
        })
    }

    /// Whether a question with this id was asked. One that is spent is known for a day.
    pub fn was_asked(&self, id: &str) -> Result<bool> {
        self.database.read(|database| {
            Ok(database
                .prepare_cached("SELECT 1 FROM questions WHERE id = ?1")?
                .exists([id])?)
        })
    }

    /// Answers a question, and returns it. Of two answers that race, the second is an error.
    pub fn answer(&self, id: &str, answer: Answer) -> Result<Question> {
        let now = self.now();
        let gone = |why: &str| {
            Error::new(
                ErrorKind::NotFound,
                format!("question {} {why}", printable(id)),
            )
        };
        let question = self.database.write(|database| {
            let row = database.query_row("SELECT expires, answer, question, scopes FROM questions WHERE id = ?1", [id], |row| {
                <(i64, Option<String>, Option<String>, Option<String>)>::try_from(row)
            });
            let (question, scopes) = match row.optional()? {
                None => Err(gone("is unknown: `portcullis approvals list` shows the ones that wait"))?,
                Some((_, Some(earlier), ..)) => {
                    let earlier = if Answer::from_stored(&earlier) == Answer::Deny { "denied" } else { "allowed" };
                    Err(gone(&format!("was already answered: it was {earlier}")))?
                }
                Some((expires, None, Some(question), scopes)) if expires > now => (question, scopes),
                Some(_) => Err(gone("has expired: make the call again to be asked afresh"))?,
            };
            if answer == Answer::Remember {
                let why = "cannot be remembered, because a rule, a protected name or an install raised it: allow it once instead";
                let scopes = scopes.ok_or_else(|| Error::usage(format!("question {id} {why}")))?;
                serde_json::from_str::<Scopes>(&scopes)?.remember(database, now)?;
            }
            // A remembered answer lets the retry through by itself, and must stop doing so once revoked.
            database.execute(
                "UPDATE questions SET answer = ?2, used = ?3, expires = ?4, question = NULL, scopes = NULL WHERE id = ?1",
                params![id, answer.stored(), answer == Answer::Remember, now + LIFETIME.as_secs() as i64],
            )?;
            Ok(serde_json::from_str(&question)?)
        })?;
        self.database.scrub();
        Ok(question)
    }

    /// Takes the answer to a question if there is one. Otherwise sees that it is in the queue, and gives it its id.
    pub(crate) fn post(&self, question: &mut Question) -> Result<Option<Answer>> {
        let now = self.now();
        // A waiting call comes here many times a second, and that should not take the write lock.
        if let Some((id, expires, None)) = self
            .database
            .read(|database| live(database, &question.key, now))?
        {
            return question.queued_as(id, expires);
        }
        self.database.write(|database| match live(database, &question.key, now)? {
            Some((id, expires, None)) => Ok(question.queued_as(id, expires)?),
            Some((id, _, Some(answer))) => {
                database.execute("UPDATE questions SET used = 1 WHERE id = ?1", [id])?;
                Ok(Some(Answer::from_stored(&answer)))
            }
            None => {
                database.execute("DELETE FROM questions WHERE expires <= ?1", [now - KEPT_SECONDS])?;
                database.execute("UPDATE questions SET question = NULL, scopes = NULL WHERE expires <= ?1 AND question IS NOT NULL", [now])?;
                let pending: i64 = database.query_row("SELECT count(*) FROM questions WHERE question IS NOT NULL", [], |row| row.get(0))?;
                if pending >= MAX_PENDING {
                    Err(Error::new(ErrorKind::Limit, format!("{MAX_PENDING} questions already wait: see `portcullis approvals list`")))?;
                }
                let expires = now + LIFETIME.as_secs() as i64;
                question.queued_as(new_id(), expires)?;
                let scopes = question.scopes.as_ref().map(serde_json::to_string).transpose()?;
                database.execute(
                    "INSERT INTO questions (id, key, expires, question, scopes) VALUES (?1, ?2, ?3, ?4, ?5)",
                    params![question.id, question.key, expires, serde_json::to_string(question)?, scopes],
                )?;
                Ok(None)
            }
        })
    }

    /// Takes back a question that no longer needs an answer.
    pub(super) fn withdraw(&self, id: &str) -> Result<()> {
        let withdraw = "UPDATE questions SET expires = min(expires, ?2), question = NULL, scopes = NULL WHERE id = ?1";
        self.database.write(|database| {
            Ok(database
                .execute(withdraw, params![id, self.now()])
                .map(drop)?)
        })
    }
}

/// The id, expiry and answer of the question with this key that is still of use.
fn live(
    database: &Connection,
    key: &str,
    now: i64,
) -> Result<Option<(String, i64, Option<String>)>, Stop> {
    let mut query = database.prepare_cached(
        "SELECT id, expires, answer FROM questions WHERE key = ?1 AND NOT used AND expires > ?2",
    )?;
    Ok(query
        .query_row(params![key, now], |row| row.try_into())
        .optional()?)
}

impl Question {
    fn queued_as(&mut self, id: String, expires: i64) -> Result<Option<Answer>> {
        self.id = id;
        self.expires = Timestamp::from_second(expires).map_err(Error::failed)?;
        Ok(None)
    }
}
