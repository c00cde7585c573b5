//! What each replica's watches show it, and when.

use serde_json::json;

use super::Flaw;
use super::cluster::{Cluster, FULL, QUOTAS};
use super::replicas::Process;
use crate::cluster_quota::tests::{CPU, Pod, labelled, quota_spec, resource_quota};
use crate::cluster_quota::{MemberStorage, QuotaSpec};
use crate::{ObjectKey, WatchEvent};

impl Cluster {
    pub(super) fn start_process(&self) -> Process {
        let mut process = Process::default();
        for (quota, limit) in QUOTAS {
            let spec = QuotaSpec {
                was_counted: true,
                ..quota_spec(
                    quota,
                    &json!({"hard": {CPU: limit}, "enforcement": if quota == "one" { "Queue" } else { "Deny" }}),
                )
            };
            process.replica.set_quota(quota, Some(spec));
        }
        if self.has(Flaw::AskOneQuotaOnly) && !self.processes.is_empty() {
            process.replica.set_quota(QUOTAS[1].0, None);
        }
        let full = Some(resource_quota(0, 0)).filter(|_| !self.has(Flaw::IgnoreResourceQuotas));
        process.replica.set_resource_quota(&ObjectKey::new(FULL, "q"), full);
        process
    }

    /// Restarts a replica: its calls fail, and a write that it had sent is lost.
    pub(super) fn restart(&mut self, index: usize) {
        self.processes[index] = self.start_process();
        if self.leader == index {
            self.elect(index);
        }
    }

    /// Elects a replica. The old leader goes on for a while, as if it had been paused.
    pub(super) fn elect(&mut self, index: usize) {
        self.leader = index;
        self.processes[index].epochs.clear();
        self.processes[index].replica.set_leading(true);
        self.processes[index].replica.set_member_storage(MemberStorage::Separate);
        self.show_namespaces(index);
    }

    pub(super) fn change_member_storage(&mut self, index: usize) {
        let storage =
            if self.below(3) == 0 { MemberStorage::Inline } else { MemberStorage::Separate };
        self.processes[index].replica.set_member_storage(storage);
    }

    pub(super) fn show_namespaces(&mut self, index: usize) {
        let replica = &mut self.processes[index].replica;
        for (namespace, quotas) in &self.labels {
            replica.set_namespace(namespace, Some(labelled(quotas.iter().copied())));
        }
        replica.namespaces_listed();
    }

    /// The ledger and its member list are two objects, so either may be ahead.
    pub(super) fn show_ledger(&mut self, index: usize, quota: &'static str) {
        let (shown, now) = (if self.is_settling { 0 } else { self.below(3) }, self.now());
        let (process, stored) = (&mut self.processes[index], &self.stored[quota]);
        let cached = process.cached.entry(quota).or_default();
        if shown != 1 {
            cached.ledger.clone_from(&stored.ledger);
        }
        if shown != 2 {
            cached.list.clone_from(&stored.list);
        }
        process.replica.observe(quota, &cached.ledger.1, now.instant);
    }

    /// Shows a replica one more event, or a list if it needs one.
    pub(super) fn show_pod(&mut self, index: usize) {
        let (now, process) = (self.now(), &mut self.processes[index]);
        let needed = process.replica.view().subscriptions().pop();
        let Some((watch, position)) =
            process.watch.as_mut().filter(|(it, _)| Some(it) == needed.as_ref())
        else {
            return self.list_pods(index);
        };
        if let Some((pod, is_deleted)) = self.history.get(*position).filter(|_| !process.is_stalled)
        {
            let object = pod.object();
            let update = if *is_deleted {
                WatchEvent::Deleted(object.key())
            } else {
                WatchEvent::Applied(object)
            };
            process.replica.update(watch, update, now);
            process.shown.insert(pod.uid.clone(), self.millis);
            *position += 1;
        }
    }

    pub(super) fn list_pods(&mut self, index: usize) {
        let (now, process) = (self.now(), &mut self.processes[index]);
        let Some(watch) = process.replica.view().subscriptions().pop() else { return };
        let listed = self.pods.values().map(|pod| WatchEvent::Applied(pod.object()));
        for update in
            [WatchEvent::ListStarted].into_iter().chain(listed).chain([WatchEvent::ListDone])
        {
            process.replica.update(&watch, update, now);
        }
        process.shown.clear();
        process.watch = Some((watch, self.history.len()));
    }

    pub(super) fn is_shown(&self, index: usize, pod: &Pod) -> bool {
        let process = &self.processes[index];
        process.is_synced() && process.shown.contains_key(&pod.uid)
    }

    pub(super) fn make_lists(&mut self, index: usize) {
        for list in self.processes[index].replica.take_effects().lists {
            let is_member = self.stored.values().any(|it| it.joined().has_member(&list.namespace));
            let is_blind =
                self.has(if is_member { Flaw::ExpireOnABareTimer } else { Flaw::JoinWithoutAList });
            let listed =
                self.pods.values().filter(|pod| pod.namespace == list.namespace && !is_blind);
            let (listed, now) = (listed.map(Pod::object).collect(), self.now());
            self.processes[index].replica.listed(list, now.instant, listed);
        }
    }

    pub(super) fn tick(&mut self, index: usize) {
        let now = self.now();
        self.processes[index].replica.tick(now);
    }
}
