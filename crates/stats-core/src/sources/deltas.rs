//! Compares a collection with what is stored.

use std::collections::{BTreeMap, BTreeSet};

use super::baseline::{Baseline, KEPT, Series, Stream};
use super::kv_entry::{KvEntry, KvKey, kv_key};
use super::owners::{Ownership, SourceOwners};
use super::point::SeriesMapping;
use super::{Engine, Source};
use crate::increase::Increase;
use crate::observed::InstrumentKind;
use crate::violations::{Action, Witness};
use crate::window::MINUTE;
use crate::{Cause, Corrupt, Count, Micros, PolicyKey, PolicyRegistry, RuleFigures, Stored, Tally};

/// An increase that may have begun longer ago is added to the totals only.
const RECENT: Micros = 5 * MINUTE;
/// Bounds a stored row. Only replicas that look alike and restart in a loop could reach it.
const MAX_SERIES_IN_BASELINE: usize = 2_000_000;

/// The values of a source's series at one moment.
#[derive(Debug)]
pub struct Samples {
    pub(super) source: Source,
    pub(super) term: Micros,
    pub(super) mappings: Vec<SeriesMapping>,
    pub(super) streams: BTreeMap<KvKey, Stream>,
    pub(super) values: Vec<u64>,
    pub(super) declared: BTreeSet<PolicyKey>,
    pub(super) points: u64,
}

/// What a collection changes. The key-value entries and the journal must be committed together.
#[derive(Debug, Default)]
pub struct Deltas<'a> {
    pub kv_entries: Vec<KvEntry>,
    /// How many of the key-value entries are not stored yet.
    pub new_kv_entries: usize,
    /// A baseline has grown past its limit, so this must not be committed.
    pub too_large: bool,
    /// Increases that were left out, since another source speaks for their policy.
    pub shadowed: u64,
    rises: BTreeMap<(&'a PolicyKey, Cause), Tally>,
    /// What was lost, by the engine's overflow entry.
    losses: BTreeMap<&'a PolicyKey, Loss>,
}

/// What an engine's overflow hides from all of its policies.
#[derive(Debug, Default)]
struct Loss {
    counts: bool,
    /// At most this many refusals lack their namespace.
    namespaces: u64,
}

impl Samples {
    /// How many points were accepted.
    pub fn points(&self) -> u64 {
        self.points
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty() && self.declared.is_empty()
    }

    /// The key-value entries that [`deltas`](Self::deltas) needs.
    pub fn kv_keys(&self) -> Vec<KvKey> {
        self.contested_clusters()
            .into_iter()
            .map(owners_key)
            .chain(self.streams.keys().copied())
            .collect()
    }

    /// `stored` holds the values of [`kv_keys`](Self::kv_keys), in order.
    pub fn deltas(&self, stored: Vec<Option<Vec<u8>>>, now: Micros) -> Result<Deltas<'_>, Corrupt> {
        let (mut deltas, mut stored) = (Deltas::default(), stored.into_iter());
        let ownerships = self.claim(&mut deltas, &mut stored, now)?;
        let timed = self
            .mappings
            .iter()
            .filter(|mapping| mapping.instrument_kind == InstrumentKind::Histogram);
        let timed: BTreeSet<Engine> = timed.map(|mapping| mapping.engine).collect();

