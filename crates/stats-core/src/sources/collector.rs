//! Gathers one push, or one round of scrapes, into a collection.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hashbrown::HashMap;

use super::baseline::{KEPT, Resets, Series, Stream};
use super::kv_entry::{KvKey, id_of, kv_key};
use super::point::{Label, Malformed, Period, Point, SeriesMapping, Shape, Value};
use super::{GatekeeperEvent, KnownPolicies, Samples, Source, apiserver, exposition, kyverno};
use crate::observed::InstrumentKind;
use crate::window::MINUTE;
use crate::{Count, Micros, PolicyKey, Stat};

/// Exporters give up resending after five minutes at most.
const DELTAS_KEPT: Micros = 15 * MINUTE;
/// Some SDKs give each series a start of its own; those that are this close are stored together.
const STARTS_TOGETHER_NANOS: u64 = 600_000_000_000;
/// What names a process. A collector on the way may add and change any other attribute.
const IDENTITY: [&str; 3] = ["service.name", "service.namespace", "service.instance.id"];
const MAX_POINTS: u64 = 500_000;
const MAX_MAPPINGS: usize = 100_000;
const TOO_MANY: Malformed =
    Malformed::Other("at most 500000 points, of 100000 rules and results, are taken at once");

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rejections {
    pub points: u64,
    /// The first one's metric and problem.
    pub first: String,
}

pub struct Collector<'a> {
    source: Source,
    term: Micros,
    policies: &'a KnownPolicies,
    cluster: Box<str>,
    producer: u64,
    process_start: Option<Micros>,
    mappings: HashMap<SeriesMapping, u32>,
    /// The streams, by cluster, producer and period.
    streams: BTreeMap<KvKey, Stream>,
    last_stream: Option<([u64; 2], KvKey)>,
    values: Vec<u64>,
    declared: BTreeSet<PolicyKey>,
    accepted: u64,
    rejections: Rejections,
}

impl<'a> Collector<'a> {
    /// If this source sends nothing about a policy for `term`, another may count it.
    pub fn new(source: Source, cluster: &str, term: Duration, policies: &'a KnownPolicies) -> Self {
        Self {
            source,
            term: micros(term),
            policies,
            cluster: cluster.into(),
            producer: 0,
            process_start: None,
            mappings: HashMap::new(),
            streams: BTreeMap::new(),
            last_stream: None,
            values: Vec::new(),
            declared: BTreeSet::new(),
            accepted: 0,
            rejections: Rejections::default(),
        }
    }

