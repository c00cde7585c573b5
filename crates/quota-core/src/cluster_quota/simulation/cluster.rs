//! The API server and its clients.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::replicas::Process;
use super::{Flaw, Violation};
use crate::Now;
use crate::cluster_quota::tests::Pod;
use crate::cluster_quota::{GATE, Ledger, MemberList};
use crate::testing::at;

const STEPS: usize = 2500;
/// Each quota with its limit on cpu.
pub(super) const QUOTAS: [(&str, u64); 2] = [("one", 9), ("two", 6)];
/// A namespace that gets its label later.
pub(super) const LATE: &str = "late";
/// A namespace whose ResourceQuota is full, and refuses every pod after the webhooks have run.
pub(super) const FULL: &str = "full";
/// Another webhook refuses every pod of this owner.
pub(super) const STUCK: &str = "stuck";
/// The API server gives up on a request after this many milliseconds.
const REQUEST_TIMEOUT: u64 = 34_000;

/// A create, or a resize or release of the version that `old` is.
#[derive(Clone)]
pub(super) struct Submission {
    pub(super) call: String,
    pub(super) pod: Pod,
    pub(super) old: Option<Pod>,
    pub(super) dry_run: bool,
    pub(super) began: u64,
    /// The quotas that selected its namespace when it began.
    pub(super) quotas: Vec<&'static str>,
    /// The pod that had its name all along, and that the replica's watch had shown.
    pub(super) namesake: Option<String>,
}

/// A quota's two ConfigMaps, each with its version.
#[derive(Clone, Default)]
pub(super) struct Stored {
    pub(super) ledger: (u64, Ledger),
    pub(super) list: (u64, Option<Arc<MemberList>>),
}

impl Stored {
    /// The member list has been written, and the ledger that names it has not.
    fn is_between_writes(&self) -> bool {
        self.ledger.1.limits.is_some()
            && self.list.1.as_ref().map(|it| it.version) > self.ledger.1.member_list_version
    }

    pub(super) fn joined(&self) -> Ledger {
        self.ledger.1.clone().with_member_list(self.list.1.clone())
    }
}

/// What a run makes more frequent, so that rare orders of events come about.
#[derive(Clone, Copy, PartialEq)]
enum Focus {
    Failovers,
    /// Most requests go to the late namespace, and the leader is slow to write.
    Joining,
    /// Watches stall for longer than a reservation lives.
    Expiry,
}

pub(super) struct Cluster {
    random: TestRng,
    flaw: Option<Flaw>,
    pub(super) millis: u64,
    /// Each namespace, with the quotas that select it.
    pub(super) labels: BTreeMap<&'static str, Vec<&'static str>>,
    pub(super) pods: BTreeMap<(&'static str, String), Pod>,
    /// Each version of a pod, and whether it is the deletion.
    pub(super) history: Vec<(Pod, bool)>,
    pub(super) stored: BTreeMap<&'static str, Stored>,
    pub(super) processes: Vec<Process>,
    /// The one that was last elected.
    pub(super) leader: usize,
    /// Every submission, by its call.
    pub(super) submissions: HashMap<String, Submission>,
    /// Admitted, and not yet stored.
    pub(super) in_flight: Vec<Submission>,
    /// When each call was admitted.
    pub(super) admitted_at: HashMap<String, u64>,
    pub(super) answers: Vec<&'static str>,
    pub(super) is_settling: bool,
    focus: Focus,
}

impl Cluster {
    pub(super) fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let mut labels =
            BTreeMap::from([("a", vec!["one"]), ("b", vec!["one", "two"]), ("c", vec!["two"])]);
        labels.extend([(FULL, vec!["one"]), (LATE, Vec::new())]);
        // In most runs, idle namespaces make the quota wide.
        let idle = (0..7 * (seed % 4).min(1))
            .map(|number| (&*format!("{number:063}").leak(), vec!["one"]));
        labels.extend(idle);
        let mut cluster = Self {
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
            flaw,
            millis: 0,
            labels,
            pods: BTreeMap::new(),
            history: Vec::new(),
            stored: QUOTAS.map(|(quota, _)| (quota, Stored::default())).into(),
            processes: Vec::new(),
            leader: 0,
            submissions: HashMap::new(),
            in_flight: Vec::new(),
            admitted_at: HashMap::new(),
            answers: Vec::new(),
            is_settling: false,
            focus: [Focus::Failovers, Focus::Joining, Focus::Expiry][seed as usize % 3],
        };
        cluster.processes = Vec::from_iter((0..2).map(|_| cluster.start_process()));
        cluster
    }

