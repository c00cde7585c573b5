//! The SQL. Many rows travel as one array for each column.

use std::borrow::Cow;

use purser_stats_core::history::Record;
use purser_stats_core::{Place, Policy, PolicyKey, Row};
use tokio_postgres::types::ToSql;

use super::session::Session;
use crate::store::database::{DbError, Table};
use crate::store::record_sql::put_records;

/// `LIMIT` keeps the planner from choosing anything but one lookup for each key.
pub(super) const FIND_SLOTS: &str = "
    SELECT found.*, place FROM unnest($1::int2[], $2::int8[], $3::int2[])
        WITH ORDINALITY w (position, policy, cause, place),
    LATERAL (SELECT * FROM purser_slots s
             WHERE (s.position, s.policy, s.cause) = (w.position, w.policy, w.cause) LIMIT 1) found";
pub(super) const FIND_KV_ENTRIES: &str = "
    SELECT found.*, place FROM unnest($1::bytea[]) WITH ORDINALITY w (key, place),
    LATERAL (SELECT * FROM purser_notes n WHERE n.key = w.key LIMIT 1) found";
pub(super) const FIND_RECORDS: &str = "
    SELECT found.*, place FROM unnest($2::int8[]) WITH ORDINALITY w (id, place),
    LATERAL (SELECT * FROM purser_records r WHERE r.kind = $1 AND r.id = w.id LIMIT 1) found";
pub(super) const MEASURE_JOURNAL: &str = "
    SELECT max(time), sum(octet_length(stats)::int8 + octet_length(increases))::int8
    FROM purser_journal WHERE version > $1 HAVING count(*) > 0";

/// A policy keeps its version, since replicas read it only once.
const PUT_POLICIES: &str = "
    INSERT INTO purser_policies (id, first_report, last_report, checksum, name, engine, cluster, version)
    SELECT *, $8::int8
    FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::bytea[], $6::bytea[], $7::bytea[])
    ON CONFLICT (id) DO UPDATE SET name = excluded.name, engine = excluded.engine, cluster = excluded.cluster,
        first_report = excluded.first_report, last_report = excluded.last_report, checksum = excluded.checksum";
const PUT_SENDERS: &str = "
    INSERT INTO purser_senders (checksum, sender, sequences, version)
    SELECT *, $4::int8 FROM unnest($1::int8[], $2::bytea[], $3::bytea[])
    ON CONFLICT (sender) DO UPDATE
    SET sequences = excluded.sequences, version = excluded.version, checksum = excluded.checksum";
const PUT_SLOTS: &str = "
    INSERT INTO purser_slots (position, policy, cause, start, checksum, figures)
    SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::bytea[])
    ON CONFLICT (policy, cause, position) DO UPDATE
    SET start = excluded.start, figures = excluded.figures, checksum = excluded.checksum";
const PUT_KV_ENTRIES: &str = "
    INSERT INTO purser_notes (expires, checksum, key, value)
    SELECT * FROM unnest($1::int8[], $2::int8[], $3::bytea[], $4::bytea[])
    ON CONFLICT (key) DO UPDATE SET expires = excluded.expires, value = excluded.value, checksum = excluded.checksum";
const PUT_RECORDS: &str = put_records!(
    "(kind, id, first_time, last_time, owner, tag1, tag2, tag3, tag4, size, checksum, value)
     SELECT * FROM unnest($1::int8[], $2::int8[], $3::int8[], $4::int8[], $5::int8[], $6::int8[], $7::int8[],
                          $8::int8[], $9::int8[], $10::int8[], $11::int8[], $12::bytea[])"
);
const PUT_JOURNAL: &str = "
    INSERT INTO purser_journal (time, checksum, increases, stats, version) VALUES ($1, $2, $3, $4, $5)";

/// The rows above a version. Those that have none count as version 0.
pub(super) fn scan(table: Table) -> &'static str {
    match table {
        Table::Policies => "SELECT * FROM purser_policies WHERE version > $1",
        Table::Senders => "SELECT * FROM purser_senders WHERE version > $1",
        Table::Slots => "SELECT * FROM purser_slots WHERE 0 > $1::int8",
        Table::KvEntries => "SELECT * FROM purser_notes WHERE 0 > $1::int8",
        Table::Journal => "SELECT * FROM purser_journal WHERE version > $1 ORDER BY version, id",
        Table::Records => "SELECT * FROM purser_records WHERE 0 > $1::int8",
    }
}