    /// Says whose the following points are.
    pub fn begin_resource(&mut self, cluster: &str, attributes: &[Label<'_>]) {
        let identity = attributes.iter().filter(|(name, _)| IDENTITY.contains(name));
        (self.cluster, self.producer) = (cluster.into(), id_of_labels(identity));
        self.last_stream = None;
    }

    pub fn add(&mut self, point: &Point<'_>) {
        let outcome = self.take(point);
        self.tally(point.metric, outcome);
    }

    /// How many points have been taken so far.
    pub fn accepted(&self) -> u64 {
        self.accepted
    }

    pub fn reject(&mut self, metric: &str, problem: Malformed) {
        self.tally(metric, Err(problem));
    }

    /// Adds an API server's `/metrics`, and returns what tells that process from all others.
    /// `started` is its `Process-Start-Time-Unix` header.
    pub fn add_api_server(&mut self, page: &str, started: Option<u32>) -> Result<u64, Malformed> {
        // The header has whole seconds only. The metric's fraction parts servers that started in
        // the same second, while its whole seconds move with the clock.
        let precise = exposition::process_start(page);
        let hundredths = precise.map_or(0, |seconds| (seconds * 100.0).round() as u64 % 100);
        let seconds = (started.or(precise.map(|seconds| seconds as u32)))
            .ok_or(Malformed::Other("the page does not say when its process started"))?;
        let process = u64::from(seconds) * 100 + hundredths;
        self.add_page(process, Some(Micros::from(seconds) * 1_000_000), page);
        Ok(process)
    }

    /// Adds the `/metrics` of a pod, which `target` names for as long as the pod exists.
    pub fn add_pod(&mut self, target: &str, page: &str) {
        let process_start = exposition::process_start(page).map(|seconds| (seconds * 1e6) as _);
        let rejected = self.rejections.points;
        self.add_page(id_of(&[target.as_bytes()]), process_start, page);
        let is_whole = self.rejections.points == rejected;
        self.stream(Period::Process).resets = Some(Resets { process_start, is_whole });
    }

    pub fn add_violation(&mut self, violation: &GatekeeperEvent) {
        let labels = [
            ("subject", violation.subject.as_str().into()),
            ("resource_namespace", violation.resource_namespace.as_str().into()),
        ];
        let (period, value) =
            (Period::Since(violation.created), Value::Number(violation.count.into()));
        let point = Point { metric: "Event", labels: &labels, period, value };
        let outcome = self.may_take().and_then(|()| {
            let mapping = violation.mapping(&self.cluster)?;
            check_names(&mapping.policy, "")?;
            self.push(&point, mapping)
        });
        self.tally(point.metric, outcome);
    }

    /// Starts a policy at zero, unless it has figures.
    pub fn declare(&mut self, policy: PolicyKey) {
        if check_names(&policy, "").is_ok() && !apiserver::is_left_out(&policy) {
            self.declared.insert(policy);
        }
    }

    pub fn finish(mut self) -> (Samples, Rejections) {
        for stream in self.streams.values_mut() {
            let values = |series: &Series| Reverse(series.values_in(&self.values));
            stream.series.sort_unstable_by_key(|series| (series.id, values(series)));
            stream.series.dedup_by_key(|series| series.id);
        }
        let mut mappings: Vec<_> = self.mappings.into_iter().collect();
        mappings.sort_unstable_by_key(|(_, place)| *place);
        let samples = Samples {
            source: self.source,
            term: self.term,
            mappings: mappings.into_iter().map(|(mapping, _)| mapping).collect(),
            streams: self.streams,
            values: self.values,
            declared: self.declared,
            points: self.accepted,
        };
        (samples, self.rejections)
    }

    fn add_page(&mut self, producer: u64, process_start: Option<Micros>, page: &str) {
        (self.producer, self.process_start, self.last_stream) = (producer, process_start, None);
        // Even an empty page is recorded, so that a series which appears later is known to be new.
        self.stream(Period::Process);
        let source = self.source;
        exposition::read(
            page,
            |metric| source.shape(metric),
            |metric, point| match point {
                Ok(point) => self.add(&point),
                Err(problem) => self.reject(metric, problem),
            },
        );
    }

    /// The cluster's name is checked first, since every point copies it.
    fn may_take(&self) -> Result<(), Malformed> {
        crate::check_cluster(&self.cluster)?;
        if self.accepted < MAX_POINTS { Ok(()) } else { Err(TOO_MANY) }
    }

    fn take(&mut self, point: &Point<'_>) -> Result<(), Malformed> {
        self.may_take()?;
        let shape = self.source.shape(point.metric).ok_or(Malformed::Other("is not known"))?;
        if (shape == Shape::Histogram) != matches!(point.value, Value::Histogram { .. }) {
            return Err(Malformed::Other("has the wrong type of data"));
        }
        let mapping = match kyverno::instrument(point.metric) {
            None => apiserver::mapping(&self.cluster, point, self.policies)?,
            Some((engine, Shape::Gauge)) => {
                let policy = kyverno::policy(&self.cluster, engine, point).ok();
                let exists = point.value == Value::Number(1.0);
                policy.into_iter().filter(|_| exists).for_each(|policy| self.declare(policy));
                return Ok(());
            }
            Some((engine, _)) => match kyverno::overflow(&self.cluster, engine, point) {
                Some(overflow) => return self.push(point, overflow),
                None => kyverno::mapping(&self.cluster, engine, point, self.policies)?,
            },
        };
        if apiserver::is_left_out(&mapping.policy) {
            return Ok(());
        }
        check_names(&mapping.policy, &mapping.rule)?;
        self.push(point, mapping)
    }

    fn push(&mut self, point: &Point<'_>, mut mapping: SeriesMapping) -> Result<(), Malformed> {
        let start = match point.period {
            Period::Process => self.process_start,
            Period::Since(0) => {
                return Err(Malformed::Other("has no start time, so restarts cannot be told"));
            }
            Period::Between(_, 0) => {
                return Err(Malformed::Other("has no time, so resends cannot be told"));
            }
            Period::Since(start) | Period::Between(start, _) => {
                Some((start / 1000) as Micros).filter(|start| *start > 0)
            }
        };
        let is_histogram = matches!(point.value, Value::Histogram { .. });
        let counts = [Count::Blocked, Count::Warned, Count::Audited];
        let is_violation = !is_histogram && counts.iter().any(|it| mapping.counts.contains(*it));
        let namespace = if is_violation { point.label("resource_namespace") } else { "" };
        Stat { policy: "-", namespace, ..Stat::default() }.check_names()?;

        let first = self.values.len() as u32;
        mapping.bounds = point.value.append_to(&mut self.values)?;
        mapping.instrument_kind =
            if is_histogram { InstrumentKind::Histogram } else { InstrumentKind::Counter };
        let (id, next) = (id_of_series(point, &mapping.bounds), self.mappings.len() as u32);
        if next as usize >= MAX_MAPPINGS && !self.mappings.contains_key(&mapping) {
            self.values.truncate(first as usize);
            return Err(TOO_MANY);
        }
        let series = Series {
            id,
            start,
            mapping: *self.mappings.entry(mapping).or_insert(next),
            values: first..self.values.len() as u32,
            namespace: namespace.into(),
        };
        self.stream(point.period).series.push(series);
        Ok(())
    }

    fn stream(&mut self, period: Period) -> &mut Stream {
        let (times, kept) = match period {
            Period::Process => ([0, 0], KEPT),
            Period::Since(start) => ([start / STARTS_TOGETHER_NANOS, 0], KEPT),
            Period::Between(_, end) => ([0, end], DELTAS_KEPT),
        };
        let key = match self.last_stream {
            Some((last, key)) if last == times => key,
            _ => {
                let numbers = [self.producer, times[0], times[1]].map(u64::to_le_bytes);
                let source = self.source.name().as_bytes();
                kv_key(&[source, self.cluster.as_bytes(), numbers.as_flattened()])
            }
        };
        self.last_stream = Some((times, key));
        self.streams.entry(key).or_insert_with(|| Stream { kept, ..Stream::default() })
    }

    fn tally(&mut self, metric: &str, outcome: Result<(), Malformed>) {
        let Err(problem) = outcome else {
            self.accepted += 1;
            return;
        };
        if self.rejections.points == 0 {
            self.rejections.first = format!("{metric}: {problem}");
        }
        self.rejections.points += 1;
    }
}

fn check_names(policy: &PolicyKey, rule: &str) -> Result<(), Malformed> {
    crate::check_cluster(&policy.cluster)?;
    Ok(Stat { policy: &policy.name, rule, ..Stat::default() }.check_names()?)
}

/// Replicas that look alike differ only in the nanosecond at which they started.
fn id_of_series(point: &Point<'_>, bounds: &[u64]) -> u64 {
    let start = match point.period {
        Period::Process => 0,
        Period::Since(start) | Period::Between(start, _) => start,
    };
    let bounds = bounds.iter().fold(0u64, |mixed, bound| mixed.rotate_left(7) ^ bound);
    let numbers = [start, bounds, id_of_labels(point.labels)].map(u64::to_le_bytes);
    id_of(&[point.metric.as_bytes(), numbers.as_flattened()])
}

/// A hash of labels that does not depend on their order.
fn id_of_labels<'a>(labels: impl IntoIterator<Item = &'a Label<'a>>) -> u64 {
    let ids = labels.into_iter().map(|(name, value)| id_of(&[name.as_bytes(), value.as_bytes()]));
    ids.fold(0, u64::wrapping_add)
}

pub(super) fn micros(time: Duration) -> Micros {
    time.as_micros().try_into().unwrap_or(Micros::MAX)
}
