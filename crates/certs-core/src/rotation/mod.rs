//! Replaces a Signer's CA so that holders of old and new certificates always trust each other.
//!
//! ```text
//! Steady ─► Publishing ─► Retiring ─► Steady
//!           the next CA   it signs; the old one is trusted
//!           is trusted    until its last certificate has expired
//! ```
//!
//! A [`Rotation`] is stored before anything acts on it, so any replica can go on from it.
//!
//! At most 32 CAs retire at once; another switch waits. A CA's id is the first 16 hex digits of the
//! SHA-256 of its SubjectPublicKeyInfo.

mod stored_ca;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::stored_ca::{StoredCa, StoredKey};
use crate::ca::certificate::short_digest;

/// Covers signatures that were under way at the switch, and clocks that differ.
const RETIREMENT_MARGIN: Duration = Duration::from_mins(5);
/// With this many, the next CA waits until one has been dropped.
const MAX_RETIRED: usize = 32;
const MAX_DELETED_SIGNERS: usize = 100;
/// Fits a key of a Secret, and the name of a field manager.
const MAX_STEM_BYTES: usize = 100;

/// What a Signer asks of its CAs.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub source: Source,
    /// The longest lifetime of a certificate.
    pub longest: Duration,
    /// How long a published bundle takes to reach every client.
    pub delay: Duration,
    /// The id of a managed CA that is to be replaced ahead of its time.
    pub rotate: Option<String>,
    /// The ids of CAs that are dropped at once.
    pub distrusted: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Managed {
        lifetime: Duration,
    },
    Provided(StoredCa),
    /// The Signer or its CA is at fault, so no CA is added or switched to.
    Unavailable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Steady,
    Publishing,
    Retiring,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    pub signing: Option<StoredCa>,
    /// The longest lifetime that `signing` has been allowed to give. It must give no longer one.
    pub longest_seconds: u64,
    pub next: Option<Next>,
    pub retired: Vec<Retired>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Next {
    pub ca: StoredCa,
    added: Timestamp,
    /// When every bundle was first seen to hold it.
    published: Option<Timestamp>,
}

/// A CA that is trusted and signs no more. Its key is gone.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Retired {
    pub id: String,
    anchor: String,
    pub until: Timestamp,
}

impl Goal {
    pub fn trusts(&self, id: &str) -> bool {
        !self.distrusted.iter().any(|it| it == id)
    }

    /// A managed CA is replaced at half of its life, and must then outlast a delay and a certificate.
    pub fn shortest_ca_lifetime(longest: Duration, delay: Duration) -> Duration {
        (longest + delay) * 2
    }
}

impl Rotation {
    /// The state that is due at `now`. `is_published` says whether this state's bundle is everywhere.
    pub fn advance<E>(
        &self,
        goal: &Goal,
        is_published: bool,
        now: Timestamp,
        generate: impl FnOnce(Duration) -> Result<StoredCa, E>,
    ) -> Result<Self, E> {
        let mut new = self.clone();
        if let Some(next) = new.next.as_mut().filter(|_| is_published) {
            next.published.get_or_insert(now);
        }
        new.signing.take_if(|ca| !goal.trusts(&ca.id));
        new.next.take_if(|next| !goal.trusts(&next.ca.id) || next.ca.not_after <= now);
        new.retired.retain(|old| goal.trusts(&old.id) && now < old.until);
        match &goal.source {
            Source::Provided(ca) if goal.trusts(&ca.id) && now < ca.not_after => {
                new.follow(ca, now)
            }
            Source::Provided(_) | Source::Unavailable => return Ok(new),
            Source::Managed { lifetime } => {
                new.next.take_if(|next| !next.ca.is_managed);
                if new.next.is_none() && new.renewal_time(goal).is_none_or(|due| due <= now) {
                    new.next = Some(Next { ca: generate(*lifetime)?, added: now, published: None });
                }
            }
        }
        if new.switch_time(goal).is_some_and(|due| due <= now) {
            new.switch(now);
        }
        new.longest_seconds = new.longest_seconds.max(goal.longest.as_secs());
        Ok(new)
    }

    pub fn phase(&self) -> Phase {
        match (&self.next, &self.retired[..]) {
            (Some(_), _) => Phase::Publishing,
            (None, []) => Phase::Steady,
            (None, _) => Phase::Retiring,
        }
    }

    /// When time alone next changes the state.
    pub fn next_step(&self, goal: &Goal) -> Option<Timestamp> {
        let step =
            if self.next.is_some() { self.switch_time(goal) } else { self.renewal_time(goal) };
        self.retired.iter().map(|old| old.until).chain(step).min()
    }

