//! Custom kinds: those with a standard pod template, those that make pods in their own way, and
//! plain configuration.
//!
//! One with a template needs quota for one more pod while it updates; Argo Rollouts follow their
//! strategy. Signs of other pods are fields such as `instances` or `image`, a `scale` subresource, and
//! owned pods.

use serde_json::Value;

use super::autoscalers::Autoscalers;
use super::{Expansion, Subject, Unit, Unknown, Way};
use crate::fit::ApiKind;
use crate::fit::cluster::Parent;
use crate::fit::manifest::{Item, Problem};
use crate::{Detail, Kind};

/// What an operator's object owns if it runs pods.
const OWNED_KINDS: [(&str, &str); 4] =
    [("", "pods"), ("apps", "replicasets"), ("apps", "deployments"), ("apps", "statefulsets")];

/// Whether an object has a pod template and replicas, where a Deployment has them.
pub(super) fn is_standard(kind: &ApiKind, spec: &Value) -> bool {
    kind.is_namespaced
        && spec["template"]["spec"]["containers"].is_array()
        && (spec.get("replicas").is_some() || kind.can_scale || is_argo_rollout(kind))
}

fn is_argo_rollout(kind: &ApiKind) -> bool {
    (&*kind.group, &*kind.kind) == ("argoproj.io", "Rollout")
}

impl<'a> Expansion<'a, '_> {
    pub(super) fn custom_workload(
        &mut self,
        subject: &Subject<'a, '_>,
        autoscalers: &mut Autoscalers,
    ) -> Result<(), Problem> {
        if let Some(field) =
            subject.item.sign_of_pods(&["replicas", "template", "strategy", "updateStrategy"])
        {
            self.cannot_judge(
                subject.item,
                format!("{field} suggests that it makes more than the pods of its template"),
            );
        }
        let demand = if is_argo_rollout(subject.kind) {
            let (mut demand, _) = self.through_replica_sets(subject, autoscalers)?;
            let strategy = &subject.spec["strategy"];
            // With a traffic router, the stable pods stay until the canary is promoted.
            let keeps_stable = strategy["canary"].get("trafficRouting").is_some()
                && strategy["canary"]["dynamicStableScale"] != true;
            demand.way = if keeps_stable || strategy.get("blueGreen").is_some() {
                Way::BlueGreen
            } else {
                subject.rolling(
                    ["spec.strategy.canary.maxUnavailable", "spec.strategy.canary.maxSurge"],
                    demand.count,
                    None,
                )?
            };
            demand
        } else {
            // How it updates is not known, so it needs room for one more pod throughout.
            let (mut demand, pods) = self.with_own_pods(subject)?;
            autoscalers.scale(subject, &mut demand)?;
            if pods.is_empty() && self.owns_pods(subject.item) {
                demand.unread = Some("it keeps its pods through other objects".into());
            }
            let is_kept = subject.keeps_its_template();
            demand.add_pods(pods, |_| is_kept);
            demand.way = Way::Rolling { max_unavailable: 0, max_surge: 1, old_unit: None };
            demand
        };
        self.demands.push(demand);
        Ok(())
    }

    pub(super) fn custom_object(&mut self, item: &Item, kind: &ApiKind, spec: &Value) {
        let sign = match (&*kind.group, &*kind.kind) {
            ("keda.sh", "ScaledObject") => None,
            ("autoscaling.k8s.io", "VerticalPodAutoscaler") => {
                let is_off = spec["updatePolicy"]["updateMode"] == "Off";
                let unknowns = Vec::from_iter(
                    (!is_off).then(|| (Unknown::Size, "it changes the requests of pods".into())),
                );
                self.push(&item.label, Unit { unknowns, ..Unit::default() }, 0, Way::Scale);
                None
            }
            _ => (item
                .sign_of_pods(&[])
                .map(|field| format!("{field} suggests that it makes pods or volumes")))
            .or_else(|| kind.can_scale.then(|| "its kind can be scaled, so it makes pods".into()))
            .or_else(|| self.owns_pods(item).then(|| "it owns pods".into())),
        };
        if let Some(sign) = sign {
            self.cannot_judge(
                item,
                format!("{sign}, and it has no standard pod template with replicas"),
            );
        }
    }

    fn owns_pods(&self, item: &Item) -> bool {
        let parent = Parent { group: item.group(), kind: &item.kind, name: &item.name, uid: None };
        let owns = |(group, plural)| {
            self.list(&Kind::new(group, plural), Detail::Metadata)
                .is_ok_and(|it| !it.owned_by(parent).is_empty())
        };
        OWNED_KINDS.map(owns).contains(&true)
    }

    fn cannot_judge(&mut self, item: &Item, reason: String) {
        if !self.limit_ranges.is_empty() {
            self.fit.doubt(&item.label, &reason);
        }
        self.push(
            &item.label,
            Unit { unknowns: vec![(Unknown::Everything, reason)], ..Unit::default() },
            0,
            Way::Scale,
        );
    }
}
