//! From the objects of a manifest to what they create and replace.

mod autoscalers;
mod classes;
mod custom;
mod deployments;
mod jobs;
mod limit_ranges;
mod nodes;
mod pods;
mod sets;
mod template;

use serde_json::{Value, json};

use self::autoscalers::Autoscalers;
pub(super) use self::classes::Classes;
pub(super) use self::limit_ranges::LimitRanges;
pub(super) use self::pods::unspecified;
use super::cluster::{Listed, Parent};
use super::limits::Limit;
use super::manifest::{Hook, Item, Problem, is_built_in};
use super::{ApiKind, Applied, Fit, ManifestError, Stored};
use crate::evaluators::PODS;
use crate::object::ObjectUsage;
use crate::{Detail, Kind};

/// Some like objects that will exist, and the stored ones that they stand for.
#[derive(Debug)]
pub(super) struct Demand<'a> {
    /// The object of the manifest that they come from.
    pub(super) source: String,
    /// That object's position in the manifest.
    pub(super) position: usize,
    pub(super) namespace: String,
    pub(super) unit: Unit,
    pub(super) count: u64,
    /// Stored objects that are already as wanted.
    pub(super) current: Vec<&'a Stored>,
    /// Stored objects that are replaced, for a StatefulSet in the order of their turns.
    pub(super) old: Vec<&'a Stored>,
    /// Stored objects that are already being deleted.
    pub(super) terminating: Vec<&'a Stored>,
    pub(super) way: Way<'a>,
    /// Why the stored objects are not known, so that they are charged again.
    pub(super) unread: Option<String>,
    /// An autoscaler, and the most replicas that it may ask for.
    pub(super) autoscaler: Option<(String, u64)>,
}

/// One object. A pod brings the claims that are made for it.
#[derive(Clone, Debug, Default)]
pub(super) struct Unit {
    /// The object itself comes first.
    pub(super) parts: Vec<(Kind, ObjectUsage)>,
    /// The cpu and memory values that some container leaves out.
    pub(super) unspecified: Vec<&'static str>,
    pub(super) unknowns: Vec<(Unknown, String)>,
    /// The pod is for one node, so a queue cannot hold it.
    pub(super) is_pinned: bool,
}

/// What cannot be told about a demand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unknown {
    /// There may be more than its count.
    Count,
    /// A pod may be larger than its template says.
    Size,
    PriorityClass,
    StorageClass,
    Devices,
    /// It may make any pods and volumes.
    Everything,
}

/// How the stored objects become the wanted ones.
#[derive(Debug)]
pub(super) enum Way<'a> {
    /// The client makes the request, and does not try again.
    Direct,
    /// A controller deletes what is old or too many, and creates what is missing.
    Scale,
    Rolling {
        max_unavailable: u64,
        max_surge: u64,
        /// A Deployment that also grows scales its old ReplicaSet up first.
        old_unit: Option<Unit>,
    },
    /// Every old pod stays until all the new ones run.
    BlueGreen,
    /// A StatefulSet adds the missing pods, deletes these, and then replaces the old ones in turn.
    InOrder(Vec<&'a Stored>),
    /// Old pods are replaced whenever someone deletes them.
    OnDelete,
    /// The pods have finished before the rest of the manifest is applied.
    Beforehand,
}

impl Unit {
    fn of(kind: Kind, usage: ObjectUsage) -> Self {
        Self { parts: vec![(kind, usage)], ..Self::default() }
    }

    fn counted(kind: Kind) -> Self {
        let usage = ObjectUsage { usage: kind.count_of_one(), ..ObjectUsage::default() };
        Self::of(kind, usage)
    }

    pub(super) fn kind(&self) -> &Kind {
        self.parts.first().map_or(&PODS, |it| &it.0)
    }
}

impl<'a> Demand<'a> {
    /// Sorts a workload's pods. One that has finished is not started again, and keeps its object count.
    fn add_pods(
        &mut self,
        pods: impl IntoIterator<Item = &'a Stored>,
        is_current: impl Fn(&Stored) -> bool,
    ) {
        for pod in pods.into_iter().filter(|it| !it.is_finished()) {
            match (pod.is_terminating, is_current(pod)) {
                (true, _) => self.terminating.push(pod),
                (false, true) => self.current.push(pod),
                (false, false) => self.old.push(pod),
            }
        }
    }
}

/// Works through the items of one namespace.
pub(super) struct Expansion<'a, 'b> {
    applied: Applied<'a>,
    classes: &'b Classes<'a>,
    namespace: &'b str,
    limits: &'b [&'b Limit],
    limit_ranges: LimitRanges,
    /// The Namespace as the manifest has it, and as it is stored.
    namespace_objects: [Value; 2],
    /// That of the item which is being expanded.
    position: usize,
    demands: Vec<Demand<'a>>,
    fit: &'b mut Fit,
}

