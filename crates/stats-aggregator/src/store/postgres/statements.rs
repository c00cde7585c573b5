//! The SQL. Many rows travel as one array for each column.

use std::sync::Arc;

use purser_stats_core::{Corrupt, Place, Policy, PolicyKey, Row};

use super::session::{Session, Values};
use crate::store::database::{DbError, Table};

pub(super) const SLOTS: &str = "
    SELECT (SELECT figures FROM purser_slots s
            WHERE (s.position, s.policy, s.cause, s.start) = (w.position, w.policy, w.cause, w.start))
    FROM unnest($1::int2[], $2::int8[], $3::int2[], $4::int8[])
        WITH ORDINALITY w (position, policy, cause, start, place)
    ORDER BY place";
pub(super) const KV_ENTRIES: &str = "
    SELECT (SELECT value FROM purser_notes n WHERE n.key = w.key)
    FROM unnest($1::bytea[]) WITH ORDINALITY w (key, place) ORDER BY place";

const PUT_POLICIES: &str = "
    INSERT INTO purser_policies
    SELECT *, $7::int8 FROM unnest($1::int8[], $2::bytea[], $3::bytea[], $4::bytea[], $5::int8[], $6::int8[])
    ON CONFLICT (id) DO UPDATE SET last_report = excluded.last_report";
const PUT_SENDERS: &str = "
    INSERT INTO purser_senders SELECT *, $3::int8 FROM unnest($1::bytea[], $2::bytea[])
    ON CONFLICT (sender) DO UPDATE SET sequences = excluded.sequences, version = excluded.version";
const PUT_SLOTS: &str = "
    INSERT INTO purser_slots
    SELECT * FROM unnest($1::int2[], $2::int8[], $3::int2[], $4::int8[], $5::bytea[])
    ON CONFLICT (policy, cause, position) DO UPDATE SET start = excluded.start, figures = excluded.figures";
const PUT_KV_ENTRIES: &str = "
    INSERT INTO purser_notes SELECT * FROM unnest($1::bytea[], $2::int8[], $3::bytea[])
    ON CONFLICT (key) DO UPDATE SET expires = excluded.expires, value = excluded.value";
const PUT_JOURNAL: &str = "
    INSERT INTO purser_journal (time, increases, stats, version) VALUES ($1, $2, $3, $4)";

/// The rows above a version. Slots and key-value entries have none, and count as version 0.
pub(super) fn scan(table: Table) -> &'static str {
    match table {
        Table::Policies => "SELECT * FROM purser_policies WHERE version > $1",
        Table::Senders => "SELECT * FROM purser_senders WHERE version > $1",
        Table::Slots => "SELECT * FROM purser_slots WHERE 0 > $1::int8",
        Table::KvEntries => "SELECT * FROM purser_notes WHERE 0 > $1::int8",
        Table::Journal => "SELECT * FROM purser_journal WHERE version > $1 ORDER BY version, id",
    }
}

pub(super) fn read(table: Table, row: &tokio_postgres::Row) -> Result<Row<'_>, DbError> {
    let bytes = |column: usize| row.try_get::<_, &[u8]>(column);
    let text = |column| Ok::<_, DbError>(str::from_utf8(bytes(column)?).map_err(|_| Corrupt::Row)?);
    let small = |column: usize| row.try_get::<_, i16>(column).map(|number| number as u8);
    let id = |column: usize| row.try_get::<_, i64>(column).map(|id| id as u32);
    Ok(match table {
        Table::Policies => {
            let (name, engine, cluster) = (text(1)?.into(), text(2)?.into(), text(3)?.into());
            let key = Arc::new(PolicyKey { name, engine, cluster });
            let policy =
                Policy { key, first_report: row.try_get(4)?, last_report: row.try_get(5)? };
            Row::Policy { id: id(0)?, policy }
        }
        Table::Senders => Row::Sender { name: text(0)?, sequences: bytes(1)? },
        Table::Slots => {
            let (position, policy, cause) = (small(0)?, id(1)?, small(2)?);
            let place = Place { position, policy, cause, start: row.try_get(3)? };
            Row::Slot { place, figures: bytes(4)? }
        }
        Table::KvEntries => {
            let key = bytes(0)?.try_into().map_err(|_| Corrupt::Row)?;
            Row::KvEntry { key, expires: row.try_get(1)?, value: bytes(2)? }
        }
        Table::Journal => {
            Row::Journal { time: row.try_get(2)?, increases: bytes(3)?, stats: bytes(4)? }
        }
    })
}

pub(super) fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

type Blobs<'a> = Vec<&'a [u8]>;

#[derive(Default)]
pub(super) struct Columns<'a> {
    policies: (Vec<i64>, Blobs<'a>, Blobs<'a>, Blobs<'a>, Vec<i64>, Vec<i64>),
    senders: (Blobs<'a>, Blobs<'a>),
    slots: (Vec<i16>, Vec<i64>, Vec<i16>, Vec<i64>, Blobs<'a>),
    kv_entries: (Blobs<'a>, Vec<i64>, Blobs<'a>),
    /// Row by row: they are few and large, and an array would copy them twice more.
    journal: Vec<(i64, &'a [u8], &'a [u8])>,
}

impl<'a> Columns<'a> {
    pub(super) fn of(rows: &'a [Row<'a>]) -> Self {
        let mut columns = Self::default();
        for row in rows {
            match row {
                Row::Policy { id, policy: Policy { key, first_report, last_report } } => {
                    let [name, engine, cluster] =
                        [&key.name, &key.engine, &key.cluster].map(|text| text.as_bytes());
                    let id = i64::from(*id);
                    columns.policies.extend([(
                        id,
                        name,
                        engine,
                        cluster,
                        *first_report,
                        *last_report,
                    )]);
                }
                Row::Sender { name, sequences } => {
                    columns.senders.extend([(name.as_bytes(), *sequences)]);
                }
                Row::Slot { place: Place { position, policy, cause, start }, figures } => {
                    let (position, cause) = (i16::from(*position), i16::from(*cause));
                    columns.slots.extend([(position, i64::from(*policy), cause, *start, *figures)]);
                }
                Row::KvEntry { key, expires, value } => {
                    columns.kv_entries.extend([(key.as_slice(), *expires, *value)]);
                }
                Row::Journal { time, stats, increases } => {
                    columns.journal.push((*time, increases, stats));
                }
            }
        }
        columns
    }

    pub(super) fn insert(&self, session: &mut Session, version: i64) -> Result<(), DbError> {
        let Self { policies: p, senders: s, slots: l, kv_entries: n, journal } = self;
        let tables: [(usize, &str, Values<'_>); 4] = [
            (p.0.len(), PUT_POLICIES, &[&p.0, &p.1, &p.2, &p.3, &p.4, &p.5, &version]),
            (s.0.len(), PUT_SENDERS, &[&s.0, &s.1, &version]),
            (l.0.len(), PUT_SLOTS, &[&l.0, &l.1, &l.2, &l.3, &l.4]),
            (n.0.len(), PUT_KV_ENTRIES, &[&n.0, &n.1, &n.2]),
        ];
        let journal: Vec<[_; 4]> = column(journal, |(time, increases, stats)| {
            [time as _, increases as _, stats as _, &version as _]
        });
        let tables = tables.into_iter().filter(|(rows, ..)| *rows > 0);
        let tables = tables.map(|(_, sql, values)| (sql, values));
        let journal = journal.iter().map(|values| (PUT_JOURNAL, values.as_slice()));
        session.execute(&tables.chain(journal).collect::<Vec<_>>())
    }
}
