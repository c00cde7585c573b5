//! The SQL.

use std::sync::Arc;

use purser_stats_core::{
    Cause, Corrupt, Directory, Micros, Policy, PolicyId, PolicyKey, SenderWindow, Senders, Slot,
    Stored, Window,
};
use rusqlite::{CachedStatement, Connection, Params, Row, params};

use super::Fault;

fn execute(db: &Connection, sql: &str, params: impl Params) -> Result<(), Fault> {
    db.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

fn for_each_row(
    db: &Connection,
    sql: &str,
    mut visit: impl FnMut(&Row<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut statement = db.prepare(sql)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        visit(row)?;
    }
    Ok(())
}

pub(super) fn load_directory(db: &Connection, max_policies: usize) -> Result<Directory, Fault> {
    let mut directory = Directory::new(max_policies);
    for_each_row(
        db,
        "SELECT id, name, engine, first_report, last_report FROM policies ORDER BY id",
        |row| {
            let key = Arc::new(PolicyKey { name: row.get(1)?, engine: row.get(2)? });
            Ok(directory.restore(
                row.get(0)?,
                Policy { key, first_report: row.get(3)?, last_report: row.get(4)? },
            )?)
        },
    )?;
    Ok(directory)
}

pub(super) fn add_policy(db: &Connection, id: PolicyId, policy: &Policy) -> Result<(), Fault> {
    let row =
        params![id, policy.key.name, policy.key.engine, policy.first_report, policy.last_report];
    execute(db, "INSERT INTO policies VALUES (?, ?, ?, ?, ?)", row)
}

pub(super) fn set_last_report(db: &Connection, id: PolicyId, time: Micros) -> Result<(), Fault> {
    execute(db, "UPDATE policies SET last_report = ? WHERE id = ?", params![time, id])
}

pub(super) fn remove_policy(db: &Connection, id: PolicyId) -> Result<(), Fault> {
    for slot in Window::ALL.into_iter().flat_map(|window| window.slots(0)) {
        execute(
            db,
            "DELETE FROM slots WHERE position = ? AND policy = ?",
            params![slot.position, id],
        )?;
    }
    execute(db, "DELETE FROM policies WHERE id = ?", [id])
}

pub(super) fn load_senders(db: &Connection) -> Result<Senders, Fault> {
    let mut senders = Senders::default();
    for_each_row(db, "SELECT sender, sequences FROM senders", |row| {
        senders.restore(
            row.get_ref(0)?.as_str()?,
            SenderWindow::from_bytes(row.get_ref(1)?.as_blob()?)?,
        );
        Ok(())
    })?;
    Ok(senders)
}

pub(super) fn set_sender(
    db: &Connection,
    sender: &str,
    window: Option<&SenderWindow>,
) -> Result<(), Fault> {
    match window {
        Some(window) => {
            execute(db, "REPLACE INTO senders VALUES (?, ?)", params![sender, window.to_bytes()])
        }
        None => execute(db, "DELETE FROM senders WHERE sender = ?", [sender]),
    }
}

pub(super) fn append_journal(db: &Connection, stats: &[u8], time: Micros) -> Result<(), Fault> {
    execute(db, "INSERT INTO journal (time, stats) VALUES (?, ?)", params![time, stats])
}

pub(super) fn replay_journal(
    db: &Connection,
    mut add: impl FnMut(&[u8], Micros) -> Result<(), Corrupt>,
) -> Result<(), Fault> {
    for_each_row(db, "SELECT stats, time FROM journal ORDER BY id", |row| {
        Ok(add(row.get_ref(0)?.as_blob()?, row.get(1)?)?)
    })
}

pub(super) fn clear_journal(db: &Connection) -> Result<(), Fault> {
    execute(db, "DELETE FROM journal", [])
}

type Place = (Slot, PolicyId, Cause);

/// Holds its statements, since a fold or a list runs them tens of thousands of times.
pub(super) struct Slots<'db> {
    select: CachedStatement<'db>,
    upsert: CachedStatement<'db>,
}

impl<'db> Slots<'db> {
    pub(super) fn new(db: &'db Connection) -> Result<Self, Fault> {
        Ok(Self {
            select: db.prepare_cached(
                "SELECT figures FROM slots WHERE position = ? AND policy = ? AND cause = ? AND start = ?",
            )?,
            upsert: db.prepare_cached(
                "INSERT INTO slots VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET start = ?4, figures = ?5",
            )?,
        })
    }

    pub(super) fn get<T: Stored>(
        &mut self,
        (slot, policy, cause): Place,
    ) -> Result<Option<T>, Fault> {
        let mut rows =
            self.select.query(params![slot.position, policy, cause as u8, slot.start])?;
        rows.next()?.map(|row| Ok(T::from_bytes(row.get_ref(0)?.as_blob()?)?)).transpose()
    }

    pub(super) fn update<T: Stored + Default>(
        &mut self,
        place: Place,
        change: impl FnOnce(&mut T),
    ) -> Result<(), Fault> {
        let mut value = self.get(place)?.unwrap_or_default();
        change(&mut value);
        let (slot, policy, cause) = place;
        self.upsert.execute(params![
            slot.position,
            policy,
            cause as u8,
            slot.start,
            value.to_bytes()
        ])?;
        Ok(())
    }
}
