//! The leader sends usage to the aggregator, one range after another. The aggregator says where the
//! next begins, and ignores what it has counted.
//!
//! While the aggregator is down, the last 200,000 changes of pods are held.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use prost_types::Timestamp;
use purser_proto::stats::v1::record_service_client::RecordServiceClient;
use purser_proto::stats::v1::{ReportUsageRequest, TimeRange, Usage};
use purser_quota_core::metering::{Held, QuotaLimits, UsageRow};
use purser_service::{Channel, error_chain};
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::cluster_quota::ClusterQuotas;
use crate::context::unix_seconds;
use crate::resource_quota::state::ResourceQuotas;

const HOUR: i64 = 3600;
const SAMPLE_SLACK_SECONDS: i64 = 30;
const WAITING_PODS: &str = "waiting-pods";
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// With the rows of one more namespace, a call is still within the aggregator's limits.
const CALL_BYTES: usize = 256 << 10;

pub(crate) struct Showback {
    aggregator: Channel,
    resource_quotas: Arc<ResourceQuotas>,
    cluster_quotas: Option<Arc<ClusterQuotas>>,
    interval_seconds: i64,
    started_at: i64,
}

impl Showback {
    /// `None` without an aggregator.
    pub(crate) fn new(
        resource_quotas: Arc<ResourceQuotas>,
        cluster_quotas: Option<Arc<ClusterQuotas>>,
        interval: Duration,
    ) -> Option<Self> {
        let aggregator = resource_quotas.context.controller.aggregator.clone()?;
        let interval_seconds = interval.as_secs().cast_signed();
        Some(Self {
            aggregator,
            resource_quotas,
            cluster_quotas,
            interval_seconds,
            started_at: unix_seconds(),
        })
    }

    /// `None` before the first range.
    pub(super) async fn stored_until(&self) -> Result<Option<i64>, Status> {
        self.send(ReportUsageRequest::default()).await
    }

