//! Rows to and from SQLite's columns.

use std::borrow::Cow;

use purser_stats_core::history::Record;
use purser_stats_core::{Place, Policy, PolicyKey, Row};
use rusqlite::{Connection, ToSql, params};

use crate::store::database::Table;
use crate::store::record_sql::put_records;

pub(super) fn put(db: &Connection, row: &Row<'_>) -> rusqlite::Result<()> {
    let execute = |sql, values: &[&dyn ToSql]| db.prepare_cached(sql)?.execute(values).map(drop);
    let sum = row.checksum();
    match row {
        Row::Policy { id, policy: Policy { key, first_report, last_report } } => execute(
            "REPLACE INTO policies VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![id, key.name, key.engine, key.cluster, first_report, last_report, sum],
        ),
        Row::Sender { name, sequences } => {
            execute("REPLACE INTO senders VALUES (?, ?, ?)", params![name, sequences, sum])
        }
        Row::Slot { place, figures } => execute(
            "INSERT INTO slots VALUES (?1, ?2, ?3, ?4, ?5, ?6)
             ON CONFLICT DO UPDATE SET start = ?4, figures = ?5, checksum = ?6",
            params![place.position, place.policy, place.cause, place.start, figures, sum],
        ),
        Row::KvEntry { key, expires, value } => {
            execute("REPLACE INTO notes VALUES (?, ?, ?, ?)", params![key, expires, value, sum])
        }
        Row::Journal { time, stats, increases } => execute(
            "INSERT INTO journal (time, increases, stats, checksum) VALUES (?, ?, ?, ?)",
            params![time, increases, stats, sum],
        ),
        Row::Record(record) => {
            let Record { kind, id, first, last, owner, tags: [a, b, c, d], value } = &**record;
            execute(
                put_records!("VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"),
                params![kind, id, first, last, owner, a, b, c, d, record.size(), value, sum],
            )
        }
    }
}

/// Also returns whether it matches its checksum. A column of the wrong type reads as empty, and so fails that.
pub(super) fn read<'a>(table: Table, row: &'a rusqlite::Row<'_>) -> (Row<'a>, bool) {
    let value = |column: usize| row.get_ref(column).ok();
    let number = |column| value(column).and_then(|it| it.as_i64().ok()).unwrap_or(0);
    let blob = |column| value(column).and_then(|it| it.as_blob().ok()).unwrap_or_default();
    let text = |column| value(column).and_then(|it| it.as_str().ok()).unwrap_or_default();
    let read = match table {
        Table::Policies => {
            let key =
                PolicyKey { name: text(1).into(), engine: text(2).into(), cluster: text(3).into() };
            let policy =
                Policy { key: key.into(), first_report: number(4), last_report: number(5) };
            Row::Policy { id: number(0) as u32, policy }
        }
        Table::Senders => Row::Sender { name: text(0), sequences: blob(1) },
        Table::Slots => {
            let place = Place {
                position: number(0) as u8,
                policy: number(1) as u32,
                cause: number(2) as u8,
                start: number(3),
            };
            Row::Slot { place, figures: blob(4) }
        }
        Table::KvEntries => Row::KvEntry {
            key: blob(0).try_into().unwrap_or_default(),
            expires: number(1),
            value: blob(2),
        },
        Table::Journal => Row::Journal { time: number(1), increases: blob(2), stats: blob(3) },
        Table::Records => {
            let [kind, id, first, last, owner, tags @ ..] = std::array::from_fn::<_, 9, _>(number);
            Row::Record(Cow::Owned(Record {
                kind: kind as u8,
                id,
                first,
                last,
                owner,
                tags,
                value: blob(10).into(),
            }))
        }
    };
    let is_intact = number(row.as_ref().column_count() - 1) == i64::from(read.checksum());
    (read, is_intact)
}
