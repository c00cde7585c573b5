mod admission;
mod calls;
mod ledgers;
mod queues;
mod selectors;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::testing::at;
use crate::{Detail, Kind, Now, Object, ResourceQuota, WatchEvent};

pub(super) const CPU: &str = "requests.cpu";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pod {
    pub(super) namespace: &'static str,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) version: u64,
    pub(super) cpu: u64,
    /// The uid of its controller.
    pub(super) owner: Option<&'static str>,
    pub(super) gates: &'static [&'static str],
    pub(super) priority: i32,
}

impl Pod {
    fn new(namespace: &'static str, name: impl ToString, cpu: u64) -> Self {
        let name = name.to_string();
        Self {
            namespace,
            uid: stable_hash((namespace, &name)),
            name,
            version: 1,
            cpu,
            owner: None,
            gates: &[],
            priority: 0,
        }
    }

    fn of(self, owner: &'static str) -> Self {
        Self { owner: Some(owner), ..self }
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.gates.contains(&GATE)
    }

    /// What it adds to a ClusterQuota.
    pub(super) fn charged_cpu(&self) -> u64 {
        if self.is_waiting() { 0 } else { self.cpu }
    }

    fn json(&self) -> String {
        let Self { namespace, name, uid, version, cpu, owner, gates, priority } = self;
        let gates = Value::from_iter(gates.iter().map(|it| json!({"name": it})));
        let owner = owner.map_or(String::new(), |it| {
            format!(r#"{{"kind": "ReplicaSet", "uid": "{it}", "controller": true}}"#)
        });
        format!(
            r#"{{"metadata": {{"namespace": "{namespace}", "name": "{name}", "uid": "{uid}",
                "resourceVersion": "{version}", "ownerReferences": [{owner}]}},
                "spec": {{"schedulingGates": {gates}, "priority": {priority},
                "containers": [{{"name": "app", "resources": {{"requests": {{"cpu": "{cpu}"}}}}}}]}}}}"#
        )
    }

    pub(super) fn object(&self) -> Object {
        Kind::new("", "pods")
            .evaluate(&self.json(), Detail::Whole, crate::Rules::default())
            .unwrap()
    }

    pub(super) fn request(&self, call: &str, old: Option<&Self>) -> Request {
        request(call, "pods", self.namespace, &self.json(), old.map(Self::json).as_deref()).unwrap()
    }

    fn create(&self) -> Request {
        self.request(&self.uid, None)
    }
}

fn request(
    call: &str,
    kind: &str,
    namespace: &str,
    object: &str,
    old_object: Option<&str>,
) -> Result<Request, crate::DecodeError> {
    let kind = Kind::new("", kind);
    let rules = crate::Rules::default();
    Request::new(Review { call, kind, namespace, object, old_object, dry_run: false, rules }, 0)
}

pub(super) fn limits(spec: &Value) -> Limits {
    serde_json::from_value::<Spec>(spec.clone()).unwrap().limits
}

/// A quota of the namespaces that have a label of its name.
pub(super) fn quota_spec(name: &str, spec: &Value) -> QuotaSpec {
    let selector = serde_json::from_value(json!({"matchLabels": {name: ""}})).unwrap();
    let queues = spec["enforcement"] == "Queue";
    QuotaSpec { generation: 1, selector, limits: limits(spec).into(), was_counted: false, queues }
}

pub(super) fn labelled<'a>(quotas: impl IntoIterator<Item = &'a str>) -> Arc<Namespace> {
    let labels = quotas.into_iter().map(|quota| (quota.into(), String::new())).collect();
    Arc::new(Namespace { labels, terminating: false })
}

/// A ResourceQuota that limits cpu.
pub(super) fn resource_quota(hard: u64, used: u64) -> ResourceQuotaStatus {
    let mut stored = crate::testing::Stored::new(&[(CPU, &hard.to_string())]);
    stored.status.hard = stored.hard.clone();
    stored.set_used(CPU, crate::Quantity::whole(used as i64), None);
    let quota: ResourceQuota = stored.read();
    ResourceQuotaStatus::of(&quota)
}

/// One leading replica whose I/O takes no time and never fails. Its quota `team` selects the
/// namespaces `a` and `b`.
struct Team {
    replica: Replica,
    ledgers: BTreeMap<String, Ledger>,
    /// What fresh reads find.
    pods: Vec<Pod>,
    resource_quotas: Vec<ResourceQuotaStatus>,
    millis: u64,
    writes: usize,
}

impl Team {
    fn new(spec: Value) -> Self {
        let (replica, ledgers, pods, resource_quotas) = Default::default();
        let mut team = Self { replica, ledgers, pods, resource_quotas, millis: 0, writes: 0 };
        team.replica.set_leading(true);
        team.replica.set_member_storage(MemberStorage::Separate);
        team.replica.namespaces_listed();
        team.select(["a", "b"], &["team"]);
        team.add_quota("team", &spec);
        team
    }

    fn add_quota(&mut self, name: &str, spec: &Value) {
        self.replica.set_quota(name, Some(quota_spec(name, spec)));
        self.ledgers.entry(name.into()).or_default();
        self.settle();
        self.list();
    }

    /// Ends a list of each kind that is being listed.
    fn list(&mut self) {
        let now = self.now();
        for watch in self.replica.view().subscriptions() {
            if self.replica.view().state(&watch.kind) == Some(&crate::SyncState::Loading) {
                self.replica.update(&watch, WatchEvent::ListStarted, now);
                self.replica.update(&watch, WatchEvent::ListDone, now);
            }
        }
        self.settle();
    }

