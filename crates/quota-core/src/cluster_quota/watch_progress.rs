//! What a replica's watches of objects have shown, and how far behind they may be.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::ledger::Reservation;
use crate::object::hash_uid;
use crate::usage_cache::{Changes, UsageCache};
use crate::{Kind, Now, Object, Subscription, SyncState, WatchEvent};

/// How long a deleted uid and the result of a consistent list are kept. Without either, another
/// list gives the same answer later.
const MEMORY: Duration = Duration::from_secs(45);
/// A pod is deleted in two writes, and with no grace period the first already ends its charge. Its
/// quota must not be given away before the second.
const LAPSE_DELAY_SECONDS: i64 = 5;

/// A consistent list of one kind in one namespace, which shows whether a watch is behind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct ConsistentList {
    pub kind: Kind,
    pub namespace: String,
}

/// One version of one object.
#[derive(Debug)]
pub(super) struct Version {
    pub(super) name: String,
    pub(super) uid: u64,
    pub(super) number: u64,
}

impl Version {
    /// The earliest that shows a reservation's request to be over.
    pub(super) fn after(reservation: &Reservation) -> Self {
        let Reservation { name, uid, old_resource_version, .. } = reservation;
        let number = old_resource_version.saturating_add(1);
        Self { name: name.clone(), uid: hash_uid(uid), number }
    }
}

#[derive(Debug)]
pub(super) struct Findings {
    pub(super) began: Instant,
    /// What the list held and the watch had not shown.
    pub(super) unseen: Vec<Version>,
}

#[derive(Debug, Default)]
pub(super) struct WatchProgress {
    pub(super) cache: UsageCache,
    lists_began: HashMap<Kind, Instant>,
    pub(super) departed: HashSet<u64>,
    departures: VecDeque<(Instant, u64)>,
    findings: HashMap<ConsistentList, Findings>,
}

impl WatchProgress {
    /// Returns the state of the kind if it changed.
    pub(super) fn update(
        &mut self,
        from: &Subscription,
        update: WatchEvent<Object>,
        now: Now,
        changes: &mut Changes,
    ) -> Option<SyncState> {
        if !self.cache.subscriptions().any(|current| current == from) {
            return None;
        }
        match &update {
            WatchEvent::ListStarted => _ = self.lists_began.insert(from.kind.clone(), now.instant),
            WatchEvent::Deleted(key) => {
                let index = self.cache.index(&from.kind);
                if let Some((uid, _)) = index.and_then(|it| it.identity(&key.namespace, &key.name))
                {
                    self.departed.insert(uid);
                    self.departures.push_back((now.instant, uid));
                }
            }
            _ => {}
        }
        self.cache.update(from, update, now.unix_seconds - LAPSE_DELAY_SECONDS, changes)
    }

    pub(super) fn lapse(&mut self, now: Now) -> Changes {
        self.cache.lapse(now.unix_seconds - LAPSE_DELAY_SECONDS)
    }

    pub(super) fn record(&mut self, list: ConsistentList, began: Instant, listed: Vec<Object>) {
        let version = |it: Object| Version { name: it.name, uid: it.uid, number: it.version };
        let unseen = listed.into_iter().map(version);
        let unseen = unseen.filter(|it| !self.has_shown(&list.kind, &list.namespace, it)).collect();
        self.findings.insert(list, Findings { began, unseen });
    }

    pub(super) fn forget_old(&mut self, now: Instant) {
        while let Some((_, uid)) = self.departures.pop_front_if(|(at, _)| *at + MEMORY <= now) {
            self.departed.remove(&uid);
        }
        self.findings.retain(|_, findings| findings.began + MEMORY > now);
    }

    /// Whether the count of a kind is at or past a version of an object.
    pub(super) fn has_shown(&self, kind: &Kind, namespace: &str, version: &Version) -> bool {
        self.cache.index(kind).is_some_and(|index| {
            let held = index.identity(namespace, &version.name);
            held.is_some_and(|(uid, number)| uid == version.uid && number >= version.number)
                || self.departed.contains(&version.uid)
        })
    }

    /// Whether the count holds what came of a reservation's request.
    pub(super) fn has_counted(&self, reservation: &Reservation) -> bool {
        self.has_shown(&reservation.kind(), &reservation.namespace, &Version::after(reservation))
    }

    /// The uid of the object that has this name.
    pub(super) fn uid_of(&self, kind: &Kind, namespace: &str, name: &str) -> Option<u64> {
        Some(self.cache.index(kind)?.identity(namespace, name)?.0)
    }

    /// The findings of a consistent list that began no earlier than `since`.
    pub(super) fn findings(&self, list: &ConsistentList, since: Instant) -> Option<&Findings> {
        self.findings.get(list).filter(|findings| findings.began >= since)
    }

    pub(super) fn was_listed_since(&self, kind: &Kind, since: Instant) -> bool {
        self.lists_began.get(kind).is_some_and(|began| *began >= since)
    }
}
