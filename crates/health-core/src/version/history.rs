//! The versions that a cluster has run, newest first.

use serde_json::{Value, json};

use super::Release;
use crate::UnixSeconds;
use crate::json::{list, time};

const MAX_ENTRIES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) release: Release,
    pub(super) completed: bool,
    pub(super) started: Option<UnixSeconds>,
    pub(super) ended: Option<UnixSeconds>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(Vec<Entry>);

impl History {
    /// Reads a list in the form of a ClusterVersion's `status.history`.
    pub fn read(entries: &Value) -> Self {
        let entry = |value: &Value| Entry {
            release: Release::read(value),
            completed: value["state"] == "Completed",
            started: time(&value["startedTime"]),
            ended: time(&value["completionTime"]),
        };
        Self(list(entries).iter().map(entry).collect())
    }

    /// What [`read`](Self::read) reads.
    pub fn to_json(&self) -> Value {
        let stamp = |time: Option<UnixSeconds>| jiff::Timestamp::from_second(time?).ok();
        let entry = |entry: &Entry| {
            json!({
                "version": entry.release.version,
                "state": if entry.completed { "Completed" } else { "Partial" },
                "startedTime": stamp(entry.started),
                "completionTime": stamp(entry.ended),
            })
        };
        self.0.iter().map(entry).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that the API server says `version`; `settled` if it has said nothing else for a while.
    /// During an upgrade old and new servers answer in turn, so only a settled version completes,
    /// and only a settled return to the old one is a rollback.
    pub fn observe(&mut self, version: &str, settled: bool, now: UnixSeconds) {
        let is_seen = |entry: &Entry| entry.release.version == version;
        let completed = settled || self.0.is_empty();
        let ended = completed.then_some(now);
        if let Some(newest) = self.0.first_mut().filter(|newest| is_seen(newest)) {
            if settled && !newest.completed {
                (newest.completed, newest.ended) = (true, ended);
            }
        } else if settled || !self.0.iter().find(|entry| entry.completed).is_some_and(is_seen) {
            let release = Release { version: version.into(), ..Release::default() };
            self.0.insert(0, Entry { release, completed, started: Some(now), ended });
        }
        if self.0.len() > MAX_ENTRIES {
            // The oldest stays, as it is the `initial` row.
            self.0.drain(MAX_ENTRIES - 1..self.0.len() - 1);
        }
    }

    pub(super) fn entries(&self) -> &[Entry] {
        &self.0
    }
}