    fn select(&mut self, namespaces: impl IntoIterator<Item = impl AsRef<str>>, quotas: &[&str]) {
        for namespace in namespaces {
            self.replica.set_namespace(namespace.as_ref(), Some(labelled(quotas.iter().copied())));
        }
    }

    fn now(&self) -> Now {
        at(self.millis)
    }

    fn ledger(&self) -> &Ledger {
        &self.ledgers["team"]
    }

    /// Shows the replica a step of a watch, and lets it write.
    fn show(&mut self, kind: &str, update: WatchEvent<Object>) {
        let watch =
            self.replica.view().subscriptions().into_iter().find(|it| it.kind.as_str() == kind);
        self.replica.update(&watch.unwrap(), update, self.now());
        self.settle();
    }

    fn store(&mut self, pod: &Pod) {
        self.pods.push(pod.clone());
        self.show("pods", WatchEvent::Applied(pod.object()));
    }

    fn wait(&mut self, millis: u64) {
        self.millis += millis;
        self.replica.tick(self.now());
        Vec::from_iter(self.ledgers.keys().cloned())
            .iter()
            .for_each(|it| drop(self.round(it, Vec::new())));
        self.settle();
    }

    /// Runs rounds until nothing is left to do. Every consistent list is empty.
    fn settle(&mut self) {
        loop {
            let Effects { ledgers, lists, .. } = self.replica.take_effects();
            if ledgers.is_empty() && lists.is_empty() {
                return;
            }
            lists
                .into_iter()
                .for_each(|list| self.replica.listed(list, self.now().instant, Vec::new()));
            ledgers.iter().for_each(|quota| drop(self.round(quota, Vec::new())));
        }
    }

    fn round(&mut self, quota: &str, jobs: Vec<Job>) -> Vec<Verdict> {
        let (mut round, now) = (Round::new(quota.into()), self.now());
        jobs.into_iter().for_each(|job| round.add(job));
        let stored = self.ledgers.get_mut(quota).unwrap();
        let mut input = RoundInput::Cached(stored.clone().into());
        loop {
            input = match round.advance(input, &mut self.replica, now) {
                RoundStep::Read { .. } => RoundInput::Read(stored.clone().into()),
                RoundStep::Write(ledger) => {
                    (*stored, self.writes) = (ledger, self.writes + 1);
                    RoundInput::Written
                }
                RoundStep::WriteMemberList(list) => {
                    stored.member_list = Some(list);
                    RoundInput::Written
                }
                RoundStep::Done { verdicts, .. } => return verdicts.unwrap(),
            };
        }
    }

    /// Advances a call until it has ended, or has to wait.
    fn advance(&mut self, call: &mut Call, namespace: &str) -> Option<Decision> {
        let mut outcomes = Vec::new();
        loop {
            let ledger_of = |quota: &str| Arc::new(self.ledgers[quota].clone());
            let actions =
                match call.advance(outcomes, self.replica.view(), &ledger_of, self.now().instant) {
                    CallStep::Do(actions) if matches!(*actions, [Action::Wait(..)]) => return None,
                    CallStep::Do(actions) => actions,
                    CallStep::Done(decision) => return Some(decision),
                };
            outcomes = actions.into_iter().map(|action| self.perform(action, namespace)).collect();
        }
    }

    fn perform(&mut self, action: Action, namespace: &str) -> Outcome {
        match action {
            Action::ReadNamespace => Outcome::Namespace(Ok(self
                .replica
                .view()
                .namespace(namespace)
                .unwrap()
                .labels
                .clone())),
            Action::ReadResourceQuotas => Outcome::ResourceQuotas(Ok(self.resource_quotas.clone())),
            Action::ReadObject(name) => {
                let found =
                    self.pods.iter().find(|it| (it.namespace, &it.name) == (namespace, &name));
                Outcome::Object(Ok(found.map(Pod::object)))
            }
            Action::Submit(quota, job) => {
                Outcome::Submitted(quota.clone(), Ok(self.round(&quota, vec![job]).remove(0)))
            }
            Action::Wait(..) => Outcome::Waited,
        }
    }

    fn begin(&self, request: Request) -> Call {
        Call::new(request.into(), self.replica.view(), self.now().instant)
    }

    /// A whole call, during which nothing but time passes. Returns how many milliseconds it took.
    fn call(&mut self, request: Request) -> (Decision, u64) {
        let (namespace, began) = (request.namespace.clone(), self.millis);
        let mut call = self.begin(request);
        loop {
            if let Some(decision) = self.advance(&mut call, &namespace) {
                return (decision, self.millis - began);
            }
            self.millis += 10;
        }
    }

    fn admits(&mut self, pod: &Pod) -> bool {
        matches!(self.call(pod.create()).0.answer, Answer::Admit(_))
    }

    /// Creates pods of 1 cpu that are never stored, one after another.
    fn admitted(&mut self, namespace: &'static str, names: std::ops::Range<usize>) -> usize {
        names.filter(|name| self.admits(&Pod::new(namespace, name, 1))).count()
    }

    fn refusal(&mut self, request: Request) -> String {
        match self.call(request).0.answer {
            Answer::Refuse(message) => message,
            other => panic!("{other:?}"),
        }
    }
}