        for ((key, stream), stored) in self.streams.iter().zip(stored) {
            let old = stored.as_deref().map(Baseline::from_bytes).transpose()?.unwrap_or_default();
            let mut new = old.advance(stream, &self.values, |series, rise| {
                let mapping = &self.mappings[series.mapping as usize];
                let since = old.read_at.max(series.start);
                match ownerships[series.mapping as usize] {
                    Ownership::Shadowed => return deltas.shadowed += 1,
                    Ownership::Holds { other_counted_by, .. } if since < other_counted_by => {
                        deltas.shadowed += 1;
                        return deltas.mark_incomplete(mapping);
                    }
                    Ownership::Holds { .. } => deltas.add(mapping, series, rise, since, now),
                }
                if mapping.policy.is_overflow() {
                    deltas.lose(mapping, rise[0], timed.contains(&mapping.engine));
                }
            });
            if new != old || old.read_at.is_none_or(|read_at| now.saturating_sub(read_at) >= MINUTE)
            {
                new.read_at = Some(now);
                deltas.too_large |= new.len() > MAX_SERIES_IN_BASELINE;
                deltas.new_kv_entries += usize::from(stored.is_none());
                let expires = now + stream.kept;
                deltas.kv_entries.push(KvEntry { key: *key, expires, value: new.to_bytes() });
            }
        }
        Ok(deltas)
    }

    /// The journal of the deltas of these samples; empty if no figure changes.
    pub fn journal(
        &self,
        deltas: Deltas<'_>,
        registry: &mut PolicyRegistry,
        now: Micros,
    ) -> Vec<u8> {
        let mut journal = Vec::new();
        for key in &self.declared {
            if let Some(policy) = registry.declare(key, now) {
                Increase::quiet(policy, first_cause(key), zero()).append_to(&mut journal);
            }
        }
        for ((key, cause), tally) in deltas.rises {
            // A policy that is first seen in a scan has yet to refuse anything.
            if let Some(policy) = registry.declare(key, now) {
                Increase::quiet(policy, first_cause(key), zero()).append_to(&mut journal);
            }
            let policy = registry.resolve(key.names(), now);
            Increase { policy, cause, is_report: true, tally }.append_to(&mut journal);
        }
        for (overflow, loss) in deltas.losses {
            for (policy, key) in registry.beside(overflow) {
                for cause in Cause::ALL {
                    let tally = loss.as_tally(cause);
                    if loss.counts || cause == first_cause(key) {
                        Increase::quiet(policy, cause, tally).append_to(&mut journal);
                    }
                }
            }
        }
        journal
    }

    /// The clusters where two sources compete. Only Kyverno can be read in two ways.
    fn contested_clusters(&self) -> BTreeSet<&str> {
        let is_kyverno = matches!(self.source, Source::KyvernoPush | Source::KyvernoScrape);
        self.mappings
            .iter()
            .filter(|_| is_kyverno)
            .map(|mapping| &*mapping.policy.cluster)
            .collect()
    }

    /// For each series mapping, whether this source owns the policy.
    fn claim<'a>(
        &'a self,
        deltas: &mut Deltas<'a>,
        stored: &mut impl Iterator<Item = Option<Vec<u8>>>,
        now: Micros,
    ) -> Result<Vec<Ownership>, Corrupt> {
        let mut clusters = BTreeMap::new();
        for (cluster, stored) in self.contested_clusters().into_iter().zip(stored) {
            let old =
                stored.as_deref().map(SourceOwners::from_bytes).transpose()?.unwrap_or_default();
            deltas.new_kv_entries += usize::from(stored.is_none());
            clusters.insert(cluster, (old.clone(), old));
        }
        let ownerships = self.mappings.iter().map(|mapping| {
            let ownership = match clusters.get_mut(&*mapping.policy.cluster) {
                Some((owners, _)) if !mapping.policy.is_overflow() => {
                    owners.claim(mapping, self.source, self.term, now)
                }
                _ => Ownership::SOLE,
            };
            if matches!(ownership, Ownership::Holds { has_gap: true, .. }) {
                deltas.mark_incomplete(mapping);
            }
            ownership
        });
        let ownerships = ownerships.collect();
        for (cluster, (mut owners, _)) in clusters.into_iter().filter(|(_, (new, old))| new != old)
        {
            owners.forget_lapsed(now);
            let (key, value) = (owners_key(cluster), owners.to_bytes());
            deltas.kv_entries.push(KvEntry { key, expires: now + KEPT, value });
        }
        Ok(ownerships)
    }
}

