//! What must hold, judged from the API server's own state.

use std::collections::{HashMap, HashSet};

use super::Violation;
use super::cluster::{Cluster, FULL, QUOTAS, STUCK, Submission};
use crate::Quantity;
use crate::cluster_quota::later_refusals::WORKLOAD_WINDOW;
use crate::cluster_quota::tests::CPU;

fn require(holds: bool, otherwise: Violation) -> Result<(), Violation> {
    holds.then_some(()).ok_or(otherwise)
}

impl Cluster {
    /// The webhook has said yes. `may_overrun` if the call had reason to pass the workload's window.
    pub(super) fn admit(
        &mut self,
        submission: Submission,
        may_overrun: bool,
    ) -> Result<(), Violation> {
        if submission.dry_run || !self.is_alive(&submission) {
            return Ok(());
        }
        let pod = &submission.pod;
        let namesake = self.pods.get(&(pod.namespace, pod.name.clone())).map(|it| &it.uid);
        let is_taken = namesake.is_some()
            && namesake == submission.namesake.as_ref()
            && namesake != Some(&pod.uid);
        // A waiting pod reserves nothing, so its later refusal harms nobody.
        require(pod.is_waiting() || !is_taken && pod.namespace != FULL, Violation::Doomed)?;
        if pod.owner == Some(STUCK) && !may_overrun {
            self.check_window(&submission)?;
        }
        let limits = QUOTAS.into_iter().filter(|(quota, _)| submission.quotas.contains(quota));
        let before = Vec::from_iter(
            limits.map(|(quota, limit)| (quota, limit, self.worst_case(quota, pod.namespace))),
        );
        let namespace = pod.namespace;
        self.admitted_at.insert(submission.call.clone(), self.millis);
        self.in_flight.push(submission);
        before.into_iter().try_for_each(|(quota, limit, before)| {
            require(self.worst_case(quota, namespace) <= before.max(limit), Violation::Overspent)
        })
    }

    /// The most that a quota's members and `namespace` can come to use with no further review.
    fn worst_case(&self, quota: &str, namespace: &str) -> u64 {
        let mut largest = HashMap::<_, u64>::new();
        let possible = self.in_flight.iter().filter(|it| self.is_alive(it));
        let counted = self.stored[quota].joined();
        // A namespace that joined after the request was decided may bring more than the limit.
        let is_late = |name: &str| name == super::cluster::LATE && name != namespace;
        for pod in self.pods.values().chain(possible.map(|it| &it.pod)) {
            if pod.namespace == namespace
                || (counted.has_member(pod.namespace) && !is_late(pod.namespace))
            {
                let cpu = largest.entry((pod.namespace, &pod.name)).or_default();
                *cpu = pod.charged_cpu().max(*cpu);
            }
        }
        largest.into_values().sum()
    }

    /// Reservations that were there before a call began must have kept it out.
    fn check_window(&self, submission: &Submission) -> Result<(), Violation> {
        submission.quotas.iter().try_for_each(|quota| {
            let calls =
                self.stored[quota].ledger.1.reservations.keys().map(|call| &self.submissions[call]);
            let earlier = calls.filter(|it| {
                (it.pod.namespace, it.pod.owner) == (submission.pod.namespace, Some(STUCK))
                    && self.admitted_at.get(&it.call).is_some_and(|at| *at < submission.began)
            });
            require(earlier.count() < WORKLOAD_WINDOW, Violation::StuckHoldsMore)
        })
    }

    /// The webhook has said no, and none of the call's writes failed.
    pub(super) fn check_cancelled(&self, call: &str) -> Result<(), Violation> {
        require(
            self.stored.values().all(|it| !it.ledger.1.reservations.contains_key(call)),
            Violation::NotCancelled,
        )
    }

    pub(super) fn check_reserved(&self, quota: &str) -> Result<(), Violation> {
        let (ledger, mut storable) = (&self.stored[quota].ledger.1, HashMap::<_, u64>::new());
        let reserving = ledger.reservations.keys().map(|call| &self.submissions[call]);
        for Submission { pod, old, .. } in reserving.filter(|it| !it.dry_run) {
            let (version, cpu) =
                old.as_ref().map_or((0, 0), |old| (old.version, old.charged_cpu()));
            let increase = storable.entry((pod.namespace, &pod.name, version)).or_default();
            *increase = pod.charged_cpu().saturating_sub(cpu).max(*increase);
        }
        let storable = Quantity::whole(storable.into_values().sum::<u64>() as i64);
        require(ledger.reserved(CPU) <= storable, Violation::Hoarded)
    }

    pub(super) fn check_healed(&self) -> Result<(), Violation> {
        self.stored.iter().try_for_each(|(quota, stored)| {
            let selected = self.labels.iter().filter(|it| it.1.contains(quota));
            let selected: HashSet<_> = selected.map(|it| *it.0).collect();
            let pods = self.pods.values().filter(|pod| selected.contains(pod.namespace));
            let (truth, ledger) =
                (Quantity::whole(pods.map(|pod| pod.charged_cpu() as i64).sum()), stored.joined());
            let is_healed = ledger.used.get(CPU) == Some(&truth)
                && ledger.reservations.is_empty()
                && ledger.members().map(String::as_str).collect::<HashSet<_>>() == selected;
            require(is_healed, Violation::NotHealed)
        })
    }
}
