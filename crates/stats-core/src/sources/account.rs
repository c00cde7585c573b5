//! Compares a reading with what is stored.

use std::collections::{BTreeMap, BTreeSet};

use super::baseline::{Baseline, Series, Stream};
use super::claims::{Claims, Standing};
use super::collector::KEPT;
use super::note::{Note, NoteKey, note_key};
use super::point::Meaning;
use super::{Engine, Source};
use crate::increase::Increase;
use crate::observed::Witness;
use crate::window::MINUTE;
use crate::{Cause, Corrupt, Count, Directory, Micros, PolicyKey, RuleFigures, Stored, Tally};

/// A rise that may have begun longer ago is added to the totals only.
const RECENT: Micros = 5 * MINUTE;
/// Bounds a stored row. Only replicas that look alike and restart in a loop could reach it.
const MAX_SERIES_IN_BASELINE: usize = 2_000_000;

/// The values of a source's series at one moment.
#[derive(Debug)]
pub struct Reading {
    pub(super) source: Source,
    pub(super) term: Micros,
    pub(super) meanings: Vec<Meaning>,
    pub(super) streams: BTreeMap<NoteKey, Stream>,
    pub(super) values: Vec<u64>,
    pub(super) declared: BTreeSet<PolicyKey>,
    pub(super) points: u64,
}

/// What a reading changes. The notes and the journal must be committed together.
#[derive(Debug, Default)]
pub struct Account<'a> {
    pub notes: Vec<Note>,
    /// How many of the notes are not stored yet.
    pub new_notes: usize,
    /// A baseline has grown past its limit, so this must not be committed.
    pub too_large: bool,
    /// Rises that were left out, since another source speaks for their policy.
    pub shadowed: u64,
    rises: BTreeMap<(&'a PolicyKey, Cause), Tally>,
    /// By the engine's overflow entry.
    losses: BTreeMap<&'a PolicyKey, Loss>,
}

/// What an engine's overflow hides from all of its policies.
#[derive(Debug, Default)]
struct Loss {
    counts: bool,
    /// At most this many refusals lack their namespace.
    namespaces: u64,
}

impl Reading {
    /// How many points were accepted.
    pub fn points(&self) -> u64 {
        self.points
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty() && self.declared.is_empty()
    }

    /// The notes that [`account`](Self::account) needs.
    pub fn note_keys(&self) -> Vec<NoteKey> {
        self.claimed_clusters()
            .into_iter()
            .map(claims_key)
            .chain(self.streams.keys().copied())
            .collect()
    }

    /// `stored` holds the values of [`note_keys`](Self::note_keys), in order.
    pub fn account(
        &self,
        stored: Vec<Option<Vec<u8>>>,
        now: Micros,
    ) -> Result<Account<'_>, Corrupt> {
        let (mut account, mut stored) = (Account::default(), stored.into_iter());
        let standings = self.claim(&mut account, &mut stored, now)?;
        let timed = self.meanings.iter().filter(|meaning| meaning.witness == Witness::Histogram);
        let timed: BTreeSet<Engine> = timed.map(|meaning| meaning.engine).collect();

