//! Whether each source is being read, so that figures which stand still do not pass for quiet.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::collector::micros;
use super::kv_entry::{KvEntry, KvKey, kv_key};
use super::{Engine, Source};
use crate::window::MINUTE;
use crate::{Micros, PolicyKey, Stored};

/// How long a source that nobody reads any more is still shown as down.
const SHOWN_AFTER_LAPSE: Micros = 24 * 60 * MINUTE;

/// Each source's status, by cluster and source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Statuses(BTreeMap<(Box<str>, Source), Status>);

impl Stored for Statuses {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Status {
    problem: Option<String>,
    last_whole: Option<Micros>,
    /// The time by which the source should be read again.
    until: Micros,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceStatus {
    pub cluster: Box<str>,
    pub source: Source,
    /// Why the source is not being read in full.
    pub problem: Option<String>,
    pub last_whole: Option<Micros>,
}

impl Statuses {
    pub fn key() -> KvKey {
        kv_key(&[b"statuses"])
    }

    /// The outcome of one collection, which holds for `term`.
    pub fn record(
        &mut self,
        cluster: &str,
        source: Source,
        problem: Option<&str>,
        term: Duration,
        now: Micros,
    ) {
        self.0.retain(|_, status| status.is_shown(now));
        let key = (cluster.into(), source);
        let before = self.0.get(&key).and_then(|status| status.last_whole);
        let status = Status {
            problem: problem.map(|problem| format!("{problem:.500}")),
            last_whole: if problem.is_none() { Some(now) } else { before },
            until: now.saturating_add(micros(term)),
        };
        self.0.insert(key, status);
    }

    /// Forgets a cluster's sources but for those that are `read`.
    pub fn keep_only(&mut self, cluster: &str, read: &[Source]) {
        self.0.retain(|(of, source), _| **of != *cluster || read.contains(source));
    }

    pub fn is_up(&self, cluster: &str, source: Source, now: Micros) -> bool {
        self.0.get(&(cluster.into(), source)).is_some_and(|status| status.is_up(now))
    }

    /// Whether every source that speaks for a policy is down.
    pub fn is_behind(&self, policy: &PolicyKey, now: Micros) -> bool {
        let Some(engine) = Engine::named(&policy.engine) else { return false };
        let speakers = self.0.iter().filter(|((cluster, source), status)| {
            *cluster == policy.cluster && source.speaks_for(engine) && status.is_shown(now)
        });
        speakers.map(|(_, status)| status.is_up(now)).max() == Some(false)
    }

    pub fn list(&self, now: Micros) -> Vec<SourceStatus> {
        let shown = self.0.iter().filter(|(_, status)| status.is_shown(now));
        let describe = |((cluster, source), status): (&(Box<str>, Source), &Status)| {
            let lapse = (now > status.until).then(|| "nothing has been heard of it".into());
            let (problem, last_whole) = (status.problem.clone().or(lapse), status.last_whole);
            SourceStatus { cluster: cluster.clone(), source: *source, problem, last_whole }
        };
        shown.map(describe).collect()
    }

    pub fn to_kv_entry(&self) -> KvEntry {
        let last = self.0.values().map(|status| status.until).max().unwrap_or(0);
        let expires = last.saturating_add(SHOWN_AFTER_LAPSE);
        KvEntry { key: Self::key(), expires, value: self.to_bytes() }
    }
}

impl Status {
    fn is_up(&self, now: Micros) -> bool {
        self.problem.is_none() && now <= self.until
    }

    fn is_shown(&self, now: Micros) -> bool {
        now.saturating_sub(self.until) < SHOWN_AFTER_LAPSE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_secs(60);

    #[test]
    fn a_policy_is_behind_while_all_that_speak_for_it_fail_or_are_silent() {
        let (mut statuses, policy) = (Statuses::default(), Engine::Kyverno.key("a", "", "p"));
        statuses.record("a", Source::ApiServer, Some("down"), TERM, 0);
        statuses.record("b", Source::KyvernoScrape, Some("down"), TERM, 0);
        assert!(!statuses.is_behind(&policy, 0));

        statuses.record("a", Source::KyvernoScrape, Some("down"), TERM, 0);
        assert!(statuses.is_behind(&policy, 0));
        statuses.record("a", Source::KyvernoPush, None, TERM, 0);
        let times = [MINUTE, MINUTE + 1, MINUTE + SHOWN_AFTER_LAPSE];
        assert_eq!(times.map(|now| statuses.is_behind(&policy, now)), [false, true, false]);
    }

    #[test]
    fn a_failure_keeps_the_last_success_and_a_source_that_was_turned_off_goes() {
        let mut statuses = Statuses::default();
        statuses.record("", Source::ApiServer, None, TERM, 5);
        statuses.record("", Source::ApiServer, Some("forbidden"), TERM, 9);
        statuses.record("", Source::KyvernoScrape, None, TERM, 9);
        statuses.keep_only("", &[Source::ApiServer]);
        let [only] = &statuses.list(9)[..] else { panic!("{statuses:?}") };
        assert_eq!((only.problem.as_deref(), only.last_whole), (Some("forbidden"), Some(5)));
    }
}
