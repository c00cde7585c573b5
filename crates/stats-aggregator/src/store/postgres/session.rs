//! One connection, driven by the thread that uses it, with a deadline on every wait.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::types::{FromSqlOwned, ToSql};
use tokio_postgres::{Client, Error, Row, RowStream, Statement};

use super::{Settings, schema};
use crate::store::database::{Access, DbError};

/// Longer than the server lets a frozen replica keep its turn.
const TIMEOUT: Duration = Duration::from_secs(25);

pub(super) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Session {
    prepared: HashMap<&'static str, Statement>,
    client: Client,
    /// Dropping it closes the connection, which ends any transaction.
    runtime: Runtime,
}

impl Session {
    pub(super) fn connect(settings: &Settings) -> Result<Self, DbError> {
        let tls = settings.tls.connector().map_err(DbError::Settings)?;
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| DbError::Away(error.to_string()))?;
        let (client, connection) = wait(&runtime, settings.config.connect(tls))?;
        runtime.spawn(connection);
        let session = Self { prepared: HashMap::new(), client, runtime };
        session.wait(schema::prepare(&session.client))?;
        Ok(session)
    }

    pub(super) fn wait<T>(
        &self,
        call: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, DbError> {
        wait(&self.runtime, call)
    }

    /// Returns the head's row, as it is once this transaction has its turn.
    pub(super) fn begin(&mut self, access: Access) -> Result<Row, DbError> {
        let (begin, head) = begin_statements(access);
        let head = self.prepare(head)?;
        let both = try_join(self.client.batch_execute(begin), self.client.query_one(&head, &[]));
        Ok(self.wait(both)?.1)
    }

    /// Sends the statements together.
    pub(super) fn execute(&mut self, calls: &[(&'static str, Values<'_>)]) -> Result<(), DbError> {
        let prepared = calls.iter().map(|(sql, _)| self.prepare(sql));
        let prepared = prepared.collect::<Result<Vec<_>, _>>()?;
        let calls = prepared.iter().zip(calls);
        self.wait(try_join_all(calls.map(|(sql, (_, values))| self.client.execute(sql, values))))?;
        Ok(())
    }

    /// The first column of every row.
    pub(super) fn values<T: FromSqlOwned>(
        &mut self,
        sql: &'static str,
        values: Values<'_>,
    ) -> Result<Vec<T>, DbError> {
        let statement = self.prepare(sql)?;
        let rows = self.wait(self.client.query(&statement, values))?;
        rows.into_iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub(super) fn stream(
        &mut self,
        sql: &'static str,
        values: Values<'_>,
    ) -> Result<RowStream, DbError> {
        let statement = self.prepare(sql)?;
        self.wait(self.client.query_raw(&statement, values.iter().copied()))
    }

    fn prepare(&mut self, sql: &'static str) -> Result<Statement, DbError> {
        if let Some(statement) = self.prepared.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(sql))?;
        self.prepared.insert(sql, statement.clone());
        Ok(statement)
    }
}

fn wait<T>(runtime: &Runtime, call: impl Future<Output = Result<T, Error>>) -> Result<T, DbError> {
    let timed = runtime.block_on(async { tokio::time::timeout(TIMEOUT, call).await });
    Ok(timed.map_err(|_| DbError::Timeout)??)
}

/// Whether a failure to connect may end by itself, unlike a wrong password or certificate.
pub(super) fn may_pass(error: &DbError) -> bool {
    let DbError::Postgres(error) = error else {
        return matches!(error, DbError::Timeout | DbError::Away(_));
    };
    match (error.code(), error.source().and_then(|cause| cause.downcast_ref::<io::Error>())) {
        // Connection exceptions, insufficient resources, and a server that is starting or stopping.
        (Some(state), _) => ["08", "53", "57"].iter().any(|class| state.code().starts_with(class)),
        (_, Some(cause)) => cause.kind() != io::ErrorKind::InvalidData,
        _ => error.is_closed(),
    }
}

/// How a transaction starts, and how it then reads the format, version, generation and time.
fn begin_statements(access: Access) -> (&'static str, &'static str) {
    match access {
        Access::Read => (
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            "SELECT format, version, generation, (extract(epoch FROM clock_timestamp()) * 1000000)::int8
             FROM purser_head",
        ),
        Access::Write => (
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            "UPDATE purser_head SET version = version + 1
             RETURNING format, version, generation, (extract(epoch FROM clock_timestamp()) * 1000000)::int8",
        ),
    }
}
