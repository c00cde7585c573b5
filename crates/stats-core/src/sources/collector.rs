//! Gathers one push, or one round of scrapes, into a reading.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hashbrown::HashMap;

use super::baseline::{Resets, Series, Stream};
use super::note::{NoteKey, id_of, note_key};
use super::point::{Label, Malformed, Meaning, Period, Point, Shape, Value};
use super::{KyvernoPolicies, Reading, Source, Violation, apiserver, exposition, kyverno};
use crate::observed::Witness;
use crate::window::MINUTE;
use crate::{Count, Micros, PolicyKey, Stat};

/// A process that is silent for longer, and then heard again, is counted again.
pub(super) const KEPT: Micros = 35 * 24 * 60 * MINUTE;
/// Exporters give up resending after five minutes at most.
const DELTAS_KEPT: Micros = 15 * MINUTE;
/// Some SDKs give each series a start of its own; those that are this close are stored together.
const STARTS_TOGETHER_NANOS: u64 = 600_000_000_000;
/// What names a process. A collector on the way may add and change any other attribute.
const IDENTITY: [&str; 3] = ["service.name", "service.namespace", "service.instance.id"];
const MAX_POINTS: u64 = 500_000;
const MAX_MEANINGS: usize = 100_000;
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
    policies: &'a KyvernoPolicies,
    cluster: Box<str>,
    producer: u64,
    process_start: Option<Micros>,
    meanings: HashMap<Meaning, u32>,
    /// By cluster, producer and period.
    streams: BTreeMap<NoteKey, Stream>,
    last_stream: Option<([u64; 2], NoteKey)>,
    values: Vec<u64>,
    declared: BTreeSet<PolicyKey>,
    accepted: u64,
    rejections: Rejections,
}

impl<'a> Collector<'a> {
    /// After `term` of silence about a policy, another source may speak for it.
    pub fn new(
        source: Source,
        cluster: &str,
        term: Duration,
        policies: &'a KyvernoPolicies,
    ) -> Self {
        Self {
            source,
            term: micros(term),
            policies,
            cluster: cluster.into(),
            producer: 0,
            process_start: None,
            meanings: HashMap::new(),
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

    pub fn add_violation(&mut self, violation: &Violation) {
        let labels = [
            ("subject", violation.subject.as_str().into()),
            ("resource_namespace", violation.resource_namespace.as_str().into()),
        ];
        let (period, value) =
            (Period::Since(violation.created), Value::Number(violation.count.into()));
        let point = Point { metric: "Event", labels: &labels, period, value };
        let outcome = self.may_take().and_then(|()| {
            let meaning = violation.meaning(&self.cluster)?;
            check_names(&meaning.policy, "")?;
            self.push(&point, meaning)
        });
        self.tally(point.metric, outcome);
    }

    /// Starts a policy at zero, unless it has figures.
    pub fn declare(&mut self, policy: PolicyKey) {
        if check_names(&policy, "").is_ok() && !apiserver::is_own_probe(&policy) {
            self.declared.insert(policy);
        }
    }

    pub fn finish(mut self) -> (Reading, Rejections) {
        for stream in self.streams.values_mut() {
            let values = |series: &Series| Reverse(series.values_in(&self.values));
            stream.series.sort_unstable_by_key(|series| (series.id, values(series)));
            stream.series.dedup_by_key(|series| series.id);
        }
        let mut meanings: Vec<_> = self.meanings.into_iter().collect();
        meanings.sort_unstable_by_key(|(_, place)| *place);
        let reading = Reading {
            source: self.source,
            term: self.term,
            meanings: meanings.into_iter().map(|(meaning, _)| meaning).collect(),
            streams: self.streams,
            values: self.values,
            declared: self.declared,
            points: self.accepted,
        };
        (reading, self.rejections)
    }

    fn add_page(&mut self, producer: u64, process_start: Option<Micros>, page: &str) {
        (self.producer, self.process_start, self.last_stream) = (producer, process_start, None);
        // Even a page with no series shows that later ones are recent.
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
        let meaning = match kyverno::instrument(point.metric) {
            None => apiserver::meaning(&self.cluster, point)?,
            Some((engine, Shape::Gauge)) => {
                let policy = kyverno::policy(&self.cluster, engine, point).ok();
                let exists = point.value == Value::Number(1.0);
                policy.into_iter().filter(|_| exists).for_each(|policy| self.declare(policy));
                return Ok(());
            }
            Some((engine, _)) => match kyverno::overflow(&self.cluster, engine, point) {
                Some(overflow) => return self.push(point, overflow),
                None => kyverno::meaning(&self.cluster, engine, point, self.policies)?,
            },
        };
        if apiserver::is_own_probe(&meaning.policy) {
            return Ok(());
        }
        check_names(&meaning.policy, &meaning.rule)?;
        self.push(point, meaning)
    }

    fn push(&mut self, point: &Point<'_>, mut meaning: Meaning) -> Result<(), Malformed> {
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
        let blocks = !is_histogram && meaning.counts.contains(Count::Blocked);
        let namespace = if blocks { point.label("resource_namespace") } else { "" };
        Stat { policy: "-", namespace, ..Stat::default() }.check_names()?;

        let first = self.values.len() as u32;
        meaning.bounds = point.value.append_to(&mut self.values)?;
        meaning.witness = if is_histogram { Witness::Histogram } else { Witness::Counter };
        let (id, next) = (id_of_series(point, &meaning.bounds), self.meanings.len() as u32);
        if next as usize >= MAX_MEANINGS && !self.meanings.contains_key(&meaning) {
            self.values.truncate(first as usize);
            return Err(TOO_MANY);
        }
        let series = Series {
            id,
            start,
            meaning: *self.meanings.entry(meaning).or_insert(next),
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
                note_key(&[source, self.cluster.as_bytes(), numbers.as_flattened()])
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

/// The same in any order.
fn id_of_labels<'a>(labels: impl IntoIterator<Item = &'a Label<'a>>) -> u64 {
    let ids = labels.into_iter().map(|(name, value)| id_of(&[name.as_bytes(), value.as_bytes()]));
    ids.fold(0, u64::wrapping_add)
}

pub(super) fn micros(time: Duration) -> Micros {
    time.as_micros().try_into().unwrap_or(Micros::MAX)
}