    /// What clients must trust, in PEM.
    pub fn bundle(&self, goal: &Goal) -> String {
        let live = self.signing.iter().chain(self.next.as_ref().map(|next| &next.ca));
        let all = (live.map(|ca| (&ca.id, &ca.anchor)))
            .chain(self.retired.iter().map(|old| (&old.id, &old.anchor)));
        let mut anchors =
            Vec::from_iter(all.filter(|(id, _)| goal.trusts(id)).map(|(_, pem)| pem.as_str()));
        // Sorted, so that a switch rewrites no bundle.
        anchors.sort_unstable();
        anchors.dedup();
        anchors.concat()
    }

    /// Whether nothing in it is of use any more.
    pub fn has_expired(&self, now: Timestamp) -> bool {
        let live = self.signing.iter().chain(self.next.as_ref().map(|next| &next.ca));
        let ends = live.map(|ca| ca.not_after).chain(self.retired.iter().map(|old| old.until));
        ends.max().is_none_or(|end| end <= now)
    }

    fn follow(&mut self, ca: &StoredCa, now: Timestamp) {
        if self.signing.as_ref().is_some_and(|old| old.id == ca.id && old.anchor == ca.anchor) {
            (self.signing, self.next) = (Some(ca.clone()), None);
        } else if self.next.as_ref().is_none_or(|next| next.ca != *ca) {
            self.next = Some(Next { ca: ca.clone(), added: now, published: None });
        }
    }

    /// When a managed CA gets its successor.
    fn renewal_time(&self, goal: &Goal) -> Option<Timestamp> {
        let (Source::Managed { lifetime }, Some(ca)) = (&goal.source, &self.signing) else {
            return None;
        };
        if !ca.is_managed || goal.rotate.as_ref() == Some(&ca.id) {
            return Some(ca.not_before);
        }
        // By its own life and by the wanted one, since the Signer may have changed since.
        let life = ca.not_after.duration_since(ca.not_before).unsigned_abs();
        let half = after(ca.not_before, life.min(*lifetime) / 2);
        Some(half.min(before(ca.not_after, goal.longest + goal.delay)))
    }

    fn switch_time(&self, goal: &Goal) -> Option<Timestamp> {
        let next = self.next.as_ref()?;
        let Some(old) = &self.signing else { return Some(Timestamp::MIN) };
        if self.retired.len() >= MAX_RETIRED {
            return Some(old.not_after);
        }
        if old.anchor == next.ca.anchor {
            return Some(next.added);
        }
        // A namespace that refuses the bundle may hold up the switch only while that harms no other.
        let at_last = || before(old.not_after, goal.longest).max(after(next.added, goal.delay));
        Some(next.published.map_or_else(at_last, |at| after(at, goal.delay)).min(old.not_after))
    }

    fn switch(&mut self, now: Timestamp) {
        let last_expiry =
            after(after(now, Duration::from_secs(self.longest_seconds)), RETIREMENT_MARGIN);
        if let Some(StoredCa { id, anchor, not_after, .. }) = self.signing.take()
            && now < not_after
        {
            self.retired.push(Retired { id, anchor, until: last_expiry.min(not_after) });
        }
        (self.signing, self.longest_seconds) = (self.next.take().map(|next| next.ca), 0);
    }
}

/// Whether to erase a deleted Signer's rotation, given those of all deleted Signers. They share one
/// Secret with the others, and must not fill it.
pub fn is_surplus<'a>(one: &Rotation, deleted: impl Iterator<Item = &'a Rotation>) -> bool {
    fn age(rotation: &Rotation) -> Option<(Timestamp, &str)> {
        rotation.signing.as_ref().map(|ca| (ca.not_before, ca.id.as_str()))
    }
    deleted.filter(|other| age(other) > age(one)).count() >= MAX_DELETED_SIGNERS
}

/// A signer name as part of a key in a Secret or a ConfigMap: `example.com_workloads`.
pub fn file_stem(signer_name: &str) -> String {
    let stem = signer_name.replace('/', "_");
    if stem.len() <= MAX_STEM_BYTES {
        return stem;
    }
    format!("{stem:.80}_{}", short_digest(signer_name.as_bytes()))
}

fn after(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}

fn before(time: Timestamp, span: Duration) -> Timestamp {
    time.checked_sub(span).unwrap_or(Timestamp::MIN)
}
