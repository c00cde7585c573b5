//! From a template to the pod or the claim that admission would see.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Expansion, Subject, Unit, Unknown, Way};
use crate::cluster_quota::GATE;
use crate::evaluators::{PODS, RESOURCE_CLAIMS, pods, volume_claims};
use crate::fit::manifest::{Hook, Problem};
use crate::fit::{Stored, array, text};
use crate::model::Amount;
use crate::model::pod::{Pod, PodSpec};
use crate::{Detail, Kind};

/// Each container gets its own copy of the defaults.
const MAX_CONTAINERS: usize = 256;
/// Each gets its own copy of a template.
const MAX_RESOURCE_CLAIMS: usize = 32;
/// The labels and annotations, of a pod or its namespace, at which well-known webhooks add containers.
const INJECTION_MARKS: [&str; 7] = [
    "sidecar.istio.io/inject",
    "istio-injection",
    "istio.io/rev",
    "linkerd.io/inject",
    "consul.hashicorp.com/connect-inject",
    "dapr.io/enabled",
    "vault.hashicorp.com/agent-inject",
];

/// A running pod, and the template that it was made from.
pub(super) type Sample<'a> = (&'a Stored, &'a Value);

impl<'a> Expansion<'a, '_> {
    pub(super) fn bare_pod(
        &mut self,
        subject: &Subject<'a, '_>,
        pod: &Value,
    ) -> Result<(), Problem> {
        let (item, stored) = (subject.item, subject.stored.clone().ok().flatten());
        // Applying a pod again never starts it again, unless it is a hook.
        if let Some(stored) = stored.filter(|_| item.hook.is_none()) {
            self.push(&item.label, Unit::of(PODS.clone(), stored.usage.clone()), 1, Way::Direct)
                .current
                .push(stored);
            return Ok(());
        }
        let unit = self.pod(&item.label, pod, None)?;
        self.push_direct(item, unit, &subject.stored);
        if let Some(demand) = self.demands.last_mut().filter(|_| item.hook == Some(Hook::Before)) {
            demand.way = Way::Beforehand;
        }
        Ok(())
    }

    /// A pod of a template. Whatever refuses it at any count is reported.
    pub(super) fn pod(
        &mut self,
        source: &str,
        template: &Value,
        sample: Option<Sample<'_>>,
    ) -> Result<Unit, Problem> {
        let json = template.get("spec").ok_or(Problem::Missing("the pod's spec"))?;
        let (mut pod, mut unit) = (Pod { spec: read(json)?, ..Pod::default() }, Unit::default());
        self.inject(source, &mut pod.spec, template, sample, &mut unit);
        if let Some(name) = self.limit_ranges.complete(&mut pod.spec) {
            self.fit.doubt(
                source,
                format!(
                    "LimitRanges give different defaults for {name}, and admission may take any"
                ),
            );
        }
        if pod.spec.gate_position().is_some() {
            self.fit.doubt(
                source,
                format!(
                    "its pods come with the gate {GATE}, which only a quota that queues admits"
                ),
            );
        }
        pod.spec.scheduling_gates.clear();
        unit.is_pinned = pod.spec.has_node();
        pod.spec.overhead.clear();
        self.limit_ranges.check_pod(source, &pod, self.fit)?;
        self.add_classes(source, &mut pod.spec, &mut unit);
        unit.unspecified = unspecified(&pod.spec);
        unit.parts
            .push((PODS.clone(), pods::evaluate(pod, self.applied.snapshot.rules)?.object_usage));
        for claim in array(&json["volumes"])
            .iter()
            .filter_map(|it| it.pointer("/ephemeral/volumeClaimTemplate"))
        {
            let claim = self.claim(source, claim)?;
            unit.parts.extend(claim.parts);
            unit.unknowns.extend(claim.unknowns);
        }
        for name in array(&json["resourceClaims"])
            .iter()
            .filter_map(|it| it["resourceClaimTemplateName"].as_str())
        {
            self.add_resource_claim(name, &mut unit)?;
        }
        self.classes.charge_devices(&mut unit);
        Ok(unit)
    }

    /// Adds the containers that webhooks gave to a running pod of the workload.
    fn inject(
        &mut self,
        source: &str,
        spec: &mut PodSpec,
        template: &Value,
        sample: Option<Sample<'_>>,
        unit: &mut Unit,
    ) {
        let mut has_sidecars = false;
        if let Some((running, made_from)) =
            sample.and_then(|(pod, it)| Some((&pod.pod.as_ref()?.spec, &it["spec"])))
        {
            let lists = [
                ("containers", &running.containers, &mut spec.containers),
                ("initContainers", &running.init_containers, &mut spec.init_containers),
            ];
            for (field, running, new) in lists {
                let is_own =
                    |name: &str| array(&made_from[field]).iter().any(|it| it["name"] == name);
                for container in running.iter().filter(|it| !is_own(&it.name)).take(MAX_CONTAINERS)
                {
                    if new.iter().all(|it| it.name != container.name) {
                        self.fit.notes.push(format!("{source} is counted with the container {:.63}, which a webhook added to its pods", container.name));
                        new.push(container.clone());
                        has_sidecars = true;
                    }
                }
            }
        }
        // The pod's own word comes first, since it may opt out.
        let marked = [template].into_iter().chain(&self.namespace_objects);
        let marks = Vec::from_iter(
            marked.flat_map(|it| ["labels", "annotations"].map(|map| &it["metadata"][map])),
        );
        let value = |key: &str| marks.iter().find_map(|it| it[key].as_str());
        let is_off = |key: &str| matches!(value(key), Some("false" | "disabled"));
        let is_on = |key: &&&str| {
            value(key).is_some()
                && !is_off(key)
                && !(key.contains("istio") && is_off(INJECTION_MARKS[0]))
        };
        if let Some(mark) = INJECTION_MARKS.iter().find(is_on).filter(|_| !has_sidecars) {
            unit.unknowns.push((Unknown::Size, format!("{mark} has a webhook add containers to its pods, and no running pod shows their size")));
        }
    }

    fn add_classes(&mut self, source: &str, spec: &mut PodSpec, unit: &mut Unit) {
        let mut refuse = |kind: &str, name: &str| {
            let message = format!("{source} names the {kind} {name:.253}, which does not exist");
            self.fit.refuse(kind, message, format!("create that {kind}, or name another"));
        };
        if !spec.runtime_class_name.is_empty() {
            match self.classes.overhead(&spec.runtime_class_name) {
                Ok(Some(overhead)) => spec.overhead = overhead,
                Ok(None) => refuse("RuntimeClass", &spec.runtime_class_name),
                Err(why) => unit.unknowns.push((
                    Unknown::Size,
                    format!("the overhead of its RuntimeClass is not known: {why}"),
                )),
            }
        }
        if !spec.priority_class_name.is_empty() {
            if self.classes.lacks_priority_class(&spec.priority_class_name) {
                refuse("PriorityClass", &spec.priority_class_name);
            }
        } else if self.limits.iter().any(|it| it.measure.has_scope("PriorityClass")) {
            match self.classes.default_priority_class() {
                Ok(class) => spec.priority_class_name = class.cloned().unwrap_or_default(),
                Err(why) => unit.unknowns.push((
                    Unknown::PriorityClass,
                    format!("the default PriorityClass is not known: {why}"),
                )),
            }
        }
    }

    fn add_resource_claim(&self, template: &str, unit: &mut Unit) -> Result<(), Problem> {
        let (snapshot, kind) =
            (self.applied.snapshot, Kind::new("resource.k8s.io", "resourceclaimtemplates"));
        let mut given = self.applied.manifest.of_kind("resource.k8s.io", "ResourceClaimTemplate");
        let found = match given.find(|it| it.name == template && it.namespace == self.namespace) {
            Some(item) => Ok(Some(item.value())),
            None => snapshot
                .whole(&kind, self.namespace)
                .map(|it| it.named(template).map(|it| it.value().clone())),
        };
        match found.and_then(|it| it.ok_or("it does not exist".into())) {
            Ok(found) => {
                let claim = json!({"spec": found["spec"]["spec"]}).to_string();
                let claim = RESOURCE_CLAIMS.evaluate(&claim, Detail::Whole, snapshot.rules)?;
                unit.parts.push((RESOURCE_CLAIMS.clone(), claim.object_usage));
            }
            Err(why) => unit.unknowns.push((
                Unknown::Devices,
                format!("the ResourceClaimTemplate {template:.253} is not known: {why}"),
            )),
        }
        Ok(())
    }

    /// A PersistentVolumeClaim, or one of a template.
    pub(super) fn claim(&mut self, source: &str, claim: &Value) -> Result<Unit, Problem> {
        let storage = claim.pointer("/spec/resources/requests/storage");
        let storage =
            storage.ok_or(Problem::Missing("the claim's spec.resources.requests.storage"))?;
        self.limit_ranges.check_claim(source, Amount::deserialize(storage)?.value()?, self.fit)?;
        let has_class = claim["spec"].get("storageClassName").is_some()
            || !text(&claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"])
                .is_empty();
        let matters = !has_class && self.limits.iter().any(|it| it.measure.is_of_storage_class());
        let default = if matters { self.classes.default_storage_class() } else { Ok(None) };
        let usage = volume_claims::evaluate(
            &claim.to_string(),
            default.clone().ok().flatten().map(String::as_str),
        )?;
        let mut unit = Unit::of(Kind::new("", "persistentvolumeclaims"), usage.object_usage);
        unit.unknowns.extend(default.err().map(|why| {
            (Unknown::StorageClass, format!("the default StorageClass is not known: {why}"))
        }));
        Ok(unit)
    }
}

