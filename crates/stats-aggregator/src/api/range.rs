//! Time ranges, and what covers them, to and from the API's messages.

use prost_types::Timestamp;
use purser_proto::stats::v1;
use purser_stats_core::history::{
    AGGREGATOR, Coverage, Damage, Gap, RecordKind, Resolution, Watched,
};
use purser_stats_core::{Micros, SECOND, Source, TimeRange};

use super::error::ApiError;
use super::figures::{duration, timestamp};

const MAX_GAPS: usize = 1000;
/// The end of the year 9999.
const MAX_SECONDS: i64 = 253_402_300_799;

pub(super) fn micros(time: Timestamp) -> Micros {
    time.seconds.clamp(0, MAX_SECONDS) * SECOND + Micros::from(time.nanos.max(0) / 1000)
}

pub(super) fn from_message(range: v1::TimeRange) -> Result<TimeRange, ApiError> {
    let range = TimeRange {
        since: range.since.map_or(0, micros),
        until: range.until.map_or(MAX_SECONDS * SECOND, micros),
    };
    if range.is_empty() {
        Err(ApiError::Argument("range: since must be before until"))
    } else {
        Ok(range)
    }
}

/// The gaps that figures may have.
pub(super) fn of_figures(coverage: &Coverage, cluster: Option<&str>) -> Vec<Gap> {
    gaps(coverage, &Source::OF_FIGURES, cluster)
}

pub(super) fn gaps(coverage: &Coverage, sources: &[Source], cluster: Option<&str>) -> Vec<Gap> {
    let is_listed = |it: &Watched| sources.iter().any(|source| source.name() == it.source);
    coverage.gaps(|it| {
        it.source == AGGREGATOR
            || is_listed(it) && cluster.is_none_or(|cluster| cluster == it.cluster)
    })
}

pub(super) fn to_message(
    range: TimeRange,
    gaps: &[Gap],
    resolution: Option<Resolution>,
) -> v1::Coverage {
    let gaps = gaps[gaps.len().saturating_sub(MAX_GAPS)..].iter().map(|gap| v1::Gap {
        source: gap.source.clone(),
        cluster: gap.cluster.clone(),
        since: Some(timestamp(gap.range.since)),
        until: Some(timestamp(gap.range.until)),
    });
    v1::Coverage {
        since: Some(timestamp(range.since)),
        until: Some(timestamp(range.until)),
        step: resolution.and_then(|it| duration(it.step() as u128 * 1000)),
        gaps: gaps.collect(),
    }
}

/// What the store has lost of a kind within a range, each once.
pub(super) fn damaged(damage: &[Damage], kind: RecordKind, range: TimeRange) -> Vec<String> {
    let lost = damage.iter().filter(|it| it.affects_records(kind, range)).map(|it| it.what.clone());
    std::collections::BTreeSet::from_iter(lost).into_iter().collect()
}