/// One item, beside the stored object of its name.
struct Subject<'a, 'b> {
    item: &'b Item,
    kind: &'b ApiKind,
    spec: &'b Value,
    stored: Result<Option<&'a Stored>, String>,
}

impl<'a> Subject<'a, '_> {
    fn stored_value(&self) -> &'a Value {
        self.stored.as_ref().ok().copied().flatten().map_or(&Value::Null, Stored::value)
    }

    /// What it owns in a list. An object that does not exist owns nothing.
    fn owned(&self, listed: &'a Listed) -> Vec<&'a Stored> {
        let uid = match &self.stored {
            Ok(None) => return Vec::new(),
            Ok(Some(stored)) => Some(stored.uid.as_str()),
            Err(_) => None,
        };
        listed.owned_by(Parent {
            group: self.item.group(),
            kind: &self.item.kind,
            name: &self.item.name,
            uid,
        })
    }

    /// A field of the spec that is a number of objects.
    fn count(&self, path: &'static str) -> Result<Option<u64>, Problem> {
        self.field(path).map(|it| whole(it).ok_or(Problem::NotACount(path))).transpose()
    }

    fn field(&self, path: &str) -> Option<&Value> {
        path.split('.').skip(1).try_fold(self.spec, |value, key| value.get(key))
    }

    fn template(&self) -> Result<&Value, Problem> {
        self.spec.get("template").ok_or(Problem::Missing("spec.template"))
    }
}

