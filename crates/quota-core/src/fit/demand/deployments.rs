//! Workloads that keep a number of like pods: Deployments, ReplicaSets and their kin.

use serde_json::Value;

use super::autoscalers::Autoscalers;
use super::template::is_same;
use super::{Demand, Expansion, Subject, Unit, Unknown, Way, whole};
use crate::fit::manifest::Problem;
use crate::fit::{Fit, Stored, text};
use crate::{Detail, Kind};

impl<'a> Expansion<'a, '_> {
    pub(super) fn deployment(
        &mut self,
        subject: &Subject<'a, '_>,
        autoscalers: &mut Autoscalers,
    ) -> Result<(), Problem> {
        let (mut demand, old_template) = self.through_replica_sets(subject, autoscalers)?;
        let paused =
            subject.spec.get("paused").unwrap_or(&subject.stored_value()["spec"]["paused"]);
        if paused == true && !demand.old.is_empty() {
            self.fit
                .notes
                .push(format!("{} is paused, so its old pods keep their quota", demand.source));
            if demand.count > (demand.current.len() + demand.old.len()) as u64 {
                demand.unit.unknowns.push((
                    Unknown::Size,
                    "it is paused, so it grows by pods of an old template".into(),
                ));
            }
            demand.way = Way::OnDelete;
        } else if subject.spec["strategy"]["type"] != "Recreate" {
            let fields = [
                "spec.strategy.rollingUpdate.maxUnavailable",
                "spec.strategy.rollingUpdate.maxSurge",
            ];
            demand.way = subject.rolling(
                fields,
                demand.count,
                old_template.and_then(|it| self.old_pod(it)),
            )?;
        }
        self.demands.push(demand);
        Ok(())
    }

    /// The pods of a workload that has a ReplicaSet for each template, and an old template that is in use.
    pub(super) fn through_replica_sets(
        &mut self,
        subject: &Subject<'a, '_>,
        autoscalers: &mut Autoscalers,
    ) -> Result<(Demand<'a>, Option<&'a Value>), Problem> {
        let (label, template, kind) =
            (&subject.item.label, subject.template()?, Kind::new("apps", "replicasets"));
        let (sets, pods) = (self.list(&kind, Detail::Whole), self.stored_pods());
        let unread = sets.as_ref().err().or(pods.as_ref().err()).cloned();
        let sets = sets.map(|it| subject.owned(it)).unwrap_or_default();
        let template_of = |set: &'a Stored| &set.value()["spec"]["template"];
        let pods_of = |set| pods.as_ref().map(|it| it.children_of(set)).unwrap_or_default();
        // After `kubectl rollout restart` several match, and the latest is in use.
        let revision = |set: &&Stored| {
            let annotations = &set.value()["metadata"]["annotations"];
            let keys = ["deployment.kubernetes.io/revision", "rollout.argoproj.io/revision"];
            keys.map(|key| text(&annotations[key]).parse::<u64>().ok())
        };
        let matching = sets.iter().copied().filter(|it| is_same(template, template_of(it)));
        let current = matching.max_by_key(revision);
        let own_set = self.push(label, Unit::counted(kind), 1, Way::Scale);
        (own_set.current, own_set.unread) = (Vec::from_iter(current), unread.clone());

        let sample = sets.iter().find_map(|set| Some((*pods_of(set).first()?, template_of(set))));
        let unit = self.pod(label, template, sample)?;
        let mut demand = Demand { unread, ..self.demand(label, unit, 0, Way::Scale) };
        autoscalers.scale(subject, &mut demand)?;
        let is_current = |set: &Stored| current.is_some_and(|it| it.uid == set.uid);
        sets.iter().for_each(|set| demand.add_pods(pods_of(set), |_| is_current(set)));
        let old = sets
            .iter()
            .find(|it| !is_current(it) && whole(&it.value()["spec"]["replicas"]) > Some(0));
        Ok((demand, old.map(|it| template_of(it))))
    }

    /// A pod of an old template, unless admission would refuse it.
    fn old_pod(&mut self, template: &Value) -> Option<Unit> {
        let found = std::mem::take(self.fit);
        let unit = self.pod("", template, None).ok();
        let of_old: Fit = std::mem::replace(self.fit, found);
        unit.filter(|unit| {
            of_old.refusals.is_empty() && !self.limits.iter().any(|it| unit.omits(&it.measure))
        })
    }

    /// A ReplicaSet does not replace its pods when its template changes.
    pub(super) fn replica_set(
        &mut self,
        subject: &Subject<'a, '_>,
        autoscalers: &mut Autoscalers,
    ) -> Result<(), Problem> {
        let (mut demand, pods) = self.with_own_pods(subject)?;
        autoscalers.scale(subject, &mut demand)?;
        demand.add_pods(pods, |_| true);
        self.demands.push(demand);
        Ok(())
    }

    /// The demand of a workload that owns its pods itself, with no count yet, and those pods.
    pub(super) fn with_own_pods(
        &mut self,
        subject: &Subject<'a, '_>,
    ) -> Result<(Demand<'a>, Vec<&'a Stored>), Problem> {
        let (label, listed) = (&subject.item.label, self.stored_pods());
        let pods = listed.as_ref().map(|it| subject.owned(it)).unwrap_or_default();
        let sample = pods.first().copied().zip(subject.stored_value()["spec"].get("template"));
        let unit = self.pod(label, subject.template()?, sample)?;
        let unread = listed.err().or(subject.stored.clone().err().filter(|_| !pods.is_empty()));
        Ok((Demand { unread, ..self.demand(label, unit, 0, Way::Scale) }, pods))
    }
}

impl Subject<'_, '_> {
    pub(super) fn keeps_its_template(&self) -> bool {
        is_same(&self.spec["template"], &self.stored_value()["spec"]["template"])
    }

    /// A rolling update by a Deployment's rules, from its maxUnavailable and maxSurge.
    pub(super) fn rolling<'a>(
        &self,
        fields: [&'static str; 2],
        count: u64,
        old_unit: Option<Unit>,
    ) -> Result<Way<'a>, Problem> {
        let max_unavailable = self.portion(fields[0], count, f64::floor)?.unwrap_or(count / 4);
        let max_surge = self.portion(fields[1], count, f64::ceil)?.unwrap_or(count.div_ceil(4));
        Ok(Way::Rolling {
            max_unavailable: max_unavailable.max(u64::from(max_surge == 0)),
            max_surge,
            old_unit,
        })
    }

    /// A number, or a percentage of `total`.
    pub(super) fn portion(
        &self,
        path: &'static str,
        total: u64,
        round: fn(f64) -> f64,
    ) -> Result<Option<u64>, Problem> {
        let of_total = |it: &Value| {
            Some(round(
                f64::from(it.as_str()?.strip_suffix('%')?.parse::<u32>().ok()?) * total as f64
                    / 100.0,
            ) as u64)
        };
        self.field(path)
            .map(|it| whole(it).or_else(|| of_total(it)).ok_or(Problem::NotAPortion(path)))
            .transpose()
    }
}
