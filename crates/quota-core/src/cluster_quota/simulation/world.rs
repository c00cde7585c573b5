//! The API server and its clients, and what must hold for them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::actors::{Leader, Replica};
use super::{Flaw, Violation};
use crate::cluster_quota::tests::{Pod, terms};
use crate::cluster_quota::{Ledger, Limits, Request};
use crate::testing::at;
use crate::{Now, Quantity};

const STEPS: usize = 600;
pub(super) const LIMIT: u64 = 6;
pub(super) const CPU: &str = "requests.cpu";
const NAMESPACES: [&str; 3] = ["a", "b", "late"];
/// The API server gives up on a request after this many milliseconds.
const REQUEST_TIMEOUT: u64 = 34_000;

/// A create, or a resize of the version that `old` is.
#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) request: Request,
    pub(super) pod: Pod,
    old: Option<Pod>,
    pub(super) dry_run: bool,
    began: u64,
}

impl Attempt {
    fn slot(&self) -> (&'static str, String, u64) {
        (self.pod.namespace, self.pod.name.clone(), self.old.as_ref().map_or(0, |old| old.version))
    }

    fn rise(&self) -> u64 {
        self.pod.cpu.saturating_sub(self.old.as_ref().map_or(0, |old| old.cpu))
    }
}

pub(super) struct World {
    random: TestRng,
    flaw: Option<Flaw>,
    millis: u64,
    pub(super) terms: Limits,
    pub(super) selected: BTreeSet<&'static str>,
    pub(super) pods: BTreeMap<(&'static str, String), Pod>,
    /// Each version of a pod, and whether it is the deletion.
    pub(super) history: Vec<(Pod, bool)>,
    pub(super) ledger: Ledger,
    pub(super) ledger_version: u64,
    pub(super) replicas: [Replica; 2],
    pub(super) leaders: Vec<Leader>,
    /// Every attempt, by its call.
    pub(super) attempts: HashMap<String, Attempt>,
    /// Admitted, and not yet stored.
    in_flight: Vec<Attempt>,
    pub(super) settling: bool,
    pub(super) admitted: u64,
    pub(super) refused: u64,
}

impl World {
    pub(super) fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        Self {
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)),
            flaw,
            millis: 0,
            terms: terms(&serde_json::json!({"hard": {CPU: LIMIT}})),
            selected: ["a", "b"].into(),
            pods: BTreeMap::new(),
            history: Vec::new(),
            ledger: Ledger::default(),
            ledger_version: 0,
            replicas: Default::default(),
            leaders: Vec::new(),
            attempts: HashMap::new(),
            in_flight: Vec::new(),
            settling: false,
            admitted: 0,
            refused: 0,
        }
    }

    pub(super) fn run(&mut self) -> Result<(), Violation> {
        self.elect();
        for _ in 0..STEPS {
            self.millis += 1;
            self.step()?;
            self.check_reservations()?;
        }
        self.settle()
    }

    fn step(&mut self) -> Result<(), Violation> {
        let (replica, leader) = (self.below(2), self.below(self.leaders.len()));
        match self.below(200) {
            0..28 => self.attempt(replica),
            28..78 => self.step_replica(replica)?,
            78..98 => self.store(),
            98..104 => self.delete(),
            104..150 => self.step_leader(leader)?,
            150..180 => self.deliver(leader),
            180..188 => self.audit(leader),
            188..190 => self.elect(),
            190 => self.leaders[leader].stalled = false,
            191 => self.replicas[replica] = Replica::default(),
            192 => self.relist(leader),
            193..195 => drop(self.selected.insert("late")),
            195..198 => self.leaders[leader].stalled ^= true,
            _ => {
                self.millis += 25_000;
                // Deleted uids are remembered for a while only.
                self.forget_sightings();
            }
        }
        Ok(())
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

    /// Few names, so that duplicates and namesakes are common.
    fn attempt(&mut self, replica: usize) {
        let (namespace, name) = (NAMESPACES[self.below(3)], format!("pod-{}", self.below(4)));
        let (serial, cpu) = (self.attempts.len() as u64 + 1, 1 + self.below(3) as u64);
        let old = self.pods.get(&(namespace, name.clone())).cloned().filter(|_| self.below(2) == 0);
        let uid = if self.has(Flaw::BookByName) {
            format!("{namespace}/{name}")
        } else {
            format!("{}", self.millis)
        };
        let pod = match &old {
            Some(old) => Pod { cpu, ..old.clone() },
            None => Pod { namespace, name, uid, version: 0, cpu },
        };
        let mut request = pod.request(&format!("call-{serial}"), old.as_ref());
        let dry_run = self.below(10) == 0;
        request.dry_run = dry_run && !self.has(Flaw::BookDryRuns);
        if self.has(Flaw::ChargeEachDuplicate) && old.is_none() {
            request.basis = serial;
        }
        let attempt = Attempt { request, pod, old, dry_run, began: self.millis };
        if self.selected.contains(namespace) {
            self.attempts.insert(attempt.request.call.clone(), attempt.clone());
            self.replicas[replica].waiting.push(attempt);
        } else {
            // Not reviewed. One that is still in flight when the label lands is a stated limit.
            self.commit(attempt);
        }
    }

    /// The webhook has said yes.
    pub(super) fn admit(&mut self, attempt: Attempt) -> Result<(), Violation> {
        if attempt.dry_run {
            return Ok(());
        }
        self.admitted += 1;
        let namespace = attempt.pod.namespace;
        let before = self.worst_case(namespace);
        self.in_flight.push(attempt);
        let after = self.worst_case(namespace);
        if after > before && after > LIMIT { Err(Violation::Overspent) } else { Ok(()) }
    }

    /// The most that the members and `namespace` can come to use with no further review.
    fn worst_case(&self, namespace: &str) -> u64 {
        let mut largest = HashMap::<_, u64>::new();
        let possible = self.in_flight.iter().filter(|it| self.is_alive(it));
        for pod in self.pods.values().chain(possible.map(|attempt| &attempt.pod)) {
            if pod.namespace == namespace || self.ledger.members.contains(pod.namespace) {
                let cpu = largest.entry((pod.namespace, &pod.name)).or_default();
                *cpu = pod.cpu.max(*cpu);
            }
        }
        largest.into_values().sum()
    }

    fn is_alive(&self, attempt: &Attempt) -> bool {
        let stored = self.pods.get(&(attempt.pod.namespace, attempt.pod.name.clone()));
        self.millis < attempt.began + REQUEST_TIMEOUT
            && (attempt.old.is_none() || attempt.old.as_ref() == stored)
    }

    /// Ends a request in flight. A later check refuses one in eight.
    fn store(&mut self) {
        if !self.in_flight.is_empty() {
            let index = self.below(self.in_flight.len());
            let attempt = self.in_flight.swap_remove(index);
            if self.below(8) > 0 && self.is_alive(&attempt) {
                self.commit(attempt);
            }
        }
    }

    fn commit(&mut self, Attempt { pod, old, .. }: Attempt) {
        let key = (pod.namespace, pod.name.clone());
        if old.as_ref() == self.pods.get(&key) {
            let pod = Pod { version: 10_000 + self.history.len() as u64, ..pod };
            self.history.push((pod.clone(), false));
            self.pods.insert(key, pod);
        }
    }

    fn delete(&mut self) {
        let index = self.below(self.pods.len().max(1));
        let key = self.pods.keys().nth(index).cloned();
        self.history.extend(key.and_then(|key| self.pods.remove(&key)).map(|pod| (pod, true)));
    }

    fn check_reservations(&self) -> Result<(), Violation> {
        let mut storable = HashMap::<_, u64>::new();
        let booked = self.ledger.reservations.keys().map(|call| &self.attempts[call]);
        for attempt in booked.filter(|attempt| !attempt.dry_run) {
            let rise = storable.entry(attempt.slot()).or_default();
            *rise = attempt.rise().max(*rise);
        }
        let storable = Quantity::whole(storable.into_values().sum::<u64>() as i64);
        if self.ledger.reserved(CPU) > storable { Err(Violation::Hoarded) } else { Ok(()) }
    }

    /// With one counter left and no more requests, the ledger must come to the plain truth.
    fn settle(&mut self) -> Result<(), Violation> {
        self.leaders.drain(..self.leaders.len() - 1);
        (self.settling, self.leaders[0].stalled) = (true, false);
        for _ in 0..12 {
            self.millis += 10_000;
            self.forget_sightings();
            (0..self.history.len().max(2)).for_each(|_| self.deliver(0));
            self.audit(0);
            (0..2).try_for_each(|_| self.step_leader(0))?;
        }
        let selected = self.pods.values().filter(|pod| self.selected.contains(pod.namespace));
        let truth = Quantity::whole(selected.map(|pod| pod.cpu as i64).sum());
        let healed =
            self.ledger.used.get(CPU) == Some(&truth) && self.ledger.reservations.is_empty();
        if healed { Ok(()) } else { Err(Violation::NotHealed) }
    }
}