    pub(super) fn run(&mut self) -> Result<(), Violation> {
        self.elect(0);
        for _ in 0..STEPS {
            self.millis += 1;
            self.step()?;
        }
        self.settle()
    }

    fn step(&mut self) -> Result<(), Violation> {
        let (process, quota, roll) = (self.below(2), QUOTAS[self.below(2)].0, self.below(1000));
        if self.step_in_focus(roll, process, quota) {
            return Ok(());
        }
        match roll {
            0..40 => self.submit(process),
            40..280 => self.step_call(process)?,
            280..740 => self.step_round(process, quota)?,
            740..780 => self.store(),
            780..792 => self.delete(),
            792..880 => self.show_pod(process),
            880..930 => self.show_ledger(process, quota),
            930..950 => self.make_lists(process),
            950..965 => self.tick(process),
            965..968 => self.show_namespaces(process),
            968..972 => self.elect(process),
            972..974 => self.restart(process),
            974..976 => self.list_pods(process),
            976..979 => self.relabel(),
            979..986 => self.processes[process].is_stalled ^= true,
            986..989 => self.change_member_storage(process),
            989..997 => self.millis += 300,
            _ => self.millis += 25_000,
        }
        Ok(())
    }

    /// Returns whether the run's focus has taken the place of the usual step.
    fn step_in_focus(&mut self, roll: usize, process: usize, quota: &'static str) -> bool {
        use Focus::{Expiry, Failovers, Joining};
        let is_leader = process == self.leader;
        match (self.focus, roll) {
            (Failovers, 40..44) if self.processes[process].is_stalled => self.elect(process),
            // These end in a list, which would make up for what a watch has missed.
            (Joining | Expiry, 968..976 | 986..989) => {}
            (Joining, 40..46) => self.relabel(),
            (Joining, 60..80) => self.show_namespaces(process),
            (Joining, 280..730) if is_leader && self.stored[quota].is_between_writes() => {}
            (Joining, 880..968) if !is_leader => self.show_ledger(process, quota),
            (Joining, 997..) => self.millis += 300,
            (Expiry, 780..790 | 979..984) => {}
            (Expiry, 984..986) => self.processes[process].is_stalled = self.below(3) > 0,
            (Expiry, 989..993) => self.millis += 25_000,
            _ => return false,
        }
        true
    }

    pub(super) fn has(&self, flaw: Flaw) -> bool {
        self.flaw == Some(flaw)
    }

    pub(super) fn now(&self) -> Now {
        at(self.millis)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        (self.random.next_u64() % bound as u64) as usize
    }

    /// Two stated limits are kept out: a request that is under way when a label lands, and a label that
    /// comes back before the leaders have acted on its removal.
    fn relabel(&mut self) {
        let calls = self.processes.iter().flat_map(|it| &it.calls).map(|it| &it.submission);
        if calls.chain(&self.in_flight).any(|it| it.pod.namespace == LATE) {
            return;
        }
        let ledger = self.stored["one"].joined();
        let list_version = ledger.member_list.as_ref().map(|it| it.version);
        let is_left = !ledger.has_member(LATE)
            && (!ledger.uses_member_list() || ledger.member_list_version == list_version)
            && !self.processes.iter().any(|it| it.may_add("one", LATE));
        let quotas = if self.labels[LATE].is_empty() && is_left { vec!["one"] } else { Vec::new() };
        self.labels.insert(LATE, quotas);
    }

