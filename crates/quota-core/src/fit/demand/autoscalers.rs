//! How many replicas a workload will have, when an autoscaler has a say.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Demand, Expansion, Subject, Unit, Unknown, Way, whole};
use crate::Detail;
use crate::fit::manifest::{Item, Problem};
use crate::fit::{ApiKind, Applied, ManifestError, group_of, text};

/// The group, kind and name of a workload.
type Target = [String; 3];

struct Autoscaler {
    label: String,
    min: u64,
    max: u64,
    /// It comes with the manifest, and its workload has not been seen there.
    awaits_target: bool,
}

#[derive(Default)]
pub(super) struct Autoscalers {
    by_target: BTreeMap<Target, Autoscaler>,
    unreadable: Option<String>,
}

impl Autoscalers {
    pub(super) fn of(
        applied: Applied<'_>,
        namespace: &str,
        matter: bool,
    ) -> Result<Self, ManifestError> {
        let mut all = Self::default();
        if !matter {
            return Ok(all);
        }
        let kind = "HorizontalPodAutoscaler";
        let merged = applied.merged(("autoscaling", kind, "horizontalpodautoscalers"), namespace);
        let given =
            applied.manifest.of_kind("autoscaling", kind).filter(|it| it.namespace == namespace);
        let given = BTreeSet::from_iter(given.map(|it| &it.name));
        for (name, it) in &merged.objects {
            all.add(
                format!("{kind}/{name}"),
                &it["spec"],
                [("minReplicas", 1), ("maxReplicas", 1)],
                given.contains(name),
            )?;
        }
        // KEDA's stored objects each have a HorizontalPodAutoscaler.
        for item in applied
            .manifest
            .of_kind("keda.sh", "ScaledObject")
            .filter(|it| it.namespace == namespace)
        {
            all.add(
                item.label.clone(),
                &item.value()["spec"],
                [("minReplicaCount", 1), ("maxReplicaCount", 100)],
                true,
            )?;
        }
        Ok(Self { unreadable: merged.unreadable, ..all })
    }

    fn add(
        &mut self,
        label: String,
        spec: &Value,
        bounds: [(&'static str, u64); 2],
        is_new: bool,
    ) -> Result<(), ManifestError> {
        let [min, max] = bounds.map(|(field, default)| {
            spec.get(field)
                .map_or(Some(default), whole)
                .ok_or_else(|| ManifestError::new(&label, Problem::NotACount(field)))
        });
        let target = &spec["scaleTargetRef"];
        let (version, kind) = (
            target["apiVersion"].as_str().unwrap_or("apps/v1"),
            target["kind"].as_str().unwrap_or("Deployment"),
        );
        let target = [group_of(version), kind, text(&target["name"])].map(String::from);
        let (min, max) = (min?, max?);
        if self.by_target.get(&target).is_none_or(|other| other.min <= min) {
            self.by_target.insert(target, Autoscaler { label, min, max, awaits_target: is_new });
        }
        Ok(())
    }

    /// Sets a demand's count from its workload's replicas.
    pub(super) fn scale(
        &mut self,
        subject: &Subject<'_, '_>,
        demand: &mut Demand<'_>,
    ) -> Result<(), Problem> {
        // Applying a manifest without replicas keeps the number that is stored.
        let given = subject.count("spec.replicas")?;
        demand.count = given.or(whole(&subject.stored_value()["spec"]["replicas"])).unwrap_or(1);
        if let (None, Err(why)) = (given, &subject.stored) {
            demand
                .unit
                .unknowns
                .push((Unknown::Count, format!("its number of replicas is not known: {why}")));
        }
        let item = subject.item;
        let Some(autoscaler) =
            self.by_target.get_mut(&[item.group(), &item.kind, &item.name].map(String::from))
        else {
            let unknown =
                |why| (Unknown::Count, format!("whether it has an autoscaler is not known: {why}"));
            demand.unit.unknowns.extend(self.unreadable.as_ref().map(unknown));
            return Ok(());
        };
        autoscaler.awaits_target = false;
        // A HorizontalPodAutoscaler leaves a workload of no replicas alone.
        if demand.count > 0 || autoscaler.label.starts_with("ScaledObject") {
            demand.count = demand.count.max(autoscaler.min);
            demand.autoscaler = Some((autoscaler.label.clone(), autoscaler.max));
        }
        Ok(())
    }
}

impl Expansion<'_, '_> {
    /// The stored workloads that autoscalers of the manifest will scale, as if they were applied again.
    pub(super) fn stored_targets(&mut self, autoscalers: &Autoscalers) -> Vec<(Item, ApiKind)> {
        let mut targets = Vec::new();
        for ([group, kind, name], autoscaler) in
            autoscalers.by_target.iter().filter(|it| it.1.awaits_target)
        {
            let served = self
                .applied
                .snapshot
                .kinds_of(group)
                .iter()
                .find(|it| it.kind == *kind && it.is_namespaced);
            let stored = served
                .map(|kind| Ok((kind, self.list(&kind.resource(), Detail::Whole)?.named(name))));
            match stored.transpose() {
                Ok(Some((kind, Some(stored)))) => {
                    targets.extend(
                        Item::of_stored(kind, self.namespace, stored.value())
                            .ok()
                            .map(|it| (it, kind.clone())),
                    );
                }
                Ok(_) => self.fit.notes.push(format!(
                    "{} scales {kind:.63}/{name:.253}, which does not exist",
                    autoscaler.label
                )),
                Err::<_, String>(why) => {
                    let unit = Unit {
                        unknowns: vec![(
                            Unknown::Everything,
                            format!("what it scales is not known: {why}"),
                        )],
                        ..Unit::default()
                    };
                    self.push(&autoscaler.label, unit, 0, Way::Scale);
                }
            }
        }
        targets
    }
}

impl Item {
    /// A stored workload, as a manifest that changes nothing.
    pub(in crate::fit) fn of_stored(
        kind: &ApiKind,
        namespace: &str,
        stored: &Value,
    ) -> Result<Self, Problem> {
        let version = [&*kind.group, &kind.version].join("/");
        let metadata = json!({"name": stored["metadata"]["name"]});
        let object = json!({"apiVersion": version.trim_start_matches('/'), "kind": kind.kind, "metadata": metadata, "spec": stored["spec"]});
        Self::of(object, namespace)
    }
}
