//! From one object of a manifest to the objects that it leads to.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::Defaults;
use super::existing::Existing;
use super::item::{Item, Problem};
use crate::evaluators::{RESOURCE_CLAIMS, pods, volume_claims};
use crate::model::pod::{Pod, PodSpec};
use crate::object::ObjectUsage;
use crate::{DecodeError, Detail, Kind, Measure};

/// Each container gets its own copy of the defaults.
const MAX_CONTAINERS: usize = 256;
/// Each gets its own copy of a template.
const MAX_RESOURCE_CLAIMS: usize = 32;

/// Some identical objects that would be created.
#[derive(Debug)]
pub(super) struct Demand {
    /// The object of the manifest that they come from.
    pub(super) source: String,
    pub(super) namespace: String,
    pub(super) kind: Kind,
    pub(super) object_usage: ObjectUsage,
    pub(super) count: u64,
    pub(super) existing: Existing,
    /// The cpu and memory values that some container leaves out.
    pub(super) unspecified: BTreeSet<&'static str>,
}

impl Demand {
    /// How many objects would be created, given those that [`existing`](Self::existing) finds.
    pub(super) fn created(&self, found: &[&ObjectUsage], measure: &Measure) -> u64 {
        match self.existing {
            Existing::RolledBy(_) => {
                // A finished pod is not started again, and stays in the object count alone.
                let staying = found.iter().filter(|it| {
                    it.usage != it.usage.count_only() || measure.amount(it).is_positive()
                });
                self.count.max(staying.count() as u64)
            }
            _ if self.existing.is_replaced() => self.count,
            _ => self.count.saturating_sub(found.len() as u64),
        }
    }

    /// Whether a quota with this measure would refuse the objects for leaving it out.
    pub(super) fn omits(&self, measure: &Measure) -> bool {
        self.count > 0
            && self.unspecified.contains(measure.key())
            && measure.covers(&self.object_usage.attributes)
    }
}

pub(super) struct Expansion<'a> {
    pub(super) item: &'a Item,
    pub(super) defaults: &'a Defaults,
    pub(super) demands: &'a mut Vec<Demand>,
    pub(super) notes: &'a mut Vec<String>,
}