    pub(crate) async fn report(&self) -> Infallible {
        let mut last_error = String::new();
        loop {
            let Err(error) = self.report_until_failure().await;
            let error = error_chain(&error);
            if std::mem::replace(&mut last_error, error.clone()) != error {
                tracing::warn!(error, "usage is waiting for the aggregator");
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// A range that was stored in part must not come again as a longer one, of which that part would be
    /// ignored. So the first is always the shortest, and only later ones take the rest of their hour.
    async fn report_until_failure(&self) -> Result<Infallible, Status> {
        let (mut since, mut is_first) =
            (self.stored_until().await?.unwrap_or(self.started_at), true);
        loop {
            let after = |step: i64| since - since.rem_euclid(step) + step;
            let (shortest, longest) = (after(self.interval_seconds).min(after(HOUR)), after(HOUR));
            let until = match self.settled_until() {
                Some(settled) if settled >= longest && !is_first => longest,
                Some(settled) if settled >= shortest => shortest,
                _ => {
                    sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            (since, is_first) = (self.report_range(since..until).await?.unwrap_or(until), false);
        }
    }

    /// `None` also while it is not known which quotas there are, whose rows would then be lost.
    fn settled_until(&self) -> Option<i64> {
        let is_listing = self.cluster_quotas.as_ref().is_some_and(|it| it.is_listing());
        self.resource_quotas
            .context
            .meter
            .read(|it| it.settled_until(unix_seconds()))
            .filter(|_| !is_listing)
    }

    async fn report_range(&self, range: Range<i64>) -> Result<Option<i64>, Status> {
        let meter = &self.resource_quotas.context.meter;
        let of_namespace = |namespace: Arc<str>| {
            let quotas = self.resource_quotas_in(&namespace);
            let own = meter
                .read(|it| it.namespace_rows(&namespace, &Vec::from_iter(quotas.values()), &range));
            let (own, range) = (usage(&namespace, "", own), &range);
            let of_quota = move |(name, quota): (Arc<str>, _)| {
                usage(
                    &namespace,
                    &name,
                    meter.read(|it| it.quota_rows(&quota, &[&namespace], range)),
                )
            };
            [own].into_iter().chain(quotas.into_iter().map(of_quota))
        };
        let of_cluster_quota = |(name, quota, namespaces): (String, _, Vec<String>)| {
            let namespaces = Vec::from_iter(namespaces.iter().map(String::as_str));
            let mut rows = meter.read(|it| it.quota_rows(&quota, &namespaces, &range));
            rows.extend(self.queue_row(&name, &range));
            usage("", &name, rows)
        };
        let mut all = meter.read(|it| it.namespaces()).into_iter().flat_map(of_namespace);
        let mut shared =
            Vec::from_iter(self.cluster_quotas.iter().flat_map(|it| it.with_namespaces()))
                .into_iter();
        let empty = ReportUsageRequest {
            range: Some(time_range(&range)),
            is_partial: true,
            ..Default::default()
        };
        let (mut request, mut bytes) = (empty.clone(), 0);
        while let Some(rows) = all.next().or_else(|| shared.next().map(of_cluster_quota)) {
            bytes += rows.iter().map(Message::encoded_len).sum::<usize>();
            request.usage.extend(rows);
            if bytes > CALL_BYTES {
                self.send(std::mem::replace(&mut request, empty.clone())).await?;
                bytes = 0;
            }
        }
        let unseen = meter.read(|it| it.unseen(&range)).iter().map(time_range).collect();
        self.send(ReportUsageRequest { is_partial: false, unseen, ..request }).await
    }

    /// The queue's length is a sample, which says nothing of a range that is long past.
    fn queue_row(&self, quota: &str, range: &Range<i64>) -> Option<UsageRow> {
        let is_recent =
            unix_seconds() - range.start <= 2 * self.interval_seconds + SAMPLE_SLACK_SECONDS;
        let quotas = self.cluster_quotas.as_ref().filter(|_| is_recent)?;
        let peak = quotas.waiting_pods(quota).filter(|it| *it > 0)? as f64;
        let held = Held { hours: peak * (range.end - range.start) as f64 / HOUR as f64, peak };
        Some(UsageRow { workload: String::new(), resource: WAITING_PODS.into(), held, limit: None })
    }

    fn resource_quotas_in(&self, namespace: &str) -> BTreeMap<Arc<str>, QuotaLimits> {
        let tracker = self.resource_quotas.tracker();
        let reports =
            tracker.quota_keys(Some(namespace), None).filter_map(|it| tracker.report(it, 0));
        let limits = reports.map(|it| {
            let hard = it.resources.into_iter().map(|it| (it.name, it.hard)).collect();
            (it.key.name, QuotaLimits { scopes: it.scopes, hard })
        });
        limits.collect()
    }

    async fn send(&self, request: ReportUsageRequest) -> Result<Option<i64>, Status> {
        let mut client = RecordServiceClient::new(self.aggregator.clone());
        let answer = timeout(CALL_TIMEOUT, client.report_usage(request)).await;
        let answer = answer.map_err(|_| Status::deadline_exceeded("no answer in time"))??;
        Ok(answer.into_inner().stored_until.map(|it| it.seconds))
    }
}

fn usage(namespace: &str, quota: &str, rows: Vec<UsageRow>) -> Vec<Usage> {
    let usage = |UsageRow { workload, resource, held, limit }| Usage {
        quota: quota.into(),
        namespace: namespace.into(),
        workload,
        resource,
        hours: held.hours,
        peak: held.peak,
        limit,
        ..Usage::default()
    };
    rows.into_iter().map(usage).collect()
}

fn time_range(range: &Range<i64>) -> TimeRange {
    let [since, until] =
        [range.start, range.end].map(|seconds| Some(Timestamp { seconds, nanos: 0 }));
    TimeRange { since, until }
}
