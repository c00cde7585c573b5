//! The SQL for records, which is the same on both engines. Every value is a 64-bit number, and each
//! statement first names them in order, since SQLite numbers them as it meets them.

use purser_stats_core::Micros;
use purser_stats_core::history::{Lookup, RecordKind, Selection, TAGS};

#[derive(Debug)]
pub(super) struct Query {
    pub(super) sql: &'static str,
    pub(super) values: Vec<i64>,
}

/// The indexes by time and by owner hold what their queries filter and add up, to spare them the rows.
pub(super) fn tables(blob: &str) -> String {
    let by_tag = (1..=TAGS).map(|n| {
        format!("CREATE INDEX purser_records_tag{n} ON purser_records (kind, tag{n}, last_time, id) WHERE tag{n} <> 0;")
    });
    format!(
        "CREATE TABLE purser_records (
             kind int8 NOT NULL, id int8 NOT NULL, first_time int8 NOT NULL, last_time int8 NOT NULL,
             owner int8 NOT NULL, tag1 int8 NOT NULL, tag2 int8 NOT NULL, tag3 int8 NOT NULL,
             tag4 int8 NOT NULL, size int8 NOT NULL, value {blob} NOT NULL, checksum int8 NOT NULL,
             PRIMARY KEY (kind, id)
         );
         CREATE INDEX purser_records_time ON purser_records (kind, last_time, id, first_time);
         CREATE INDEX purser_records_owner ON purser_records (kind, owner, last_time, id, size);
         {}",
        String::from_iter(by_tag)
    )
}

/// Takes the rows as SQL, in the order of the table's columns.
macro_rules! put_records {
    ($rows:literal) => {
        concat!(
            "INSERT INTO purser_records ", $rows, " ON CONFLICT (kind, id) DO UPDATE SET
             first_time = excluded.first_time, last_time = excluded.last_time, owner = excluded.owner,
             tag1 = excluded.tag1, tag2 = excluded.tag2, tag3 = excluded.tag3, tag4 = excluded.tag4,
             size = excluded.size, value = excluded.value, checksum = excluded.checksum"
        )
    };
}
pub(super) use put_records;

macro_rules! select_where {
    ($condition:literal) => {
        concat!(
            "SELECT * FROM purser_records WHERE kind = $1 AND ", $condition, " AND last_time >= $3 AND first_time < $4
             AND last_time <= $5 AND (last_time < $5 OR id < $6) ORDER BY last_time DESC, id DESC LIMIT $7"
        )
    };
}

const BY_TAG: [&str; TAGS] = [
    select_where!("tag1 = $2 AND tag1 <> 0"),
    select_where!("tag2 = $2 AND tag2 <> 0"),
    select_where!("tag3 = $2 AND tag3 <> 0"),
    select_where!("tag4 = $2 AND tag4 <> 0"),
];

impl Query {
    pub(super) fn select(Selection { kind, by, range, after, limit }: Selection) -> Self {
        let (sql, value) = match by {
            None => (select_where!("CAST($2 AS int8) = 0"), 0),
            Some(Lookup::Owner(owner)) => (select_where!("owner = $2"), owner),
            Some(Lookup::Tag(place, tag)) => (BY_TAG[place], tag),
        };
        let (last, id) = after.unwrap_or((Micros::MAX, i64::MAX));
        Self {
            sql,
            values: vec![kind as i64, value, range.since, range.until, last, id, limit as i64],
        }
    }

    /// Each owner with its bytes.
    pub(super) fn sizes(kind: RecordKind) -> Self {
        let sql = "SELECT owner, CAST(sum(size) AS int8) FROM purser_records WHERE kind = $1 GROUP BY owner";
        Self { sql, values: vec![kind as i64] }
    }

    /// The last time and the size of an owner's oldest records.
    pub(super) fn oldest_of(kind: RecordKind, owner: i64, limit: usize) -> Self {
        let sql = "SELECT last_time, size FROM purser_records WHERE kind = $1 AND owner = $2 ORDER BY last_time LIMIT $3";
        Self { sql, values: vec![kind as i64, owner, limit as i64] }
    }

    /// The last time and the id of the oldest records that end before a time.
    pub(super) fn expired(kind: RecordKind, before: Micros, limit: usize) -> Self {
        let sql = "SELECT last_time, id FROM purser_records WHERE kind = $1 AND last_time < $2 ORDER BY last_time LIMIT $3";
        Self { sql, values: vec![kind as i64, before, limit as i64] }
    }

    pub(super) fn delete_of(kind: RecordKind, owner: i64, until: Micros) -> Self {
        let sql = "DELETE FROM purser_records WHERE kind = $1 AND owner = $2 AND last_time <= $3";
        Self { sql, values: vec![kind as i64, owner, until] }
    }

    pub(super) fn delete_all() -> Self {
        Self { sql: "DELETE FROM purser_records", values: Vec::new() }
    }
}