/// Also returns whether it matches its checksum. A name that is not text reads as empty, and so fails that.
pub(super) fn read(table: Table, row: &tokio_postgres::Row) -> Result<(Row<'_>, bool), DbError> {
    let bytes = |column: usize| row.try_get::<_, &[u8]>(column);
    let text = |column| bytes(column).map(|it| str::from_utf8(it).unwrap_or_default());
    let small = |column: usize| row.try_get::<_, i16>(column).map(|number| number as u8);
    let number = |column: usize| row.try_get::<_, i64>(column);
    let read = match table {
        Table::Policies => {
            let key = PolicyKey {
                name: text(1)?.into(),
                engine: text(2)?.into(),
                cluster: text(3)?.into(),
            };
            let policy =
                Policy { key: key.into(), first_report: number(4)?, last_report: number(5)? };
            Row::Policy { id: number(0)? as u32, policy }
        }
        Table::Senders => Row::Sender { name: text(0)?, sequences: bytes(1)? },
        Table::Slots => {
            let place = Place {
                position: small(0)?,
                policy: number(1)? as u32,
                cause: small(2)?,
                start: number(3)?,
            };
            Row::Slot { place, figures: bytes(4)? }
        }
        Table::KvEntries => Row::KvEntry {
            key: bytes(0)?.try_into().unwrap_or_default(),
            expires: number(1)?,
            value: bytes(2)?,
        },
        Table::Journal => Row::Journal { time: number(2)?, increases: bytes(3)?, stats: bytes(4)? },
        Table::Records => Row::Record(Cow::Owned(Record {
            kind: number(0)? as u8,
            id: number(1)?,
            first: number(2)?,
            last: number(3)?,
            owner: number(4)?,
            tags: [number(5)?, number(6)?, number(7)?, number(8)?],
            value: bytes(10)?.into(),
        })),
    };
    let is_intact = row.try_get::<_, i64>("checksum")? == i64::from(read.checksum());
    Ok((read, is_intact))
}

pub(super) fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// The rows for one table: the columns of numbers, and then those of bytes.
#[derive(Default)]
struct Columns<'a> {
    numbers: Vec<Vec<i64>>,
    blobs: Vec<Vec<&'a [u8]>>,
}

type Value<'a> = &'a (dyn ToSql + Sync);

impl<'a> Columns<'a> {
    fn push(&mut self, numbers: &[i64], blobs: &[&'a [u8]]) {
        self.numbers.resize_with(numbers.len(), Vec::new);
        self.blobs.resize_with(blobs.len(), Vec::new);
        self.numbers.iter_mut().zip(numbers).for_each(|(column, number)| column.push(*number));
        self.blobs.iter_mut().zip(blobs).for_each(|(column, blob)| column.push(blob));
    }

    /// `None` if there are no rows.
    fn values<'v>(&'v self, version: Option<&'v i64>) -> Option<Vec<Value<'v>>> {
        let arrays = self
            .numbers
            .iter()
            .map(|it| it as Value)
            .chain(self.blobs.iter().map(|it| it as Value));
        (!self.numbers.is_empty()).then(|| arrays.chain(version.map(|it| it as Value)).collect())
    }
}

pub(super) fn insert(session: &mut Session, rows: &[Row<'_>], version: i64) -> Result<(), DbError> {
    let [mut policies, mut senders, mut slots, mut kv_entries, mut records] =
        <[Columns<'_>; 5]>::default();
    // Row by row: they are few and large, and an array would copy them twice more.
    let mut journal = Vec::new();
    for row in rows {
        let sum = row.checksum().into();
        match row {
            Row::Policy { id, policy: Policy { key, first_report, last_report } } => {
                let names = [&key.name, &key.engine, &key.cluster].map(|text| text.as_bytes());
                policies.push(&[(*id).into(), *first_report, *last_report, sum], &names);
            }
            Row::Sender { name, sequences } => senders.push(&[sum], &[name.as_bytes(), sequences]),
            Row::Slot { place: Place { position, policy, cause, start }, figures } => {
                slots.push(
                    &[(*position).into(), (*policy).into(), (*cause).into(), *start, sum],
                    &[figures],
                );
            }
            Row::KvEntry { key, expires, value } => {
                kv_entries.push(&[*expires, sum], &[key, value])
            }
            Row::Journal { time, stats, increases } => journal.push((time, sum, increases, stats)),
            Row::Record(record) => {
                let Record { kind, id, first, last, owner, tags: [a, b, c, d], .. } = **record;
                records.push(
                    &[kind.into(), id, first, last, owner, a, b, c, d, record.size(), sum],
                    &[&record.value],
                );
            }
        }
    }
    let tables = [
        (PUT_POLICIES, policies.values(Some(&version))),
        (PUT_SENDERS, senders.values(Some(&version))),
        (PUT_SLOTS, slots.values(None)),
        (PUT_KV_ENTRIES, kv_entries.values(None)),
        (PUT_RECORDS, records.values(None)),
    ];
    let journal: Vec<[Value; 5]> = column(&journal, |(time, sum, increases, stats)| {
        [time as _, sum as _, increases as _, stats as _, &version as _]
    });
    let tables = tables.iter().filter_map(|(sql, values)| Some((*sql, values.as_deref()?)));
    let journal = journal.iter().map(|values| (PUT_JOURNAL, values.as_slice()));
    session.execute(&tables.chain(journal).collect::<Vec<_>>())
}