impl<'a, 'b> Expansion<'a, 'b> {
    pub(super) fn new(
        applied: Applied<'a>,
        classes: &'b Classes<'a>,
        namespace: &'b str,
        limits: &'b [&'b Limit],
        fit: &'b mut Fit,
    ) -> Result<Self, ManifestError> {
        let limit_ranges = LimitRanges::of(applied, namespace, fit)?;
        let given = applied.given_namespace(namespace);
        let stored = applied.snapshot.namespace(namespace).ok().flatten();
        let namespace_objects = [given.map(Item::value), stored.map(|it| it.value().clone())]
            .map(Option::unwrap_or_default);
        Ok(Self {
            applied,
            classes,
            namespace,
            limits,
            limit_ranges,
            namespace_objects,
            position: 0,
            demands: Vec::new(),
            fit,
        })
    }

    pub(super) fn run(
        mut self,
        items: &[(&Item, ApiKind)],
    ) -> Result<Vec<Demand<'a>>, ManifestError> {
        self.furnish_new_namespace();
        let mut autoscalers = Autoscalers::of(self.applied, self.namespace, self.limits_pods())?;
        for (item, kind) in items {
            let first = self.demands.len();
            self.position = item.position;
            self.expand(item, kind, &mut autoscalers).map_err(|it| item.blame(it))?;
            if item.hook == Some(Hook::BeforeAndAfter) {
                self.also_run_beforehand(first);
            }
        }
        for (item, kind) in self.stored_targets(&autoscalers) {
            self.expand(&item, &kind, &mut autoscalers).map_err(|it| item.blame(it))?;
        }
        Ok(self.demands)
    }

    /// Repeats the pods of the demands from `first` on, as a hook's earlier run.
    fn also_run_beforehand(&mut self, first: usize) {
        let pods = self.demands.iter().skip(first).filter(|it| *it.unit.kind() == *PODS);
        let earlier =
            pods.map(|it| self.demand(&it.source, it.unit.clone(), it.count, Way::Beforehand));
        let earlier = Vec::from_iter(earlier);
        self.demands.extend(earlier);
    }

    /// Kubernetes gives every namespace one of each.
    fn furnish_new_namespace(&mut self) {
        if matches!(self.applied.snapshot.namespace(self.namespace), Ok(None)) {
            let source = format!("Namespace/{}", self.namespace);
            for plural in ["configmaps", "serviceaccounts"] {
                self.push(&source, Unit::counted(Kind::new("", plural)), 1, Way::Direct);
            }
        }
    }

    fn expand(
        &mut self,
        item: &Item,
        kind: &ApiKind,
        autoscalers: &mut Autoscalers,
    ) -> Result<(), Problem> {
        let (value, resource) = (item.value(), kind.resource());
        let subject = |expansion: &Self| {
            let stored = expansion.stored(&resource, item, Detail::Whole);
            Subject { item, kind, spec: &value["spec"], stored }
        };
        match resource.as_str() {
            "pods" => return self.bare_pod(&subject(self), &value),
            "persistentvolumeclaims" => return self.bare_claim(&subject(self), &value),
            _ if kind.is_namespaced => self.object(item, &resource)?,
            _ => {}
        }
        match resource.as_str() {
            "deployments.apps" => self.deployment(&subject(self), autoscalers),
            "replicasets.apps" | "replicationcontrollers" => {
                self.replica_set(&subject(self), autoscalers)
            }
            "statefulsets.apps" => self.stateful_set(&subject(self), autoscalers),
            "daemonsets.apps" => {
                let first = self.demands.len();
                self.daemon_set(&subject(self))?;
                self.demands[first..].iter_mut().for_each(|it| it.unit.is_pinned = true);
                Ok(())
            }
            "jobs.batch" => self.job(&subject(self)),
            "cronjobs.batch" => self.cron_job(&subject(self)),
            _ if is_built_in(&kind.group) => Ok(()),
            _ if custom::is_standard(kind, &value["spec"]) => {
                self.custom_workload(&subject(self), autoscalers)
            }
            _ => {
                self.custom_object(item, kind, &value["spec"]);
                Ok(())
            }
        }
    }

    /// The object itself, in place of the stored one of its name.
    fn object(&mut self, item: &Item, kind: &Kind) -> Result<(), Problem> {
        let usage =
            kind.evaluate(&item.json, Detail::Whole, self.applied.snapshot.rules)?.object_usage;
        if self.is_limited(kind) {
            let mut unit = Unit::of(kind.clone(), usage);
            self.classes.charge_devices(&mut unit);
            let stored = self.stored(kind, item, Detail::Metadata);
            self.push_direct(item, unit, &stored);
        }
        Ok(())
    }

    fn bare_claim(&mut self, subject: &Subject<'a, '_>, claim: &Value) -> Result<(), Problem> {
        // A stored claim keeps the class that it was given.
        let class = match &subject.stored {
            Ok(Some(stored)) => {
                Some(json!(super::text(&stored.value()["spec"]["storageClassName"])))
            }
            _ => None,
        };
        let mut claim = claim.clone();
        if let Some((spec, class)) = claim["spec"].as_object_mut().zip(class) {
            spec.entry("storageClassName").or_insert(class);
        }
        let unit = self.claim(&subject.item.label, &claim)?;
        self.push_direct(subject.item, unit, &subject.stored);
        Ok(())
    }

    fn push_direct(
        &mut self,
        item: &Item,
        unit: Unit,
        stored: &Result<Option<&'a Stored>, String>,
    ) {
        let demand = self.push(&item.label, unit, 1, Way::Direct);
        demand.old.extend(stored.clone().ok().flatten());
        demand.unread = stored.clone().err();
    }

    fn push(&mut self, source: &str, unit: Unit, count: u64, way: Way<'a>) -> &mut Demand<'a> {
        let demand = self.demand(source, unit, count, way);
        self.demands.push_mut(demand)
    }

    fn demand(&self, source: &str, unit: Unit, count: u64, way: Way<'a>) -> Demand<'a> {
        let (source, namespace) = (source.into(), self.namespace.into());
        let (current, old, terminating) = Default::default();
        Demand {
            source,
            position: self.position,
            namespace,
            unit,
            count,
            current,
            old,
            terminating,
            way,
            unread: None,
            autoscaler: None,
        }
    }

    fn is_limited(&self, kind: &Kind) -> bool {
        self.limits.iter().any(|it| it.measure.counts(kind))
    }

    /// Whether the number of a workload's pods matters.
    fn limits_pods(&self) -> bool {
        self.applied.manifest.reads_every_pod
            || self
                .limits
                .iter()
                .any(|it| *it.measure.kind() == *PODS || it.measure.kind().is_claims())
    }

    /// A list of this namespace. Nothing is read where nothing could refuse.
    fn list(&self, kind: &Kind, detail: Detail) -> Result<&'a Listed, String> {
        let snapshot = self.applied.snapshot;
        let (namespace, is_free) =
            (self.namespace, self.limits.is_empty() && self.limit_ranges.is_empty());
        match detail {
            _ if is_free && !self.limits_pods() => Ok(&snapshot.empty),
            Detail::Whole => snapshot.whole(kind, namespace),
            Detail::Metadata => snapshot.objects(kind, namespace),
        }
    }

    fn stored(
        &self,
        kind: &Kind,
        item: &Item,
        detail: Detail,
    ) -> Result<Option<&'a Stored>, String> {
        if item.name.is_empty() {
            return Ok(None);
        }
        Ok(self.list(kind, detail)?.named(&item.name))
    }

    fn stored_pods(&self) -> Result<&'a Listed, String> {
        self.list(&PODS, Detail::Whole)
    }
}

/// kubectl reads `3.0` as 3.
fn whole(value: &Value) -> Option<u64> {
    value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64)
}
