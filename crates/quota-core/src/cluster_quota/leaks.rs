//! The namespaces whose reservations expire again and again: a retry loop against a later refusal.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

const LONGEST_RESTRAINT: Duration = Duration::from_secs(300);
/// A pause of so many lifetimes, while it was free to reserve, ends a namespace's run of expiries.
const FORGIVEN_AFTER: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct Leaks(HashMap<String, Leak>);

#[derive(Debug)]
struct Leak {
    began: Instant,
    last: Instant,
}

impl Leak {
    /// The restraint lasts as long as the leak has, so that a loop which goes on gets ever fewer
    /// turns.
    fn restrained_until(&self, lifetime: Duration) -> Instant {
        let run = self.last.saturating_duration_since(self.began);
        self.last + if run < lifetime { Duration::ZERO } else { run.min(LONGEST_RESTRAINT) }
    }
}

impl Leaks {
    /// A reservation of this namespace has expired.
    pub(super) fn note(&mut self, namespace: &str, now: Instant) {
        self.0.entry(namespace.into()).or_insert(Leak { began: now, last: now }).last = now;
    }

    pub(super) fn restrained(&mut self, lifetime: Duration, now: Instant) -> BTreeSet<String> {
        self.0.retain(|_, leak| now < leak.restrained_until(lifetime) + FORGIVEN_AFTER * lifetime);
        let restrained = self.0.iter().filter(|(_, leak)| now < leak.restrained_until(lifetime));
        restrained.map(|(namespace, _)| namespace.clone()).collect()
    }
}
