//! `portcullis:host/state`: a key-value store for each extension and project. It is kept by name and not by digest,
//! so it survives updates.

use rusqlite::{Connection, OptionalExtension, params};

use crate::database::Stop;
use crate::sandbox::Guest;
use crate::task::step_aside;
use crate::wit::{state, types};
use crate::{Error, ErrorKind, Result};

/// State needs no question, so these are all that stands between a guest and a full disk.
const QUOTA_BYTES: i64 = 16 << 20;
const MAX_KEY_BYTES: usize = 1024;
/// What an entry counts for beside its key and value, so that empty ones are bounded too.
const ENTRY_BYTES: i64 = 64;

/// The project and the extension.
type Owner<'a> = (&'a str, &'a str);

impl Guest {
    async fn with_state<T: Default>(
        &mut self,
        writes: bool,
        work: impl FnOnce(&Connection, Owner<'_>) -> Result<T, Stop>,
    ) -> Result<T, types::Error> {
        step_aside().await;
        let call = &self.call;
        let approvals = call.host.approvals.as_ref();
        let database = &approvals
            .ok_or_else(|| Error::failed("this host has no home, so it keeps no state"))?
            .database;
        let project = call
            .project()
            .to_str()
            .ok_or_else(|| Error::failed("state needs a project whose path is Unicode"))?;
        let owner = (project, call.plugin().state_key());
        let done = if writes {
            database.write(|database| work(database, owner))
        } else {
            database.read(|database| work(database, owner))
        };
        Ok(done.map_err(|error| {
            if error.kind() == ErrorKind::Limit {
                call.refuse(error)
            } else {
                error
            }
        })?)
    }
}

/// Stores a value, or removes the key, and keeps the count of bytes in step.
fn replace(
    database: &Connection,
    (project, extension): Owner<'_>,
    key: &str,
    value: Option<&[u8]>,
) -> Result<(), Stop> {
    let over = |what: String| Error::new(ErrorKind::Limit, format!("Blocked: {extension} {what}"));
    if key.len() > MAX_KEY_BYTES {
        Err(over(format!(
            "used a state key of more than {MAX_KEY_BYTES} bytes"
        )))?;
    }
    let size = |value: Option<i64>| value.map_or(0, |bytes| bytes + key.len() as i64 + ENTRY_BYTES);
    let remove = "DELETE FROM state WHERE project = ?1 AND extension = ?2 AND key = ?3 RETURNING length(value)";
    let old = database
        .prepare_cached(remove)?
        .query_row([project, extension, key], |row| row.get(0))
        .optional()?;
    let growth = size(value.map(|value| value.len() as i64)) - size(old);
    let count = "INSERT INTO state_usage VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET bytes = bytes + ?3 RETURNING bytes";
    let used: i64 = database
        .prepare_cached(count)?
        .query_row(params![project, extension, growth], |row| row.get(0))?;
    if growth > 0 && used > QUOTA_BYTES {
        Err(over(format!(
            "would go over its quota of {} MiB of state in this project",
            QUOTA_BYTES >> 20
        )))?;
    }
    if let Some(value) = value {
        database
            .prepare_cached("INSERT INTO state VALUES (?1, ?2, ?3, ?4)")?
            .execute(params![project, extension, key, value])?;
    }
    Ok(())
}

impl state::Host for Guest {
    async fn get(&mut self, key: String) -> Result<Option<Vec<u8>>, types::Error> {
        self.with_state(false, |database, (project, extension)| {
            let mut query = database.prepare_cached(
                "SELECT value FROM state WHERE project = ?1 AND extension = ?2 AND key = ?3",
            )?;
            Ok(query
                .query_row([project, extension, &key], |row| row.get(0))
                .optional()?)
        })
        .await
    }

    async fn set(&mut self, key: String, value: Vec<u8>) -> Result<(), types::Error> {
        self.with_state(true, |database, owner| {
            replace(database, owner, &key, Some(&value))
        })
        .await
    }

    async fn delete(&mut self, key: String) -> Result<(), types::Error> {
        self.with_state(true, |database, owner| replace(database, owner, &key, None))
            .await
    }

    async fn keys(&mut self, prefix: String) -> Result<Vec<String>, types::Error> {
        self.with_state(false, |database, (project, extension)| {
            let mut query = database.prepare_cached("SELECT key FROM state WHERE project = ?1 AND extension = ?2 AND key >= ?3 ORDER BY key")?;
            let keys = query.query_map([project, extension, &prefix], |row| row.get::<_, String>(0))?;
            Ok(keys.take_while(|key| key.as_ref().ok().is_none_or(|key| key.starts_with(&prefix))).collect::<Result<_, _>>()?)
        })
        .await
    }
}
