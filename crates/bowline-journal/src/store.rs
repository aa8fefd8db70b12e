//! The SQLite file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bowline_core::Diagnostic;
use bowline_core::event::Event;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, Transaction, TransactionBehavior, params,
};

use crate::chain::{Link, Row};
use crate::error::{Doing, Fault};
use crate::folder::{DATABASE, Presence, make_folder, private_file};
use crate::raw::events_in;
use crate::{RawRun, RunEntry, Status, StoredRun};

pub(crate) const FORMAT: i64 = 1;
/// For another process's transaction, none of which is long.
const PATIENCE: Duration = Duration::from_secs(20);

/// A plan is large and never changes, so it is kept out of the row that each commit rewrites.
const TABLES: &str = "
CREATE TABLE runs (
  number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
  summary TEXT NOT NULL, last_digest TEXT NOT NULL, digest TEXT NOT NULL);
CREATE TABLE plans (run INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE events (
  run INTEGER NOT NULL, seq INTEGER NOT NULL, body TEXT NOT NULL, digest TEXT NOT NULL,
  PRIMARY KEY (run, seq));";

/// Without it, the database holds all that was committed.
const LOG: &str = "state.sqlite-wal";

const ROW: &str = "SELECT number, id, summary, last_digest, digest FROM runs";

pub struct Journal {
    pub(crate) path: PathBuf,
    pub(crate) connection: Connection,
}

/// Which runs [`Journal::trim`] keeps: any that one of the two speaks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// This many of the latest.
    pub latest: usize,
    /// Those that were last written at this time or after.
    pub since: Option<Timestamp>,
}

impl Journal {
    /// Opens the journal in `folder`, and makes both if need be.
    pub fn create(folder: &Path) -> Result<Self, Diagnostic> {
        let path = folder.join(DATABASE);
        Doing::Write.on(&path, || {
            make_folder(folder)?;
            // SQLite does not wait for another process while it changes the journal mode.
            let turn = File::open(folder)?;
            turn.lock().ok();
            // Closing a second descriptor would drop the locks that this process holds on the file.
            if !path.exists() {
                private_file(&path)?;
            }
            let journal = Self::connect(&path, "NORMAL")?;
            if journal.format()? == 0 {
                // With a write-ahead log, readers never block the run, and a commit needs no fsync.
                journal.connection.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")?;
                journal.make_tables()?;
            }
            Ok(journal)
        })
    }

