//! Which database `--store` names, and opening it.

use std::path::PathBuf;

use super::database::{Access, Database, DbError};
use super::error::OpenError;
use super::state::{StoreOptions, StoreState};
use super::{StoreMetrics, postgres, sqlite};

pub(super) enum Location {
    Sqlite(PathBuf),
    Postgres(Box<postgres::Settings>),
}

impl Location {
    pub(super) fn parse(url: &str) -> Result<Self, OpenError> {
        // A URL that comes from a Secret keeps the line end and the mark of its file.
        let url = url.trim_start_matches('\u{feff}').trim();
        match url.split_once("://") {
            Some(("sqlite", path)) if !path.is_empty() => Ok(Self::Sqlite(path.into())),
            Some(("postgres" | "postgresql", _)) => {
                let settings = postgres::Settings::parse(url, |name| std::env::var(name).ok());
                Ok(Self::Postgres(settings.map_err(OpenError::PostgresUrl)?.into()))
            }
            _ => Err(OpenError::Url),
        }
    }

    /// A server that is away is no error, since replicas must outlast that at any other time too.
    pub(super) fn open(
        self,
        options: StoreOptions,
        metrics: StoreMetrics,
    ) -> Result<StoreState, OpenError> {
        let is_ours_alone = matches!(self, Self::Sqlite(_));
        let (place, db): (_, Box<dyn Database>) = match self {
            Self::Sqlite(path) => {
                (path.display().to_string(), Box::new(sqlite::Sqlite::open(&path)?))
            }
            Self::Postgres(settings) => {
                (settings.describe(), Box::new(postgres::Postgres::new(*settings)))
            }
        };
        let mut state = StoreState::new(db, options, metrics);
        let opened = state.transact(Access::Read, |_, _| Ok(()));
        if opened.is_ok() && is_ours_alone {
            // On a full disk the store can still be read.
            let _ = state.transact(Access::Write, |state, _| state.settle_damage());
        }
        match opened {
            Ok(()) | Err(DbError::Away(_) | DbError::Timeout) => Ok(state),
            Err(error) => Err(OpenError::Other { place, source: error.into() }),
        }
    }
}
