//! When each source was being read, so that a gap does not pass for a quiet time.

use prost::Message;

use super::{Record, RecordKind, tag};
use crate::{Corrupt, Engine, Micros, PolicyKey, Source, TimeRange};

/// Watched while any replica runs.
pub const AGGREGATOR: &str = "aggregator";
/// Watched when a client sends a violation. Its silence is no gap.
pub const CLIENTS: &str = "clients";
const MAX_SPANS: usize = 2000;

/// The times at which one source of one cluster was read.
#[derive(Clone, PartialEq, Message)]
pub struct Watched {
    #[prost(string, tag = "1")]
    pub cluster: String,
    #[prost(string, tag = "2")]
    pub source: String,
    /// The longest silence that is no gap.
    #[prost(int64, tag = "3")]
    tolerance: Micros,
    /// In order, and further apart than the tolerance.
    #[prost(message, repeated, tag = "4")]
    spans: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct Span {
    #[prost(int64, tag = "1")]
    first: Micros,
    #[prost(int64, tag = "2")]
    last: Micros,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub source: String,
    pub cluster: String,
    pub range: TimeRange,
}

/// What an answer about a range rests on.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The range that it really covers.
    pub range: TimeRange,
    pub watched: Vec<Watched>,
    /// What else it lacks, in words.
    pub notes: Vec<String>,
}

impl Watched {
    pub fn new(cluster: &str, source: &str, tolerance: Micros) -> Self {
        Self { cluster: cluster.into(), source: source.into(), tolerance, spans: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[must_use]
    pub fn at(mut self, time: Micros) -> Self {
        self.add(time);
        self
    }

    pub fn add(&mut self, time: Micros) {
        self.add_span(Span { first: time, last: time });
    }

    pub fn add_range(&mut self, range: TimeRange) {
        self.add_span(Span { first: range.since, last: range.until });
    }

    /// Takes in the spans of an earlier record of the same source.
    pub fn merge(&mut self, earlier: &Self) {
        earlier.spans.iter().for_each(|span| self.add_span(*span));
    }

    /// A sender's clock may be ahead.
    pub fn end_by(&mut self, now: Micros) {
        for span in std::mem::take(&mut self.spans) {
            self.add_span(Span { first: span.first.min(now), last: span.last.min(now) });
        }
    }

    fn add_span(&mut self, mut span: Span) {
        let tolerance = self.tolerance;
        let from = self.spans.partition_point(|it| it.last.saturating_add(tolerance) < span.first);
        let to = self.spans.partition_point(|it| it.first <= span.last.saturating_add(tolerance));
        for touched in self.spans.drain(from..to.max(from)) {
            span = Span { first: span.first.min(touched.first), last: span.last.max(touched.last) };
        }
        self.spans.insert(from, span);
        if self.spans.len() > MAX_SPANS {
            self.spans.remove(0);
        }
    }

    pub fn first(&self) -> Option<Micros> {
        self.spans.first().map(|it| it.first)
    }

    pub fn last(&self) -> Option<Micros> {
        self.spans.last().map(|it| it.last)
    }

    pub fn gaps(&self, range: TimeRange) -> Vec<TimeRange> {
        let (mut gaps, mut seen_until) = (Vec::new(), Micros::MIN);
        for span in &self.spans {
            gaps.push(TimeRange { since: seen_until, until: span.first });
            seen_until = span.last;
        }
        if seen_until.saturating_add(self.tolerance) < range.until {
            gaps.push(TimeRange { since: seen_until, until: range.until });
        }
        let within = |it: TimeRange| TimeRange {
            since: it.since.max(range.since),
            until: it.until.min(range.until),
        };
        gaps.into_iter().map(within).filter(|it| !it.is_empty()).collect()
    }

    pub fn id(&self) -> i64 {
        tag(&[&self.cluster, &self.source])
    }

    pub fn from_record(record: &Record) -> Result<Self, Corrupt> {
        Ok(Self::decode(&*record.value)?)
    }

    pub fn to_record(&self) -> Record {
        Record::new(RecordKind::Watched, self.id(), self.last().unwrap_or(0), self.encode_to_vec())
    }
}

impl Coverage {
    /// Nothing is known from before any source was read, or from after `now`.
    pub fn new(asked: TimeRange, watched: Vec<Watched>, now: Micros) -> Self {
        let began = watched.iter().filter_map(Watched::first).min().unwrap_or(now);
        let until = asked.until.min(now + 1);
        let range = TimeRange { since: asked.since.max(began).min(until), until };
        Self { range, watched, notes: Vec::new() }
    }

    pub fn of(&self, cluster: &str, source: &str) -> Option<&Watched> {
        self.watched.iter().find(|it| it.cluster == cluster && it.source == source)
    }

    /// Whether a source was read at any time in the range, in this cluster or else in any.
    pub fn has(&self, source: Source, cluster: Option<&str>) -> bool {
        let mut read = self.watched.iter().filter(|it| {
            it.source == source.name() && cluster.is_none_or(|cluster| cluster == it.cluster)
        });
        read.any(|it| it.gaps(self.range) != [self.range])
    }

    /// The gaps of the sources that `matter`, in order. A source's start within its tolerance is none.
    pub fn gaps(&self, matter: impl Fn(&Watched) -> bool) -> Vec<Gap> {
        let sources = self.watched.iter().filter(|it| it.source != CLIENTS && matter(it));
        let mut gaps = Vec::from_iter(sources.flat_map(|it| {
            let is_start = |gap: &TimeRange| {
                Some(gap.until) == it.first() && gap.until - gap.since <= it.tolerance
            };
            let gaps = it.gaps(self.range).into_iter().filter(move |gap| !is_start(gap));
            gaps.map(|range| Gap { source: it.source.clone(), cluster: it.cluster.clone(), range })
        }));
        gaps.sort_by_key(|it| it.range.since);
        gaps
    }
}

impl Gap {
    /// Whether a policy's figures lack what happened in it.
    pub fn affects(&self, policy: &PolicyKey) -> bool {
        let speaks =
            |source: &Source| Engine::named(&policy.engine).is_some_and(|it| source.speaks_for(it));
        let mut sources = Source::OF_FIGURES.into_iter().filter(speaks);
        self.source == AGGREGATOR
            || *self.cluster == *policy.cluster && sources.any(|it| it.name() == self.source)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_gaps_are_the_long_silences_in_whatever_order_the_times_come(
            mut times in prop::collection::vec(1..200i64, 1..30),
        ) {
            let mut halves = [(); 2].map(|()| Watched::new("", "audit", 10));
            times.iter().enumerate().for_each(|(at, time)| halves[at % 2].add(*time));
            let [mut all, other] = halves;
            all.merge(&other);
            times.sort_unstable();
            let silences = times.windows(2).filter(|it| it[1] - it[0] > 10).map(|it| (it[0], it[1]));
            let expected = [(0, times[0])].into_iter().chain(silences).chain([(times[times.len() - 1], 300)]);
            let gaps = all.gaps(TimeRange { since: 0, until: 300 }).into_iter().map(|it| (it.since, it.until));
            prop_assert_eq!(Vec::from_iter(gaps), Vec::from_iter(expected));
        }
    }
}
