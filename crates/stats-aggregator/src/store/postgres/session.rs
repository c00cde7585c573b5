//! One connection, driven by the thread that uses it, with a deadline on every wait.
//!
//! Nothing outlives a transaction, neither a setting nor a prepared statement, since a pooler may give
//! each transaction another server connection.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use purser_service::error_chain;
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Config, Error, Row, RowStream};

use super::settings::{CONNECT_TIMEOUT, describe};
use super::{Settings, schema};
use crate::store::database::{Access, DbError};

/// Longer than the server lets a frozen replica keep its turn.
const TIMEOUT: Duration = Duration::from_secs(25);

pub(super) type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Session {
    /// The types of each statement's parameters.
    types: HashMap<&'static str, Vec<Type>>,
    client: Client,
    /// Dropping it closes the connection, which ends any transaction.
    runtime: Runtime,
}

impl Session {
    pub(super) fn connect(settings: &Settings) -> Result<Self, DbError> {
        let mut failures = Vec::new();
        for server in settings.servers() {
            match Self::connect_to(server, settings) {
                Ok(session) => return Ok(session),
                Err(error) => failures.push((describe(server), error)),
            }
        }
        let reasons = failures.iter().map(|(server, error)| match error {
            DbError::Away(reason) => reason.clone(),
            _ => format!("{server}: {}", error_chain(error)),
        });
        let reasons = Vec::from_iter(reasons).join("; ");
        // While some host is only away, as in a failover, another's refusal is not the end.
        let is_away = failures.iter().any(|(_, error)| may_pass(error));
        Err(if is_away { DbError::Away(reasons) } else { DbError::Settings(reasons) })
    }

    fn connect_to(server: &Config, settings: &Settings) -> Result<Self, DbError> {
        let tls = settings.tls.connector().map_err(DbError::Settings)?;
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| DbError::Away(error.to_string()))?;
        let limit = server.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let connected = runtime.block_on(async { timeout(limit, server.connect(tls)).await });
        let silent = |_| DbError::Away(format!("{} did not answer in {limit:?}", describe(server)));
        let (client, connection) = connected.map_err(silent)??;
        runtime.spawn(connection);
        let session = Self { types: HashMap::new(), client, runtime };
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
        let (begin, head) = (begin(access), head(access));
        let both =
            try_join(self.client.batch_execute(&begin), self.client.query_typed_one(head, &[]));
        Ok(self.wait(both)?.1)
    }

    /// Sends the statements together.
    pub(super) fn execute(&mut self, calls: &[(&'static str, Values<'_>)]) -> Result<(), DbError> {
        let typed = calls.iter().map(|(sql, values)| Ok((*sql, self.typed(sql, values)?)));
        let typed = typed.collect::<Result<Vec<_>, DbError>>()?;
        self.wait(try_join_all(
            typed.iter().map(|(sql, values)| self.client.execute_typed(sql, values)),
        ))?;
        Ok(())
    }

    pub(super) fn execute_script(&mut self, sql: &str) -> Result<(), DbError> {
        self.wait(self.client.batch_execute(sql))
    }

    /// The first column of every row.
    pub(super) fn values<T: FromSqlOwned>(
        &mut self,
        sql: &'static str,
        values: Values<'_>,
    ) -> Result<Vec<T>, DbError> {
        let values = self.typed(sql, values)?;
        let rows = self.wait(self.client.query_typed(sql, &values))?;
        rows.into_iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    pub(super) fn stream(
        &mut self,
        sql: &'static str,
        values: Values<'_>,
    ) -> Result<RowStream, DbError> {
        let values = self.typed(sql, values)?;
        self.wait(self.client.query_typed_raw(sql, values))
    }

    /// The server is asked for the types once, by a statement that is closed at once.
    fn typed<'a>(
        &mut self,
        sql: &'static str,
        values: Values<'a>,
    ) -> Result<Vec<(&'a (dyn ToSql + Sync), Type)>, DbError> {
        if !values.is_empty() && !self.types.contains_key(sql) {
            let types = self.wait(self.client.prepare(sql))?.params().to_vec();
            self.types.insert(sql, types);
        }
        let types = self.types.get(sql).into_iter().flatten().cloned();
        Ok(values.iter().copied().zip(types).collect())
    }
}

fn wait<T>(runtime: &Runtime, call: impl Future<Output = Result<T, Error>>) -> Result<T, DbError> {
    let timed = runtime.block_on(async { timeout(TIMEOUT, call).await });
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

/// A replica that freezes in its turn holds up the others, so the server ends its session. A plan that
/// is made while a table looks empty would scan all of it.
pub(super) fn begin(access: Access) -> String {
    let settings = "SET LOCAL idle_in_transaction_session_timeout = '10s';
                    SET LOCAL enable_seqscan = off; SET LOCAL jit = off;";
    match access {
        Access::Read => format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}"),
        Access::Write => format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {settings}
             SELECT set_config('synchronous_commit', 'on', true)
                 WHERE current_setting('synchronous_commit') = 'off';"
        ),
    }
}

/// Reads the format, version, generation and time.
fn head(access: Access) -> &'static str {
    match access {
        Access::Read => {
            "SELECT format, version, generation, (extract(epoch FROM clock_timestamp()) * 1000000)::int8
             FROM purser_head"
        }
        Access::Write => {
            "UPDATE purser_head SET version = version + 1
             RETURNING format, version, generation, (extract(epoch FROM clock_timestamp()) * 1000000)::int8"
        }
    }
}