    /// Few names, so that duplicates and namesakes are common.
    fn submit(&mut self, process: usize) {
        let namespace = ["a", "b", "b", "c", LATE, LATE, FULL][self.below(7)];
        let namespace =
            if self.focus == Focus::Joining && self.below(8) > 0 { LATE } else { namespace };
        let owner = [None, None, Some("web"), Some(STUCK)][self.below(4)];
        let name = match owner {
            Some(owner) => format!("{owner}-{}", self.millis),
            None => format!("pod-{}", self.below(3)),
        };
        let cpu = if owner == Some(STUCK) { 1 } else { 1 + self.below(3) as u64 };
        let stored = self.pods.get(&(namespace, name.clone())).cloned();
        let old = stored.clone().filter(|_| self.below(2) == 0);
        let uid = match self.has(Flaw::ReserveByName) {
            true => format!("{namespace}/{name}"),
            false => self.millis.to_string(),
        };
        let gates: &[_] =
            if owner != Some(STUCK) && self.millis.is_multiple_of(5) { &[GATE] } else { &[] };
        let waiting = self.pods.values().find(|it| it.namespace == namespace && it.is_waiting());
        let old = waiting.filter(|_| self.millis % 5 == 1).cloned().or(old);
        let pod = match &old {
            Some(old) if self.millis % 5 == 1 => Pod { gates: &[], ..old.clone() },
            Some(old) => Pod { cpu, ..old.clone() },
            None => Pod { namespace, name, uid, version: 0, cpu, owner, gates, priority: 0 },
        };
        let submission = Submission {
            call: format!("call-{}", self.millis),
            namesake: stored
                .filter(|it| old.is_none() && self.is_shown(process, it))
                .map(|it| it.uid),
            pod,
            old,
            dry_run: self.below(10) == 0,
            began: self.millis,
            quotas: self.labels[namespace].clone(),
        };
        // The webhook is configured once its quotas are counted, and only for their namespaces.
        if self.stored.values().any(|it| it.ledger.1.limits.is_none()) {
            return;
        }
        if submission.quotas.is_empty() {
            self.commit(submission);
        } else {
            self.submissions.insert(submission.call.clone(), submission.clone());
            self.begin_call(process, submission);
        }
    }

    pub(super) fn is_alive(&self, submission: &Submission) -> bool {
        let stored = self.pods.get(&(submission.pod.namespace, submission.pod.name.clone()));
        self.millis < submission.began + REQUEST_TIMEOUT
            && (submission.old.is_none() || submission.old.as_ref() == stored)
    }

    /// Ends a request in flight. Another webhook refuses one in eight.
    fn store(&mut self) {
        if !self.in_flight.is_empty() {
            let index = self.below(self.in_flight.len());
            let submission = self.in_flight.swap_remove(index);
            if self.below(8) > 0 && self.is_alive(&submission) {
                self.commit(submission);
            }
        }
    }

    fn commit(&mut self, Submission { pod, old, dry_run, .. }: Submission) {
        let key = (pod.namespace, pod.name.clone());
        if old.as_ref() == self.pods.get(&key)
            && !(dry_run || pod.namespace == FULL || pod.owner == Some(STUCK))
        {
            self.answers
                .extend(old.filter(|it| it.is_waiting() && !pod.is_waiting()).map(|_| "released"));
            let pod = Pod { version: 1_000_000 + self.history.len() as u64, ..pod };
            self.history.push((pod.clone(), false));
            self.pods.insert(key, pod);
        }
    }

    fn delete(&mut self) {
        let index = self.below(self.pods.len().max(1));
        let key = self.pods.keys().nth(index).cloned();
        self.history.extend(key.and_then(|key| self.pods.remove(&key)).map(|pod| (pod, true)));
    }

    /// With one leader left and no more requests, the ledgers must come to the plain truth.
    fn settle(&mut self) -> Result<(), Violation> {
        let leader = self.leader;
        (self.is_settling, self.processes[leader].is_stalled) = (true, false);
        self.processes[leader].calls.clear();
        self.show_namespaces(leader);
        for _ in 0..14 {
            self.millis += 10_000;
            self.tick(leader);
            (0..self.history.len() + 2).for_each(|_| self.show_pod(leader));
            self.make_lists(leader);
            for (quota, _) in QUOTAS {
                self.show_ledger(leader, quota);
                (0..4).try_for_each(|_| self.step_round(leader, quota))?;
            }
        }
        self.check_healed()
    }
}
