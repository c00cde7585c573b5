//! Creates the tables if they are missing, and upgrades them.

use purser_stats_core::migration::FORMAT;
use tokio_postgres::Client;

use super::session::begin;
use crate::store::database::Access;
use crate::store::record_sql;

/// The tables of format 1, from which every store is upgraded.
///
/// Names are bytes, since text cannot hold every name. Compressing the journal would cost more than
/// writing it.
const TABLES: &str = "
    CREATE TABLE purser_head (format int4 NOT NULL, version int8 NOT NULL, generation int8 NOT NULL);
    ALTER TABLE purser_head REPLICA IDENTITY FULL;
    CREATE TABLE purser_policies (
        id int8 PRIMARY KEY, name bytea NOT NULL, engine bytea NOT NULL, cluster bytea NOT NULL,
        first_report int8 NOT NULL, last_report int8 NOT NULL, version int8 NOT NULL
    );
    CREATE TABLE purser_senders (
        sender bytea PRIMARY KEY, sequences bytea NOT NULL, version int8 NOT NULL
    );
    CREATE TABLE purser_slots (
        position int2, policy int8, cause int2, start int8 NOT NULL, figures bytea NOT NULL,
        PRIMARY KEY (policy, cause, position)
    ) WITH (fillfactor = 70);
    CREATE TABLE purser_notes (key bytea PRIMARY KEY, expires int8 NOT NULL, value bytea NOT NULL);
    CREATE TABLE purser_journal (
        version int8, id int8 GENERATED ALWAYS AS IDENTITY, time int8 NOT NULL,
        increases bytea NOT NULL, stats bytea NOT NULL, PRIMARY KEY (version, id)
    );
    CREATE INDEX ON purser_policies (version);
    CREATE INDEX ON purser_senders (version);
    ALTER TABLE purser_notes ALTER value SET STORAGE EXTERNAL;
    ALTER TABLE purser_journal ALTER increases SET STORAGE EXTERNAL, ALTER stats SET STORAGE EXTERNAL;
";

/// `PRSR`, so that replicas which start together create the tables once.
const CREATION_LOCK: u32 = 0x5052_5352;
const EXISTS: &str = "
    SELECT EXISTS (SELECT FROM pg_tables
                   WHERE tablename = 'purser_head' AND schemaname = ANY (current_schemas(false)))
";

/// Someone else's table of one of our names fails the whole transaction, and is left untouched.
pub(super) async fn prepare(client: &Client) -> Result<(), tokio_postgres::Error> {
    let lock = format!("{} SELECT pg_advisory_xact_lock({CREATION_LOCK})", begin(Access::Write));
    client.batch_execute(&lock).await?;
    if !client.query_typed_one(EXISTS, &[]).await?.try_get::<_, bool>(0)? {
        let create = format!("{TABLES} INSERT INTO purser_head VALUES (1, 0, 0); {}", upgrades(1));
        client.batch_execute(&create).await?;
    }
    client.batch_execute("COMMIT").await
}

/// Replicas of an older release see the format at their next transaction, and refuse to go on.
pub(super) fn upgrades(from: u32) -> String {
    let checksums = ["policies", "senders", "slots", "notes", "journal"]
        .map(|table| format!("ALTER TABLE purser_{table} ADD checksum int8 NOT NULL DEFAULT 0;"));
    let steps: [_; FORMAT as usize - 1] = [checksums.concat() + &record_sql::tables("bytea")];
    format!(
        "{} UPDATE purser_head SET format = {FORMAT};",
        steps[from.max(1) as usize - 1..].concat()
    )
}
