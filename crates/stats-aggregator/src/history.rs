//! The history's flags, and its upkeep.

use std::convert::Infallible;
use std::time::Duration;

use clap::Args;
use purser_service::flags::long_duration;
use purser_stats_core::history::{AGGREGATOR, HistoryLimits, RecordKind, Watched};
use purser_stats_core::violations::{LIMIT_RANGE, RESOURCE_QUOTA};
use purser_stats_core::{Micros, SECOND};

use crate::store::{Store, StoreError, StoreOptions};

const NOTE_EVERY: Duration = Duration::from_secs(30);
/// Clients resend, and engines' counters carry on, so a shorter absence loses nothing.
const TOLERANCE: Micros = 90 * SECOND;
const TRIM_EVERY: Duration = Duration::from_secs(600);
const MAX_RETENTION: Duration = Duration::from_hours(400 * 24);
const UNITS: [(&str, u64); 6] = [
    ("Mi", 1 << 20),
    ("Gi", 1 << 30),
    ("Ti", 1 << 40),
    ("M", 1_000_000),
    ("G", 1_000_000_000),
    ("", 1),
];

#[derive(Args, Debug)]
pub(crate) struct HistoryFlags {
    /// How long hourly figures and expired certificates are kept; violations are kept as long, up to 30 days
    #[arg(long, value_name = "DURATION", value_parser = retention, default_value = "90d")]
    retention: Duration,

    /// About how much of the store the history may take; past that the oldest is dropped
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "1Gi")]
    max_history_size: u64,

    /// Store no user names and no messages with violations, and no requesters with certificates
    #[arg(long)]
    omit_personal_data: bool,
}

impl HistoryFlags {
    pub(crate) fn options(&self, max_policies: usize) -> StoreOptions {
        let history = HistoryLimits {
            retention: self.retention.as_micros() as Micros,
            bytes: self.max_history_size,
        };
        StoreOptions { max_policies, history, omits_personal_data: self.omit_personal_data }
    }
}

fn retention(text: &str) -> Result<Duration, String> {
    Some(long_duration(text)?)
        .filter(|it| *it <= MAX_RETENTION)
        .ok_or_else(|| "must be at most 400d".into())
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = UNITS.iter().find_map(|(suffix, unit)| {
        text.strip_suffix(suffix)?.parse::<u64>().ok()?.checked_mul(*unit)
    });
    bytes
        .filter(|it| (1 << 20..1 << 60).contains(it))
        .ok_or("expected a size of at least 1Mi, such as 512Mi or 4Gi")
}

pub(crate) fn running() -> Watched {
    Watched::new("", AGGREGATOR, TOLERANCE)
}

/// The store logs its failures, here and below.
pub(crate) async fn note_running(store: &Store) {
    let _ = store.watch(running()).await;
}

pub(crate) async fn maintain(store: &Store) -> Infallible {
    let note = async {
        loop {
            tokio::time::sleep(NOTE_EVERY).await;
            note_running(store).await;
        }
    };
    let trim = async {
        loop {
            let _ = (store.trim_history().await, retire_idle(store).await);
            tokio::time::sleep(TRIM_EVERY).await;
        }
    };
    tokio::select! { never = note => never, never = trim => never }
}

/// No source lists ResourceQuotas and LimitRanges, so they go when their last violation has.
async fn retire_idle(store: &Store) -> Result<(), StoreError> {
    let kept = store.options.history.kept(RecordKind::Violation);
    let idle_since = store.now().await? - kept;
    for policy in store.policies().await? {
        if [RESOURCE_QUOTA, LIMIT_RANGE].contains(&&*policy.key.engine)
            && policy.last_report < idle_since
        {
            store.retire(policy.key, Duration::from_micros(kept as u64)).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_and_retentions_read_as_people_write_them() {
        let sizes = ["1Mi", "2G", "1048576", "1Ki", "1.5Gi", "99999999999Ti"]
            .map(|it| super::size(it).ok());
        assert_eq!(sizes, [Some(1 << 20), Some(2_000_000_000), Some(1 << 20), None, None, None]);
        let hours = ["90d", "1d12h", "48h", "401d", "d"]
            .map(|it| Some(super::retention(it).ok()?.as_secs() / 3600));
        assert_eq!(hours, [Some(2160), Some(36), Some(48), None, None]);
    }
}
