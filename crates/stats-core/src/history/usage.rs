//! What pods held, by the hour. One record has a day of one namespace or one quota, and like hours in a
//! row are stored once, so that a steady workload takes about a hundred bytes a day.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use super::{Record, RecordKind, tag, timed_id};
use crate::window::floor;
use crate::{Corrupt, DAY, HOUR, Micros, TimeRange};

/// The source whose [`Watched`](super::Watched) record says how far usage is stored.
pub const USAGE: &str = "usage";
/// Further workloads of a namespace's day add up under one name.
const MAX_WORKLOADS: usize = 1000;
const MAX_SERIES: usize = 10_000;
/// Tenants can make resources up. Past this many in a day, only standard and limited ones are kept.
const MAX_RESOURCES: usize = 200;
const STANDARD_RESOURCES: [&str; 3] = ["pods", "requests.cpu", "requests.memory"];
const OTHER_WORKLOADS: &str = "(others)";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Grouping {
    Quota,
    #[default]
    Namespace,
    Workload,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct UsageKey {
    pub cluster: String,
    pub namespace: String,
    pub quota: String,
    pub workload: String,
    pub resource: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Held {
    #[prost(double, tag = "1")]
    pub hours: f64,
    #[prost(double, tag = "2")]
    pub peak: f64,
    #[prost(double, optional, tag = "3")]
    pub limit: Option<f64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UsageDay {
    #[prost(string, tag = "1")]
    cluster: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(string, tag = "3")]
    quota: String,
    /// Days since 1970.
    #[prost(int64, tag = "4")]
    day: i64,
    /// What comes for an earlier time has been counted.
    #[prost(int64, tag = "5")]
    counted_until: Micros,
    #[prost(message, repeated, tag = "6")]
    series: Vec<Series>,
}

#[derive(Clone, PartialEq, Message)]
struct Series {
    /// Empty for the namespace or the quota as a whole.
    #[prost(string, tag = "1")]
    workload: String,
    #[prost(string, tag = "2")]
    resource: String,
    #[prost(message, repeated, tag = "3")]
    runs: Vec<Run>,
}

/// Hours of the day in a row, in each of which the same was held.
#[derive(Clone, Copy, PartialEq, Message)]
struct Run {
    #[prost(int64, tag = "1")]
    first: i64,
    #[prost(int64, tag = "2")]
    last: i64,
    #[prost(message, required, tag = "3")]
    held: Held,
}

impl Held {
    fn add(&mut self, later: Self) {
        *self = Self {
            hours: self.hours + later.hours,
            peak: self.peak.max(later.peak),
            limit: later.limit,
        };
    }

    /// Sums of the same amounts differ in their last digits.
    fn is_like(self, other: Self) -> bool {
        (self.hours - other.hours).abs() <= 1e-12 * self.hours
            && (self.peak, self.limit) == (other.peak, other.limit)
    }
}

impl Series {
    /// Only a finished hour joins the run before it, so the last run is always one hour.
    fn add(&mut self, hour: i64, held: Held) {
        match &mut self.runs[..] {
            [.., last] if last.first == hour => return last.held.add(held),
            [.., run, last] if run.last + 1 == last.first && run.held.is_like(last.held) => {
                run.last = last.last;
                self.runs.pop();
            }
            _ => {}
        }
        self.runs.push(Run { first: hour, last: hour, held });
    }
}

impl UsageDay {
    /// The empty day that a key's usage at `time` belongs in.
    pub fn of(key: &UsageKey, time: Micros) -> Self {
        let UsageKey { cluster, namespace, quota, .. } = key.clone();
        Self { cluster, namespace, quota, day: time.div_euclid(DAY), ..Self::default() }
    }

    pub fn id(&self) -> i64 {
        timed_id(self.day, tag(&[&self.cluster, &self.namespace, &self.quota]))
    }

    /// Adds all of a range's usage, unless that has been counted. The range lies within one hour.
    pub fn add(&mut self, range: TimeRange, usage: Vec<(UsageKey, Held)>) {
        if range.since < self.counted_until {
            return;
        }
        self.counted_until = range.until;
        let mut workloads = BTreeSet::from_iter(self.series.iter().map(|it| it.workload.clone()));
        let mut resources = BTreeSet::from_iter(self.series.iter().map(|it| it.resource.clone()));
        let mut all = BTreeMap::from_iter(
            self.series.drain(..).map(|it| ((it.workload.clone(), it.resource.clone()), it)),
        );
        for (UsageKey { mut workload, resource, .. }, held) in usage {
            if resources.len() < MAX_RESOURCES
                || held.limit.is_some()
                || STANDARD_RESOURCES.contains(&&*resource)
            {
                resources.insert(resource.clone());
            } else if !resources.contains(&resource) {
                continue;
            }
            let is_over = workloads.len() > MAX_WORKLOADS && !workloads.contains(&workload)
                || all.len() >= MAX_SERIES
                    && !all.contains_key(&(workload.clone(), resource.clone()));
            if is_over && !workload.is_empty() {
                workload = OTHER_WORKLOADS.into();
            }
            workloads.insert(workload.clone());
            let new =
                Series { workload: workload.clone(), resource: resource.clone(), runs: Vec::new() };
            all.entry((workload, resource))
                .or_insert(new)
                .add(range.since.rem_euclid(DAY) / HOUR, held);
        }
        self.series = all.into_values().collect();
    }

    pub fn from_record(record: &Record) -> Result<Self, Corrupt> {
        Ok(Self::decode(&*record.value)?)
    }

    /// All have one owner, so that the oldest days go first and no sum loses only some namespaces.
    pub fn to_record(&self) -> Record {
        let by = if self.quota.is_empty() { Grouping::Namespace } else { Grouping::Quota };
        let record = Record::new(
            RecordKind::Usage,
            self.id(),
            (self.day + 1) * DAY - 1,
            self.encode_to_vec(),
        );
        let quota = if self.quota.is_empty() { 0 } else { tag(&[&self.quota]) };
        Record {
            first: self.day * DAY,
            tags: [by.tag(), tag(&[&self.namespace]), quota, 0],
            ..record
        }
    }
}

impl Grouping {
    /// The first tag of the records that it is added up from. Then come the namespace and the quota.
    pub fn tag(self) -> i64 {
        if self == Self::Quota { 1 } else { 2 }
    }
}

/// One page of sums. Only the keys of that page are held, however many there are.
#[derive(Default)]
pub struct UsageSums {
    pub by: Grouping,
    /// Whole hours.
    pub range: TimeRange,
    pub namespace: Option<String>,
    pub quota: Option<String>,
    pub resource: Option<String>,
    /// The length of the periods, if they are wanted: an hour or a day.
    pub step: Option<Micros>,
    pub after: Option<UsageKey>,
    pub most: usize,
    pub sums: BTreeMap<UsageKey, UsageSum>,
}

#[derive(Debug, Default)]
pub struct UsageSum {
    pub held: Held,
    /// By their starts.
    pub periods: BTreeMap<Micros, Held>,
}

impl Held {
    /// The limit stays the latest.
    fn add_earlier(&mut self, earlier: Self, hours: i64) {
        self.add(Self { hours: earlier.hours * hours as f64, limit: self.limit, ..earlier });
    }
}

impl UsageSums {
    /// Takes the days latest first, so that the limit is the latest.
    pub fn add(&mut self, day: UsageDay) {
        let is_wanted = day.quota.is_empty() != (self.by == Grouping::Quota)
            && self.namespace.as_ref().is_none_or(|it| *it == day.namespace)
            && self.quota.as_ref().is_none_or(|it| *it == day.quota);
        let [first, last] =
            [self.range.since, self.range.until - 1].map(|it| it.div_euclid(HOUR) - 24 * day.day);
        for Series { workload, resource, runs } in day.series.into_iter().filter(|_| is_wanted) {
            if workload.is_empty() == (self.by == Grouping::Workload)
                || self.resource.as_ref().is_some_and(|it| *it != resource)
            {
                continue;
            }
            let key = UsageKey {
                cluster: day.cluster.clone(),
                namespace: day.namespace.clone(),
                quota: day.quota.clone(),
                workload,
                resource,
            };
            for run in runs.iter().rev().filter(|_| Some(&key) > self.after.as_ref()) {
                let hours = run.first.max(first)..run.last.min(last) + 1;
                if hours.is_empty() {
                    continue;
                }
                let none = Held { limit: run.held.limit, ..Held::default() };
                let sum = self
                    .sums
                    .entry(key.clone())
                    .or_insert(UsageSum { held: none, ..UsageSum::default() });
                sum.held.add_earlier(run.held, hours.end - hours.start);
                for (step, hour) in
                    self.step.into_iter().flat_map(|step| hours.clone().map(move |it| (step, it)))
                {
                    let start = floor(day.day * DAY + hour * HOUR, step);
                    sum.periods.entry(start).or_insert(none).add_earlier(run.held, 1);
                }
            }
            if self.sums.len() > self.most {
                self.sums.pop_last();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const STEP: Micros = HOUR / 4;

    fn key(workload: &str) -> UsageKey {
        UsageKey {
            namespace: "shop".into(),
            workload: workload.into(),
            resource: "pods".into(),
            ..UsageKey::default()
        }
    }

    /// Each quarter of an hour is reported twice.
    fn day_of(levels: &[u8]) -> UsageDay {
        let mut day = UsageDay::of(&key(""), DAY);
        for (step, level) in (0..).zip(levels).flat_map(|it| [it, it]) {
            let held =
                Held { hours: f64::from(*level) / 4.0, peak: f64::from(*level), limit: None };
            day.add(
                TimeRange { since: DAY + step * STEP, until: DAY + (step + 1) * STEP },
                vec![(key(""), held), (key("a"), held)],
            );
        }
        UsageDay::from_record(&day.to_record()).unwrap()
    }

    #[test]
    fn a_steady_day_is_stored_as_two_runs() {
        assert!(day_of(&[3; 96]).series.iter().all(|it| it.runs.len() == 2));
    }

    #[test]
    fn ever_new_resources_and_workloads_leave_a_day_bounded() {
        let mut day = UsageDay::of(&key(""), DAY);
        for step in 0..8 {
            let usage = (0..4000).map(|it| {
                let resource = format!("requests.example.com/{}", step * 100 + it % 100);
                (UsageKey { resource, ..key(&format!("{step}-{}", it / 40)) }, Held::default())
            });
            let range = TimeRange { since: DAY + step * STEP, until: DAY + (step + 1) * STEP };
            day.add(range, usage.chain([(key(""), Held::default())]).collect());
        }
        assert!(day.series.len() <= MAX_SERIES + MAX_RESOURCES, "{}", day.series.len());
        assert!(day.series.iter().any(|it| it.resource == "pods"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn any_range_sums_to_what_was_reported_once(
            levels in prop::collection::vec(prop_oneof![9 => Just(2_u8), 1 => 0..9_u8], 96),
            (first, hours) in (0..24_usize, 1..30_usize),
        ) {
            let range = TimeRange { since: DAY + first as i64 * HOUR, until: DAY + (first + hours) as i64 * HOUR };
            let mut sums = UsageSums { by: Grouping::Workload, range, step: Some(HOUR), most: 9, ..UsageSums::default() };
            sums.add(day_of(&levels));
            let within = || levels.iter().skip(4 * first).take(4 * hours).map(|it| f64::from(*it));
            let expected = Held { hours: within().sum::<f64>() / 4.0, peak: within().fold(0.0, f64::max), limit: None };
            let (sum, hourly) = (&sums.sums[&key("a")], Vec::from_iter(within()));
            prop_assert_eq!((sums.sums.len(), sum.held), (1, expected));
            prop_assert_eq!(sum.periods.keys().next(), Some(&range.since));
            let each = hourly.chunks(4).map(|it| it.iter().sum::<f64>() / 4.0);
            prop_assert_eq!(Vec::from_iter(sum.periods.values().map(|it| it.hours)), Vec::from_iter(each));
        }
    }
}
