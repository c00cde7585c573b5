//! Takes reports of usage, and adds it up.

use purser_proto::stats::v1::{
    ListUsageRequest, ListUsageResponse, ReportUsageRequest, ReportUsageResponse, Usage,
    UsageGrouping, UsagePeriod,
};
use purser_stats_core::history::{
    Grouping, Held, Lookup, RecordKind, Selection, UsageDay, UsageKey, UsageSum, UsageSums, tag,
};
use purser_stats_core::{DAY, HOUR, MINUTE, Micros, TimeRange};

use super::error::ApiError;
use super::figures::{duration, timestamp};
use super::range;
use super::records::RecordApi;
use super::violations::BAD_TOKEN;
use crate::store::UsageReport;

const MAX_REPORTED: usize = 20_000;
const MAX_NAME_BYTES: usize = 320;
/// Rows with the longest names still fit in one message.
const PAGE_ROWS: usize = 2500;
const PAGE_ROWS_WITH_PERIODS: usize = 150;
const HOURLY_UP_TO: Micros = 8 * DAY;
const DAYS_AT_ONCE: usize = 200;
/// A range from the future would keep out all usage until then.
const MAX_CLOCK_SKEW: Micros = 5 * MINUTE;

impl RecordApi {
    pub(super) async fn add_usage(
        &self,
        request: ReportUsageRequest,
    ) -> Result<ReportUsageResponse, ApiError> {
        let (cluster, range) =
            (self.cluster(&request.cluster)?, request.range.map(range::from_message).transpose()?);
        let latest = self.store.now().await? + MAX_CLOCK_SKEW;
        if range.is_some_and(|it| {
            it.since.div_euclid(HOUR) != (it.until - 1).div_euclid(HOUR) || it.until > latest
        }) {
            return Err(ApiError::Argument(
                "range: must lie within one hour of the clock, and not in the future",
            ));
        } else if request.usage.len().max(request.unseen.len()) > MAX_REPORTED {
            return Err(ApiError::Argument("usage: may have at most 20,000 entries"));
        }
        let read = |Usage { quota, namespace, workload, resource, hours, peak, limit, .. }| {
            let is_valid = [&quota, &namespace, &workload, &resource]
                .iter()
                .all(|it| it.len() <= MAX_NAME_BYTES)
                && [hours, peak, limit.unwrap_or_default()]
                    .iter()
                    .all(|it| (0.0..1e100).contains(it));
            let key = UsageKey { cluster: cluster.clone(), namespace, quota, workload, resource };
            is_valid.then_some((key, Held { hours, peak, limit })).ok_or(ApiError::Argument(
                "usage: names may have 320 bytes, and amounts must be 0 or more",
            ))
        };
        let report = UsageReport {
            usage: request.usage.into_iter().map(read).collect::<Result<_, _>>()?,
            unseen: request
                .unseen
                .into_iter()
                .map(range::from_message)
                .collect::<Result<_, _>>()?,
            is_partial: request.is_partial,
            cluster,
            range,
        };
        Ok(ReportUsageResponse { stored_until: self.store.add_usage(report).await?.map(timestamp) })
    }

    pub(super) async fn sum_usage(
        &self,
        request: ListUsageRequest,
    ) -> Result<ListUsageResponse, ApiError> {
        let by = match request.by() {
            UsageGrouping::Quota => Grouping::Quota,
            UsageGrouping::Namespace | UsageGrouping::Unspecified => Grouping::Namespace,
            UsageGrouping::Workload => Grouping::Workload,
        };
        let ListUsageRequest {
            range: asked,
            namespace,
            quota,
            resource,
            page_token,
            with_periods,
            ..
        } = request;
        let after = (!page_token.is_empty())
            .then(|| serde_json::from_str(&page_token).map_err(|_| BAD_TOKEN))
            .transpose()?;
        let coverage =
            self.store.cover_usage(range::from_message(asked.unwrap_or_default())?).await?;
        let lookup = match (&namespace, &quota) {
            (_, Some(quota)) => Lookup::Tag(2, tag(&[quota])),
            (Some(namespace), None) => Lookup::Tag(1, tag(&[namespace])),
            (None, None) => Lookup::Tag(0, by.tag()),
        };
        let (range, rows) =
            (coverage.range, if with_periods { PAGE_ROWS_WITH_PERIODS } else { PAGE_ROWS });
        let step = with_periods.then_some(if range.until - range.since > HOURLY_UP_TO {
            DAY
        } else {
            HOUR
        });
        let mut sums = UsageSums {
            by,
            range,
            namespace,
            quota,
            resource,
            step,
            after,
            most: rows + 1,
            ..UsageSums::default()
        };
        let mut selection = Some(Selection {
            kind: RecordKind::Usage,
            by: Some(lookup),
            range,
            after: None,
            limit: DAYS_AT_ONCE,
        });
        while let Some(next) = selection.filter(|_| !range.is_empty()) {
            let days = self.store.select(next, UsageDay::from_record).await?;
            selection = days.next.map(|after| Selection { after: Some(after), ..next });
            days.values().for_each(|it| sums.add(it));
        }
        let has_more = sums.sums.len() > rows && sums.sums.pop_last().is_some();
        let last = sums.sums.last_key_value().filter(|_| has_more);
        Ok(ListUsageResponse {
            next_page_token: last
                .and_then(|it| serde_json::to_string(it.0).ok())
                .unwrap_or_default(),
            usage: sums.sums.into_iter().map(|it| usage(it, range)).collect(),
            coverage: Some(purser_proto::stats::v1::Coverage {
                step: step.and_then(|it| duration(it as u128 * 1000)),
                ..range::to_message(range, &coverage.gaps(|_| true), None)
            }),
            damaged: range::damaged(&self.store.damage().await?, RecordKind::Usage, range),
            notes: coverage.notes,
        })
    }
}

fn usage((key, UsageSum { held, periods }): (UsageKey, UsageSum), range: TimeRange) -> Usage {
    let Held { hours, peak, limit } = held;
    let period = |(since, Held { hours, peak, limit })| UsagePeriod {
        since: Some(timestamp(since)),
        hours,
        peak,
        limit,
    };
    let periods = periods.into_iter().map(period).collect();
    let UsageKey { cluster, namespace, quota, workload, resource } = key;
    let mean = hours * HOUR as f64 / (range.until - range.since) as f64;
    Usage { quota, namespace, workload, resource, hours, peak, mean, limit, cluster, periods }
}