impl<'a> Deltas<'a> {
    /// Keeps only the new baselines. Without the old ones, all that an engine ever counted looks new.
    pub fn discard_rises(&mut self) {
        for tally in self.rises.values_mut() {
            *tally = zero();
            tally.figures.observed.get_or_insert_default().incomplete = true;
        }
        self.losses.clear();
    }

    fn tally(&mut self, mapping: &'a SeriesMapping) -> &mut Tally {
        self.rises.entry((&mapping.policy, mapping.cause)).or_default()
    }

    fn mark_incomplete(&mut self, mapping: &'a SeriesMapping) {
        for policy in mapping.namesakes.iter().chain([&mapping.policy]) {
            let tally = self.rises.entry((policy, mapping.cause)).or_default();
            tally.figures.observed.get_or_insert_default().incomplete = true;
        }
    }

    /// `rise` happened at some time after `since`, if that is known.
    fn add(
        &mut self,
        mapping: &'a SeriesMapping,
        series: &Series,
        rise: &[u64],
        since: Option<Micros>,
        now: Micros,
    ) {
        let Some((&count, times)) = rise.split_first() else { return };
        if !mapping.namesakes.is_empty() {
            return self.mark_incomplete(mapping);
        }
        let tally = self.tally(mapping);
        let recent = tally.figures.observed.get_or_insert_default();
        let totals = tally.observed.get_or_insert_default();
        let observed = if since.is_some_and(|since| now.saturating_sub(since) <= RECENT) {
            &mut **recent
        } else {
            recent.has_backlog = true;
            &mut totals.backlog
        };
        observed.reach_back(since);
        observed.add(mapping.instrument_kind, mapping.counts, count);
        if let Some((&sum, buckets)) = times.split_first() {
            observed.phases[mapping.phase as usize].add(sum.into(), &mapping.bounds, buckets);
            if !mapping.rule.is_empty() {
                let blocked = if mapping.counts.contains(Count::Blocked) { count } else { 0 };
                let figures = RuleFigures { evaluations: count, blocked, nanos: sum.into() };
                totals.rules.add(&mapping.rule, figures);
            }
        }
        let has = |count| !series.namespace.is_empty() && mapping.counts.contains(count);
        if has(Count::Blocked) {
            totals.namespaces.add(&series.namespace, count);
        }
        for action in [Action::Warn, Action::Audit].into_iter().filter(|it| has(it.count())) {
            tally.add_namespace(action, Witness::Engine, &series.namespace, count);
        }
    }

    /// The counter overflows first, since it keeps the namespace. The histogram then still counts.
    fn lose(&mut self, overflow: &'a SeriesMapping, count: u64, has_histogram: bool) {
        let loss = self.losses.entry(&overflow.policy).or_default();
        loss.counts |= overflow.instrument_kind == InstrumentKind::Histogram || !has_histogram;
        if overflow.instrument_kind == InstrumentKind::Counter {
            loss.namespaces = loss.namespaces.saturating_add(count);
        }
    }
}

impl Loss {
    fn as_tally(&self, cause: Cause) -> Tally {
        let mut tally = Tally::default();
        tally.figures.observed.get_or_insert_default().incomplete = self.counts;
        if cause == Cause::Admission {
            tally.observed.get_or_insert_default().namespaces.lose(self.namespaces);
        }
        tally
    }
}

fn zero() -> Tally {
    let mut tally = Tally::default();
    tally.figures.observed = Some(Box::default());
    tally
}

/// A generating policy never runs at admission.
fn first_cause(key: &PolicyKey) -> Cause {
    match Engine::named(&key.engine) {
        Some(Engine::KyvernoGenerating) => Cause::BackgroundScan,
        _ => Cause::Admission,
    }
}

fn owners_key(cluster: &str) -> KvKey {
    kv_key(&[b"claims", cluster.as_bytes()])
}
