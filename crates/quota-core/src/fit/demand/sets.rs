//! StatefulSets and DaemonSets.

use std::cmp::Reverse;
use std::ops::Range;

use super::autoscalers::Autoscalers;
use super::template::is_same;
use super::{Demand, Expansion, Subject, Unit, Unknown, Way, nodes, whole};
use crate::fit::manifest::Problem;
use crate::fit::{Stored, array, text};
use crate::{Detail, Kind};

impl<'a> Expansion<'a, '_> {
    pub(super) fn stateful_set(
        &mut self,
        subject: &Subject<'a, '_>,
        autoscalers: &mut Autoscalers,
    ) -> Result<(), Problem> {
        let (mut demand, mut pods) = self.with_own_pods(subject)?;
        autoscalers.scale(subject, &mut demand)?;
        let first = subject.count("spec.ordinals.start")?.unwrap_or(0);
        let ordinals = first..first.saturating_add(demand.count);
        let partition = first.saturating_add(
            subject.count("spec.updateStrategy.rollingUpdate.partition")?.unwrap_or(0),
        );
        pods.sort_by_key(|it| Reverse(ordinal(it)));
        let (wanted, condemned): (Vec<_>, _) =
            pods.into_iter().partition(|it| ordinal(it).is_some_and(|it| ordinals.contains(&it)));
        let is_updated =
            self.revision_test(subject, text(&subject.stored_value()["status"]["updateRevision"]));
        demand.add_pods(wanted, |pod| is_updated(pod) || ordinal(pod) < Some(partition));
        demand.way = if subject.updates_on_delete() && condemned.is_empty() {
            Way::OnDelete
        } else {
            Way::InOrder(condemned)
        };
        self.claims_of(subject, &ordinals)?;
        self.demands.push(demand);
        Ok(())
    }

    /// A StatefulSet finds its claims by name, and never changes one that exists.
    fn claims_of(
        &mut self,
        subject: &Subject<'a, '_>,
        ordinals: &Range<u64>,
    ) -> Result<(), Problem> {
        let label = &subject.item.label;
        for template in array(&subject.spec["volumeClaimTemplates"]) {
            let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), subject.item.name);
            let listed = self.list(&Kind::new("", "persistentvolumeclaims"), Detail::Whole);
            let is_wanted = |it: &&Stored| {
                it.name[prefix.len()..].parse().is_ok_and(|it| ordinals.contains(&it))
            };
            let current = Vec::from_iter(
                listed.iter().flat_map(|it| it.starting_with(&prefix)).filter(is_wanted),
            );
            let (count, refusals) = (ordinals.end - ordinals.start, self.fit.refusals.len());
            let unit = self.claim(label, template)?;
            if current.len() as u64 == count {
                self.fit.refusals.truncate(refusals);
            }
            let demand = self.push(label, unit, count, Way::Scale);
            (demand.current, demand.unread) = (current, listed.err());
        }
        Ok(())
    }

    pub(super) fn daemon_set(&mut self, subject: &Subject<'a, '_>) -> Result<(), Problem> {
        let (mut demand, pods) = self.with_own_pods(subject)?;
        let stored = subject.stored_value();
        let generation =
            text(&stored["metadata"]["annotations"]["deprecated.daemonset.template.generation"]);
        demand.add_pods(pods, self.revision_test(subject, generation));
        if self.limits_pods() {
            self.count_nodes(subject, &mut demand);
        }
        // The others are on Nodes that were tainted later. They stay, and stand in for no new pod.
        let scheduled = whole(&stored["status"]["currentNumberScheduled"])
            .filter(|_| stored["status"]["numberMisscheduled"] != 0);
        demand.current.truncate(
            scheduled.unwrap_or(u64::MAX).min(demand.count).try_into().unwrap_or(usize::MAX),
        );
        let portion = |path| subject.portion(path, demand.count, f64::ceil);
        let max_surge = portion("spec.updateStrategy.rollingUpdate.maxSurge")?.unwrap_or(0);
        let max_unavailable =
            portion("spec.updateStrategy.rollingUpdate.maxUnavailable")?.unwrap_or(1).max(1);
        demand.way = match max_surge {
            _ if subject.updates_on_delete() => Way::OnDelete,
            0 => Way::Rolling { max_unavailable, max_surge, old_unit: None },
            _ => Way::Rolling { max_unavailable: 0, max_surge, old_unit: None },
        };
        self.demands.push(demand);
        Ok(())
    }

    fn count_nodes(&mut self, subject: &Subject<'a, '_>, demand: &mut Demand<'a>) {
        let (pod, stored) = (&subject.spec["template"]["spec"], subject.stored_value());
        let stays_put = nodes::PLACEMENT.iter().all(|field| {
            let [given, stored] = [pod, &stored["spec"]["template"]["spec"]]
                .map(|it| serde_json::json!({*field: it[field]}));
            is_same(&given, &stored)
        });
        // A tenant may not read Nodes, but its DaemonSet's status has the count.
        let is_observed =
            stored["status"]["observedGeneration"] == stored["metadata"]["generation"];
        let desired =
            whole(&stored["status"]["desiredNumberScheduled"]).filter(|_| stays_put && is_observed);
        match (self.applied.snapshot.whole(&Kind::new("", "nodes"), ""), desired) {
            (Ok(nodes), _) => {
                demand.count = nodes.iter().filter(|it| nodes::runs_on(pod, it)).count() as u64
            }
            (Err(_), Some(desired)) => demand.count = desired,
            (Err(why), None) => {
                demand.count = (demand.current.len() + demand.old.len()) as u64;
                return demand
                    .unit
                    .unknowns
                    .push((Unknown::Count, format!("its number of Nodes is not known: {why}")));
            }
        }
        let nodes =
            if demand.count == 1 { "1 Node".into() } else { format!("{} Nodes", demand.count) };
        self.fit
            .notes
            .push(format!("{} is counted for the {nodes} that it would run on now", demand.source));
    }

    /// Tells the pods that have the wanted template. A changed template also takes a ControllerRevision.
    fn revision_test(
        &mut self,
        subject: &Subject<'a, '_>,
        latest: &'a str,
    ) -> impl Fn(&Stored) -> bool + use<'a> {
        let is_kept = subject.keeps_its_template();
        if !is_kept {
            self.push(
                &subject.item.label,
                Unit::counted(Kind::new("apps", "controllerrevisions")),
                1,
                Way::Scale,
            );
        }
        move |pod| {
            is_kept && pod.pod.as_ref().is_some_and(|it| latest.is_empty() || it.revision == latest)
        }
    }
}

impl Subject<'_, '_> {
    fn updates_on_delete(&self) -> bool {
        self.spec["updateStrategy"]["type"] == "OnDelete"
    }
}

fn ordinal(pod: &Stored) -> Option<u64> {
    pod.name.rsplit_once('-')?.1.parse().ok()
}