impl Expansion<'_> {
    pub(super) fn expand(&mut self, kind: Kind) -> Result<(), Problem> {
        let Item { value, name, .. } = self.item;
        let itself = Existing::Named(name.clone());
        match kind.as_str() {
            // Applying a pod again never starts it again.
            "pods" => return self.pods(value, 1, Existing::Kept(name.clone())),
            "persistentvolumeclaims" => return self.claims(value, 1, itself),
            "deployments.apps" => self.deployment()?,
            "statefulsets.apps" => self.stateful_set()?,
            "replicasets.apps" | "replicationcontrollers" => {
                self.replicas(self.replica_count()?)?
            }
            "jobs.batch" => self.job()?,
            "daemonsets.apps" => self.leave_out_pods("their number depends on the nodes"),
            "resourcequotas" => self.notes.push(format!(
                "{} is not applied: the quotas now in the cluster are",
                self.item.label()
            )),
            "cronjobs.batch" => self.leave_out_pods("they start later"),
            _ => {}
        }
        let object = kind.evaluate(&value.to_string(), Detail::Whole, self.defaults.rules)?;
        self.push(kind, object.object_usage, 1, itself);
        Ok(())
    }

    fn deployment(&mut self) -> Result<(), Problem> {
        let kind = Kind::new("apps", "replicasets");
        let object_usage = ObjectUsage { usage: kind.count_of_one(), ..ObjectUsage::default() };
        self.push(kind, object_usage, 1, Existing::KeptBy(self.item.label()));
        self.replicas(self.replica_count()?)
    }

    fn stateful_set(&mut self) -> Result<(), Problem> {
        let (Item { value, name, .. }, count) = (self.item, self.replica_count()?);
        let first = self.count("spec.ordinals.start")?.unwrap_or(0);
        for template in array(&value["spec"]["volumeClaimTemplates"]) {
            let volume = template["metadata"]["name"].as_str().unwrap_or_default();
            let ordinals = first..first.saturating_add(count);
            self.claims(
                template,
                count,
                Existing::Numbered(format!("{volume}-{name}-"), ordinals),
            )?;
        }
        self.replicas(count)
    }

    fn job(&mut self) -> Result<(), Problem> {
        let parallelism = self.count("spec.parallelism")?.unwrap_or(1);
        let at_once = parallelism.min(self.count("spec.completions")?.unwrap_or(parallelism));
        let suspended = self.item.value["spec"]["suspend"] == true;
        // A Job's template cannot change, so its pods stay, even those that have finished.
        self.template(if suspended { 0 } else { at_once }, Existing::KeptBy(self.item.label()))
    }

    fn replicas(&mut self, count: u64) -> Result<(), Problem> {
        // Applying a manifest without replicas keeps the number that an autoscaler chose.
        let existing = match self.count("spec.replicas")? {
            Some(_) => Existing::ReplacedBy(self.item.label()),
            None => Existing::RolledBy(self.item.label()),
        };
        self.template(count, existing)
    }

    fn template(&mut self, count: u64, existing: Existing) -> Result<(), Problem> {
        let template = self.item.value.pointer("/spec/template");
        let template = template.ok_or(Problem::Missing("spec.template"))?;
        self.pods(template, count, existing)
    }

    fn pods(&mut self, template: &Value, count: u64, existing: Existing) -> Result<(), Problem> {
        let spec = template.get("spec").ok_or(Problem::Missing("the pod's spec"))?;
        if array(&spec["resourceClaims"]).len() > MAX_RESOURCE_CLAIMS {
            return Err(Problem::TooMany {
                most: MAX_RESOURCE_CLAIMS,
                what: "resourceClaims in its pod",
            });
        }
        if array(&spec["containers"]).len() + array(&spec["initContainers"]).len() > MAX_CONTAINERS
        {
            return Err(Problem::TooMany { most: MAX_CONTAINERS, what: "containers in its pod" });
        }
        let label = self.item.label();
        let existing = if self.item.name.is_empty() { Existing::Nothing } else { existing };
        for claim in array(&spec["resourceClaims"]).iter().filter(|_| count > 0) {
            let Some(template) = claim["resourceClaimTemplateName"].as_str() else { continue };
            let Some(made) = self.defaults.claim_template(&self.item.namespace, template) else {
                self.notes.push(format!(
                    "the ResourceClaims that {label} gets from the template {template:.253} are not counted: it was not found"
                ));
                continue;
            };
            let name = claim["name"].as_str().unwrap_or_default();
            self.push(RESOURCE_CLAIMS.clone(), made.clone(), count, existing.claims(&label, name));
        }
        for volume in array(&spec["volumes"]) {
            if let Some(claim) = volume.pointer("/ephemeral/volumeClaimTemplate") {
                let volume = volume["name"].as_str().unwrap_or_default();
                self.claims(claim, count, existing.claims(&label, volume))?;
            }
        }
        let mut spec = PodSpec::deserialize(spec).map_err(DecodeError::from)?;
        validate(&spec)?;
        self.defaults.complete(&self.item.namespace, &mut spec);
        let unspecified = unspecified(&spec);
        let pod = pods::evaluate(Pod { spec, ..Pod::default() }, self.defaults.rules)
            .map_err(DecodeError::from)?;
        if let Some(usage) = self.defaults.schedulers_claim(&pod.object_usage) {
            let existing = existing.claims(&label, "extended-resources");
            let claim = self.push(RESOURCE_CLAIMS.clone(), ObjectUsage::default(), count, existing);
            claim.object_usage.usage = usage;
        }
        self.push(Kind::new("", "pods"), pod.object_usage, count, existing).unspecified =
            unspecified;
        Ok(())
    }

    fn claims(&mut self, claim: &Value, count: u64, existing: Existing) -> Result<(), Problem> {
        if claim.pointer("/spec/resources/requests/storage").is_none() {
            return Err(Problem::Missing("the claim's spec.resources.requests.storage"));
        }
        let claim = volume_claims::evaluate(&claim.to_string(), self.defaults.storage_class())?;
        self.push(Kind::new("", "persistentvolumeclaims"), claim.object_usage, count, existing);
        Ok(())
    }

    fn leave_out_pods(&mut self, why: &str) {
        self.notes.push(format!("the pods of {} are not counted: {why}", self.item.label()));
    }

    fn replica_count(&self) -> Result<u64, Problem> {
        Ok(self.count("spec.replicas")?.unwrap_or(1))
    }

    fn count(&self, path: &'static str) -> Result<Option<u64>, Problem> {
        let found = path.split('.').try_fold(&self.item.value, |value, key| value.get(key));
        found.map(|it| whole(it).ok_or(Problem::NotACount(path))).transpose()
    }

    fn push(
        &mut self,
        kind: Kind,
        mut object_usage: ObjectUsage,
        count: u64,
        existing: Existing,
    ) -> &mut Demand {
        self.defaults.charge_devices(&kind, &mut object_usage);
        self.demands.push_mut(Demand {
            source: self.item.label(),
            namespace: self.item.namespace.clone(),
            kind,
            object_usage,
            count,
            existing,
            unspecified: BTreeSet::new(),
        })
    }
}

/// kubectl reads `3.0` as 3.
fn whole(value: &Value) -> Option<u64> {
    value.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64)
}

fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Catches the slips that would otherwise make a pod look cheaper than it is.
fn validate(spec: &PodSpec) -> Result<(), Problem> {
    if spec.containers.is_empty() {
        return Err(Problem::Missing("the pod's spec.containers"));
    }
    for resources in spec.all_containers().map(|it| &it.resources).chain([&spec.resources]) {
        for (name, amount) in resources.requests.iter().chain(&resources.limits) {
            if amount.value().map_err(DecodeError::from)?.milli() < 0 {
                return Err(Problem::Negative(format!("{name}: {}", amount.text)));
            }
        }
    }
    Ok(())
}

/// A quota on cpu or memory refuses a pod unless each container, or the pod itself, has values.
fn unspecified(spec: &PodSpec) -> BTreeSet<&'static str> {
    if !(spec.resources.requests.is_empty() && spec.resources.limits.is_empty()) {
        return BTreeSet::new();
    }
    spec.all_containers().flat_map(|it| it.resources.unspecified()).collect()
}