    /// Makes no file. Where there is no journal yet, this one is empty.
    pub fn open(folder: &Path) -> Result<Self, Diagnostic> {
        let path = folder.join(DATABASE);
        Doing::Read.on(&path, || {
            if path.try_exists()? {
                // On a full disk there is no room for the file that readers share, but one that is alone needs none.
                let journal = Self::connect(&path, "NORMAL").or_else(|fault| match fault.code() {
                    Some(ErrorCode::SystemIoFailure) => Self::connect(&path, "EXCLUSIVE"),
                    Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) if !folder.join(LOG).exists() => {
                        Self::connect_frozen(&path)
                    }
                    _ => Err(fault),
                })?;
                if journal.format()? != 0 {
                    return Ok(journal);
                }
            }
            let empty = Self { path: path.clone(), connection: Connection::open_in_memory()? };
            empty.make_tables().map(|()| empty)
        })
    }

    fn connect(path: &Path, locking: &str) -> Result<Self, Fault> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(PATIENCE)?;
        connection.execute_batch(&format!("PRAGMA locking_mode = {locking}; PRAGMA synchronous = NORMAL"))?;
        Ok(Self { path: path.to_owned(), connection })
    }

    /// For a folder that cannot be written, where SQLite cannot make the files that it reads through.
    fn connect_frozen(path: &Path) -> Result<Self, Fault> {
        let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags =
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(format!("file:{name}?immutable=1"), flags)?;
        Ok(Self { path: path.to_owned(), connection })
    }

    /// 0 for a file that has no tables yet.
    fn format(&self) -> Result<i64, Fault> {
        match self.connection.query_row("PRAGMA user_version", [], |row| row.get(0))? {
            format if format > FORMAT => Err(Fault::Newer(format)),
            format => Ok(format),
        }
    }

    fn make_tables(&self) -> Result<(), Fault> {
        Ok(self
            .connection
            .execute_batch(&format!("BEGIN; {TABLES} PRAGMA user_version = {FORMAT}; COMMIT"))?)
    }

    pub(crate) fn writing(&self) -> Result<Transaction<'_>, Fault> {
        Ok(Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Newest first. These are the rows as stored; only [`Journal::load`] verifies.
    pub fn runs(&self, limit: usize) -> Result<Vec<RunEntry>, Diagnostic> {
        let entry = |row: &Row| {
            let mut entry: RunEntry = serde_json::from_str(&row.summary)?;
            if entry.status == Status::Running && !Presence::is_there(&self.path, row.number) {
                // It may have ended since its row was read.
                entry = serde_json::from_str(&self.row(Some(&row.id))?.summary)?;
                entry.status = if entry.status == Status::Running { Status::Abandoned } else { entry.status };
            }
            Ok(entry)
        };
        Doing::Read.on(&self.path, || self.rows(limit)?.iter().map(entry).collect())
    }

    /// The run with this id, or else the latest. One that fails its checks loads too, and says so.
    pub fn load(&self, run_id: Option<&str>) -> Result<StoredRun, Diagnostic> {
        self.raw(run_id)?.read()
    }

    /// As [`Journal::load`], unread and unchecked.
    pub fn raw(&self, run_id: Option<&str>) -> Result<RawRun, Diagnostic> {
        Doing::Read.on(&self.path, || {
            let Row { id, number, .. } = self.row(run_id)?;
            // Asked first: a run that ends in between then shows as ended, and not as abandoned.
            let is_alive = Presence::is_there(&self.path, number);
            let _snapshot = self.connection.unchecked_transaction()?;
            let (row, record, links) =
                (self.row(Some(&id))?, self.record(number)?, self.links(number, i64::MIN)?);
            Ok(RawRun { path: self.path.clone(), row, record, links, is_alive })
        })
    }

    /// The run's events after `seq`, and whether more may come.
    pub fn events_after(&self, run_id: &str, seq: u64) -> Result<(Vec<Event>, bool), Diagnostic> {
        Doing::Read.on(&self.path, || {
            let number = self.row(Some(run_id))?.number;
            let is_alive = Presence::is_there(&self.path, number);
            Ok((events_in(&self.links(number, seq.cast_signed())?), is_alive))
        })
    }

    /// Removes whole runs, but none that is under way. Gives their ids, newest first.
    pub fn trim(&self, keep: Retention) -> Result<Vec<String>, Diagnostic> {
        let is_kept = |row: &Row| {
            let entry = serde_json::from_str::<RunEntry>(&row.summary).ok();
            keep.since.zip(entry).is_some_and(|(since, entry)| entry.updated_at >= since)
                || Presence::is_there(&self.path, row.number)
        };
        Doing::Write.on(&self.path, || {
            let transaction = self.writing()?;
            let mut removed = Vec::new();
            for row in self.rows(usize::MAX)?.into_iter().skip(keep.latest).filter(|row| !is_kept(row)) {
                for rows in ["events WHERE run", "plans WHERE run", "runs WHERE number"] {
                    transaction.execute(&format!("DELETE FROM {rows} = ?"), [row.number])?;
                }
                Presence::clear(&self.path, row.number);
                removed.push(row.id);
            }
            transaction.commit()?;
            Ok(removed)
        })
    }

    /// Adds a run of another journal, byte for byte.
    pub(crate) fn add_copy(&self, run: &RawRun) -> Result<(), Diagnostic> {
        Doing::Write.on(&self.path, || {
            let transaction = self.writing()?;
            let number = self.add_run(&run.row.id, &run.record)?;
            self.add_events(&Row { number, ..run.row.clone() }, &run.links)?;
            Ok(transaction.commit()?)
        })
    }

    /// Gives the run's number. Its row is not whole until [`Journal::add_events`].
    pub(crate) fn add_run(&self, id: &str, record: &str) -> Result<i64, Fault> {
        let insert = "INSERT OR IGNORE INTO runs VALUES (NULL, ?, '', '', '')";
        if self.connection.execute(insert, [id])? == 0 {
            return Err(Fault::TakenId(id.to_owned()));
        }
        let number = self.connection.last_insert_rowid();
        // A run whose row was deleted by hand may have left these behind under the same number.
        self.connection.execute("DELETE FROM events WHERE run = ?", [number])?;
        self.connection.execute("INSERT OR REPLACE INTO plans VALUES (?, ?)", params![number, record])?;
        Ok(number)
    }

    pub(crate) fn add_events(&self, row: &Row, links: &[Link]) -> Result<(), Fault> {
        let mut insert = self.connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?, ?)")?;
        for link in links {
            insert.execute(params![row.number, link.seq, link.body, link.digest])?;
        }
        let update = "UPDATE runs SET summary = ?, last_digest = ?, digest = ? WHERE number = ?";
        let values = params![row.summary, row.last_digest, row.digest, row.number];
        match self.connection.prepare_cached(update)?.execute(values)? {
            0 => Err(Fault::UnknownRun(row.id.clone())),
            _ => Ok(()),
        }
    }

    fn rows(&self, limit: usize) -> Result<Vec<Row>, Fault> {
        let mut select = self.connection.prepare_cached(&format!("{ROW} ORDER BY number DESC LIMIT ?"))?;
        let rows = select.query_map([i64::try_from(limit).unwrap_or(i64::MAX)], read_row)?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn row(&self, run_id: Option<&str>) -> Result<Row, Fault> {
        let Some(id) = run_id else { return self.rows(1)?.pop().ok_or(Fault::Empty) };
        let found = self.connection.query_row(&format!("{ROW} WHERE id = ?"), [id], read_row).optional()?;
        found.ok_or_else(|| Fault::UnknownRun(id.to_owned()))
    }

    fn record(&self, run: i64) -> Result<String, Fault> {
        Ok(self.connection.query_row("SELECT record FROM plans WHERE run = ?", [run], |row| row.get(0))?)
    }

    fn links(&self, run: i64, after: i64) -> Result<Vec<Link>, Fault> {
        let select = "SELECT seq, body, digest FROM events WHERE run = ? AND seq > ? ORDER BY seq";
        let mut select = self.connection.prepare_cached(select)?;
        let link =
            |row: &rusqlite::Row<'_>| Ok(Link { seq: row.get(0)?, body: row.get(1)?, digest: row.get(2)? });
        Ok(select.query_map([run, after], link)?.collect::<Result<_, _>>()?)
    }
}

fn read_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    Ok(Row {
        number: row.get(0)?,
        id: row.get(1)?,
        summary: row.get(2)?,
        last_digest: row.get(3)?,
        digest: row.get(4)?,
    })
}
