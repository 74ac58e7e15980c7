//! The SQLite database that all processes with one home share.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, Transaction, TransactionBehavior};

use crate::home::check_format;
use crate::{Error, Home, Result};

/// Step N takes the database from format N to N + 1. A released step never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE questions (
        id TEXT PRIMARY KEY,
        key TEXT NOT NULL,
        expires INTEGER NOT NULL,
        -- The question and what Remember would store, as JSON. Both are erased once it is answered or expires.
        question TEXT,
        scopes TEXT,
        answer TEXT,
        used INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX questions_by_key ON questions (key);
    CREATE TABLE remembered (
        project TEXT NOT NULL,
        extension TEXT NOT NULL,
        digest TEXT NOT NULL,
        scope TEXT NOT NULL,
        text TEXT NOT NULL,
        created INTEGER NOT NULL,
        PRIMARY KEY (project, extension, digest, scope)
    ) WITHOUT ROWID;
    CREATE TABLE auto_window (
        id INTEGER PRIMARY KEY CHECK (id = 1),
        window TEXT NOT NULL
    );
    CREATE TABLE state (
        project TEXT NOT NULL,
        extension TEXT NOT NULL,
        key TEXT NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (project, extension, key)
    );
    CREATE TABLE state_usage (
        project TEXT NOT NULL,
        extension TEXT NOT NULL,
        bytes INTEGER NOT NULL,
        PRIMARY KEY (project, extension)
    ) WITHOUT ROWID;
"];

const LOCK_WAIT: Duration = Duration::from_secs(5);

/// Why work on the database stopped: SQLite's reason, or one of ours.
pub(crate) enum Stop {
    Sqlite(rusqlite::Error),
    Ours(Error),
}

impl From<rusqlite::Error> for Stop {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<serde_json::Error> for Stop {
    fn from(error: serde_json::Error) -> Self {
        Self::Sqlite(rusqlite::Error::ToSqlConversionFailure(error.into()))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

pub(crate) struct Database {
    home: Home,
    path: PathBuf,
    connection: Mutex<Option<Connection>>,
}

impl Database {
    pub(crate) fn new(home: Home) -> Self {
        Self {
            path: home.join("state.db"),
            home,
            connection: Mutex::default(),
        }
    }

    /// Runs queries. Until something has been stored there is no database, and the result is the default.
    pub(crate) fn read<T: Default>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Stop>,
    ) -> Result<T> {
        // The lock is not held for long enough to matter, and a second look is harmless.
        if self
            .connection
            .try_lock()
            .is_some_and(|open| open.is_none())
            && !self.path.exists()
        {
            return Ok(T::default());
        }
        let open = || self.open().or_else(|stop| self.open_to_read().ok_or(stop));
        self.with(open, |connection| work(connection))
    }

    /// Runs one transaction, which holds off other writers from its start, so that what it reads stays true.
    pub(crate) fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T, Stop>) -> Result<T> {
        self.with(
            || self.open(),
            |connection| {
                let transaction =
                    connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let result = work(&transaction)?;
                transaction.commit()?;
                Ok(result)
            },
        )
    }

    /// Takes erased text out of the write-ahead log too. While another process reads, that is left for next time.
    pub(crate) fn scrub(&self) {
        let _ = self.with(
            || self.open(),
            |connection| {
                connection.busy_timeout(Duration::from_millis(20))?;
                let scrubbed = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
                connection.busy_timeout(LOCK_WAIT)?;
                Ok(scrubbed?)
            },
        );
    }

    fn with<T>(
        &self,
        connect: impl FnOnce() -> Result<Connection, Stop>,
        work: impl FnOnce(&mut Connection) -> Result<T, Stop>,
    ) -> Result<T> {
        let mut open = self.connection.lock();
        let mut connection = open
            .take()
            .map_or_else(connect, Ok)
            .map_err(|stop| self.explain(stop))?;
        let result = work(&mut connection);
        // After a failure the next use starts afresh, since the person may have replaced the file.
        let is_sound =
            !matches!(result, Err(Stop::Sqlite(_))) && connection.is_readonly(MAIN_DB) == Ok(false);
        *open = is_sound.then_some(connection);
        result.map_err(|stop| self.explain(stop))
    }

    fn open(&self) -> Result<Connection, Stop> {
        // SQLite does not wait for a lock while it turns the write-ahead log on.
        let _lock = self.home.lock("database")?;
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(LOCK_WAIT)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON",
        )?;
        let format = format_of(&connection)?;
        check_format(&self.path, format, MIGRATIONS.len() as u32)?;
        for (step, next) in MIGRATIONS.iter().zip(1u32..).skip(format as usize) {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(step)?;
            transaction.pragma_update(None, "user_version", next)?;
            transaction.commit()?;
        }
        Ok(connection)
    }

    /// For a full disk or a read-only home, where SQLite cannot make the index that it shares with other processes.
    /// With nothing in the write-ahead log there is no need of one.
    fn open_to_read(&self) -> Option<Connection> {
        let mut address = url::Url::from_file_path(&self.path).ok()?;
        let log = self.home.join("state.db-wal").metadata();
        if !log.is_ok_and(|log| log.len() > 0) {
            address.set_query(Some("immutable=1"));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(address.as_str(), flags).ok()?;
        (format_of(&connection).ok()? == MIGRATIONS.len() as u32).then_some(connection)
    }

    fn explain(&self, stop: Stop) -> Error {
        let cause = match stop {
            Stop::Ours(error) => return error,
            Stop::Sqlite(cause) => cause,
        };
        let help = match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                ". Another program has it locked: try again when that has finished"
            }
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
                ". It is corrupt: restore it, or move it away to start with no questions, remembered answers or plugin state"
            }
            Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => {
                ". Check whether its disk is full or read-only"
            }
            _ => "",
        };
        Error::failed(format!(
            "cannot use the database {}: {cause}{help}",
            self.path.display()
        ))
    }
}

fn format_of(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}