        for ((key, stream), stored) in self.streams.iter().zip(stored) {
            let old = stored.as_deref().map(Baseline::from_bytes).transpose()?.unwrap_or_default();
            let mut new = old.advance(stream, &self.values, |series, rise| {
                let meaning = &self.meanings[series.meaning as usize];
                let since = old.read_at.max(series.start);
                match standings[series.meaning as usize] {
                    Standing::Shadowed => return account.shadowed += 1,
                    Standing::Holds { other_counted_by, .. } if since < other_counted_by => {
                        account.shadowed += 1;
                        return account.mark_incomplete(meaning);
                    }
                    Standing::Holds { .. } => account.add(meaning, series, rise, since, now),
                }
                if meaning.policy.is_overflow() {
                    account.lose(meaning, rise[0], timed.contains(&meaning.engine));
                }
            });
            if new != old || old.read_at.is_none_or(|read_at| now.saturating_sub(read_at) >= MINUTE)
            {
                new.read_at = Some(now);
                account.too_large |= new.len() > MAX_SERIES_IN_BASELINE;
                account.new_notes += usize::from(stored.is_none());
                let expires = now + stream.kept;
                account.notes.push(Note { key: *key, expires, value: new.to_bytes() });
            }
        }
        Ok(account)
    }

    /// The journal of an account of this reading; empty if no figure changes.
    pub fn journal(&self, account: Account<'_>, directory: &mut Directory, now: Micros) -> Vec<u8> {
        let mut journal = Vec::new();
        for key in &self.declared {
            if let Some(policy) = directory.declare(key, now) {
                Increase::quiet(policy, first_cause(key), zero()).append_to(&mut journal);
            }
        }
        for ((key, cause), tally) in account.rises {
            // A policy that is first seen in a scan has yet to refuse anything.
            if let Some(policy) = directory.declare(key, now) {
                Increase::quiet(policy, first_cause(key), zero()).append_to(&mut journal);
            }
            let policy = directory.resolve(key.names(), now);
            Increase { policy, cause, is_report: true, tally }.append_to(&mut journal);
        }
        for (overflow, loss) in account.losses {
            for (policy, key) in directory.beside(overflow) {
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

    /// Only Kyverno can be read in two ways.
    fn claimed_clusters(&self) -> BTreeSet<&str> {
        let is_kyverno = matches!(self.source, Source::KyvernoPush | Source::KyvernoScrape);
        self.meanings
            .iter()
            .filter(|_| is_kyverno)
            .map(|meaning| &*meaning.policy.cluster)
            .collect()
    }

    /// This source's standing for each meaning.
    fn claim<'a>(
        &'a self,
        account: &mut Account<'a>,
        stored: &mut impl Iterator<Item = Option<Vec<u8>>>,
        now: Micros,
    ) -> Result<Vec<Standing>, Corrupt> {
        let mut clusters = BTreeMap::new();
        for (cluster, stored) in self.claimed_clusters().into_iter().zip(stored) {
            let old = stored.as_deref().map(Claims::from_bytes).transpose()?.unwrap_or_default();
            account.new_notes += usize::from(stored.is_none());
            clusters.insert(cluster, (old.clone(), old));
        }
        let standings = self.meanings.iter().map(|meaning| {
            let standing = match clusters.get_mut(&*meaning.policy.cluster) {
                Some((claims, _)) if !meaning.policy.is_overflow() => {
                    claims.claim(meaning, self.source, self.term, now)
                }
                _ => Standing::UNRIVALLED,
            };
            if matches!(standing, Standing::Holds { has_gap: true, .. }) {
                account.mark_incomplete(meaning);
            }
            standing
        });
        let standings = standings.collect();
        for (cluster, (mut claims, _)) in clusters.into_iter().filter(|(_, (new, old))| new != old)
        {
            claims.forget_lapsed(now);
            let (key, value) = (claims_key(cluster), claims.to_bytes());
            account.notes.push(Note { key, expires: now + KEPT, value });
        }
        Ok(standings)
    }
}

impl<'a> Account<'a> {
    fn tally(&mut self, meaning: &'a Meaning) -> &mut Tally {
        self.rises.entry((&meaning.policy, meaning.cause)).or_default()
    }

    fn mark_incomplete(&mut self, meaning: &'a Meaning) {
        self.tally(meaning).figures.observed.get_or_insert_default().incomplete = true;
    }

    /// `rise` happened at some time after `since`, if that is known.
    fn add(
        &mut self,
        meaning: &'a Meaning,
        series: &Series,
        rise: &[u64],
        since: Option<Micros>,
        now: Micros,
    ) {
        let Some((&count, times)) = rise.split_first() else { return };
        let tally = self.tally(meaning);
        let recent = tally.figures.observed.get_or_insert_default();
        let totals = tally.observed.get_or_insert_default();
        let observed = if since.is_some_and(|since| now.saturating_sub(since) <= RECENT) {
            &mut **recent
        } else {
            recent.has_backlog = true;
            &mut totals.backlog
        };
        observed.reach_back(since);
        observed.add(meaning.witness, meaning.counts, count);
        if let Some((&sum, buckets)) = times.split_first() {
            observed.phases[meaning.phase as usize].add(sum.into(), &meaning.bounds, buckets);
            if !meaning.rule.is_empty() {
                let blocked = if meaning.counts.contains(Count::Blocked) { count } else { 0 };
                let figures = RuleFigures { evaluations: count, blocked, nanos: sum.into() };
                totals.rules.add(&meaning.rule, figures);
            }
        }
        if !series.namespace.is_empty() {
            totals.namespaces.add(&series.namespace, count);
        }
    }

    /// The counter overflows first, since it keeps the namespace. The histogram then still counts.
    fn lose(&mut self, overflow: &'a Meaning, count: u64, has_histogram: bool) {
        let loss = self.losses.entry(&overflow.policy).or_default();
        loss.counts |= overflow.witness == Witness::Histogram || !has_histogram;
        if overflow.witness == Witness::Counter {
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

fn claims_key(cluster: &str) -> NoteKey {
    note_key(&[b"claims", cluster.as_bytes()])
}