/// Catches the slips that would otherwise make a pod look cheaper than it is.
fn read(json: &Value) -> Result<PodSpec, Problem> {
    if array(&json["resourceClaims"]).len() > MAX_RESOURCE_CLAIMS {
        return Err(Problem::TooMany {
            most: MAX_RESOURCE_CLAIMS,
            what: "resourceClaims in its pod",
        });
    }
    if array(&json["containers"]).len() + array(&json["initContainers"]).len() > MAX_CONTAINERS {
        return Err(Problem::TooMany { most: MAX_CONTAINERS, what: "containers in its pod" });
    }
    let spec = PodSpec::deserialize(json)?;
    if spec.containers.is_empty() {
        return Err(Problem::Missing("the pod's spec.containers"));
    }
    for resources in spec.all_containers().map(|it| &it.resources).chain([&spec.resources]) {
        for (name, amount) in resources.requests.iter().chain(&resources.limits) {
            if amount.value()?.milli() < 0 {
                return Err(Problem::Negative(format!("{name}: {}", amount.text)));
            }
        }
    }
    Ok(spec)
}

/// A quota on cpu or memory refuses a pod unless each container, or the pod itself, has values.
pub(in crate::fit) fn unspecified(spec: &PodSpec) -> Vec<&'static str> {
    let has_own = !(spec.resources.requests.is_empty() && spec.resources.limits.is_empty());
    let all = spec.all_containers().filter(|_| !has_own).flat_map(|it| it.resources.unspecified());
    std::collections::BTreeSet::from_iter(all).into_iter().collect()
}
