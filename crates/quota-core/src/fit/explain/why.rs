//! Why a workload lacks pods. The stored workload is checked as if it were applied again.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::workloads::largest;
use crate::cluster_quota::Amounts;
use crate::evaluators::PODS;
use crate::fit::demand::Demand;
use crate::fit::limits::Limit;
use crate::fit::manifest::Item;
use crate::fit::{
    ApiKind, Applied, Fit, FitLine, Manifest, ManifestError, Snapshot, Stored, array, survey, text,
};
use crate::{Kind, Quantity};

const MAX_CONSUMERS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub enum WhyError {
    #[error("name the workload as KIND/NAME, such as deployment/web")]
    Syntax,
    #[error("the cluster has no kind {0:.100} in namespaces")]
    NoSuchKind(String),
    #[error("there is no {0} in the namespace {1}")]
    NotFound(String, String),
    #[error(
        "{0} has no pod template; name the Deployment, StatefulSet, DaemonSet or Job that makes the pods"
    )]
    NoPods(String),
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Invalid(#[from] ManifestError),
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// As in `Deployment/web`.
    pub workload: String,
    pub namespace: String,
    pub wanted_pods: u64,
    /// Those of its current template.
    pub current_pods: u64,
    pub old_pods: u64,
    /// Those of its current template that wait in a queue, and are not among the current ones.
    pub waiting_pods: u64,
    /// The requests and limits of one new pod.
    pub each_pod: Amounts,
    pub findings: Vec<Finding>,
    /// For each limit that is in the way.
    pub consumers: Vec<Consumers>,
    /// The latest Event in which a controller could not create something for the workload.
    pub failed_create: Option<FailedCreate>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    pub rule: String,
    pub outcome: Outcome,
    pub detail: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Fail,
    Unknown,
    Pass,
}

/// What uses one limit.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Consumers {
    pub quota: String,
    pub resource: String,
    /// The largest in this namespace, then its others together, then the other namespaces together.
    pub workloads: Vec<(String, Quantity)>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FailedCreate {
    pub time: String,
    pub message: String,
}

impl Explanation {
    pub fn lacks_pods(&self) -> bool {
        self.current_pods < self.wanted_pods
    }

    pub fn add(
        &mut self,
        rule: impl Into<String>,
        outcome: Outcome,
        detail: String,
        remedy: impl Into<String>,
    ) {
        let finding = Finding { rule: rule.into(), outcome, detail, remedy: remedy.into() };
        self.findings.insert(self.findings.partition_point(|it| it.outcome <= outcome), finding);
    }
}

/// `workload` is `KIND/NAME`, with the kind in any form that kubectl takes.
pub fn why(workload: &str, namespace: &str, snapshot: &Snapshot) -> Result<Explanation, WhyError> {
    let (kind, name) = workload.split_once('/').ok_or(WhyError::Syntax)?;
    let kind = find_kind(kind, snapshot).ok_or_else(|| WhyError::NoSuchKind(kind.into()))?;
    let label = format!("{}/{name:.253}", kind.kind);
    let stored =
        snapshot.whole(&kind.resource(), namespace).map_err(WhyError::Unreadable)?.named(name);
    let stored = stored.ok_or_else(|| WhyError::NotFound(label.clone(), namespace.into()))?;
    if ["template", "jobTemplate"].iter().all(|it| stored.value()["spec"].get(it).is_none()) {
        return Err(WhyError::NoPods(label));
    }
    let item = Item::of_stored(kind, namespace, stored.value())
        .map_err(|it| ManifestError::new(&label, it))?;
    let mut manifest = Manifest::of(vec![item]);
    manifest.reads_every_pod = true;
    let (fit, limits, demands) = survey(Applied { manifest: &manifest, snapshot }, false)?;
    let mut explanation =
        Explanation { workload: label, namespace: namespace.into(), ..Explanation::default() };
    let pods = demands.iter().find(|it| !it.unit.parts.is_empty() && *it.unit.kind() == *PODS);
    pods.into_iter().for_each(|it| explanation.describe(it, &limits, snapshot));
    explanation.add_state(&kind.kind, stored.value());
    explanation.add_findings(&fit, &limits, pods, snapshot);
    match latest_failed_create(stored, namespace, snapshot) {
        Ok(event) => explanation.failed_create = event,
        Err(why) => explanation.add("Events", Outcome::Unknown, why, ""),
    }
    Ok(explanation)
}

fn lacks_room(pods: &Demand<'_>, limit: &Limit, line: &FitLine) -> bool {
    let need = pods
        .unit
        .parts
        .first()
        .map(|it| limit.measure.amount(&it.1.released()))
        .unwrap_or_default();
    need.is_positive() && line.used + need > line.hard
}

fn find_kind<'a>(given: &str, snapshot: &'a Snapshot) -> Option<&'a ApiKind> {
    let given = given.to_lowercase();
    let (name, group) =
        given.split_once('.').map_or((&*given, None), |(name, group)| (name, Some(group)));
    let is_named = |it: &&ApiKind| {
        let is_called = it.kind.eq_ignore_ascii_case(name)
            || it.plural == name
            || it.short_names.iter().any(|it| it == name);
        is_called
            && it.is_namespaced
            && group.is_none_or(|group| {
                it.group == group || group == format!("{}.{}", it.version, it.group)
            })
    };
    snapshot.all_kinds().filter(is_named).min_by_key(|it| (it.group.contains('.'), &it.group))
}

impl Explanation {
    fn describe(&mut self, pods: &Demand<'_>, limits: &[Limit], snapshot: &Snapshot) {
        let (waiting, current): (Vec<&Stored>, Vec<_>) =
            pods.current.iter().partition(|it| it.usage.attributes.waiting);
        (self.wanted_pods, self.current_pods, self.old_pods, self.waiting_pods) =
            (pods.count, current.len() as u64, pods.old.len() as u64, waiting.len() as u64);
        if !waiting.is_empty() {
            let backlogs = limits
                .iter()
                .filter_map(|it| Some(format!("; {} {}", it.title(), it.backlog(snapshot)?)));
            let detail = format!(
                "{} of its pods wait for quota{}",
                waiting.len(),
                String::from_iter(BTreeSet::from_iter(backlogs))
            );
            self.add(
                "queue",
                Outcome::Fail,
                detail,
                "wait, as they start when they fit; `kubectl describe pod` says what each lacks",
            );
        }
        let usage = pods
            .unit
            .parts
            .iter()
            .take(1)
            .flat_map(|it| it.1.usage.iter())
            .filter(|it| it.0.contains('.'));
        self.each_pod = usage.map(|(name, amount)| (name.to_string(), amount)).collect();
        let unscheduled =
            Vec::from_iter(current.iter().filter_map(|it| it.pod.as_ref()?.unscheduled.as_ref()));
        if let Some(first) = unscheduled.first() {
            let detail =
                format!("{} of its pods exist and have no node: {first}", unscheduled.len());
            self.add(
                "scheduler",
                Outcome::Fail,
                detail,
                "see `kubectl describe pod` for one of them",
            );
        }
    }

    /// What the workload itself says of its pods.
    fn add_state(&mut self, kind: &str, workload: &Value) {
        let (spec, status) = (&workload["spec"], &workload["status"]);
        if kind == "CronJob" {
            // Its pods were counted as the ones that the next run replaces.
            self.current_pods = std::mem::take(&mut self.old_pods);
            self.wanted_pods *= u64::from(!array(&status["active"]).is_empty());
        }
        if spec["paused"] == true && self.lacks_pods() {
            self.add(kind, Outcome::Fail, "it is paused".into(), "run `kubectl rollout resume`");
        }
        let mut conditions = array(&status["conditions"]).iter();
        if let Some(failed) = conditions.find(|it| it["type"] == "Failed" && it["status"] == "True")
        {
            let detail = format!(
                "it has failed, and starts no more pods: {:.300}",
                text(&failed["message"])
            );
            self.add(kind, Outcome::Fail, detail, "delete it and create it again");
        }
    }

    fn add_findings(
        &mut self,
        fit: &Fit,
        limits: &[Limit],
        pods: Option<&Demand<'_>>,
        snapshot: &Snapshot,
    ) {
        fit.refusals
            .iter()
            .for_each(|it| self.add(&it.rule, Outcome::Fail, it.message.clone(), &it.remedy));
        fit.doubts
            .iter()
            .for_each(|it| self.add("quotas", Outcome::Unknown, it.reason.clone(), ""));
        for limit in limits.iter().filter(|it| it.enforcement.refuses()) {
            let Some(line) =
                fit.lines.iter().find(|it| it.quota == limit.quota && it.resource == limit.name)
            else {
                continue;
            };
            let FitLine { resource, hard, used, requested, excess, .. } = line;
            let stalls = fit.refusals.iter().any(|it| {
                it.rule == limit.title() && it.message.contains(&format!(" of {resource} in "))
            });
            let mut detail = format!("{resource}: {used} of {hard} used");
            if requested.is_positive() {
                detail += &format!(", and it needs {} more", requested.spelt_like(*hard));
            }
            if excess.is_positive() {
                self.add(
                    limit.title(),
                    Outcome::Fail,
                    format!("{detail}: over by {excess}"),
                    remedy(line, limit, pods),
                );
            } else if self.waiting_pods > 0 && pods.is_some_and(|it| lacks_room(it, limit, line)) {
                self.add(
                    limit.title(),
                    Outcome::Fail,
                    format!("{detail}, so its next pod waits"),
                    "",
                );
                self.add_consumers(limit, line, snapshot);
            } else if !stalls {
                self.add(limit.title(), Outcome::Pass, detail, "");
            }
            if excess.is_positive() || stalls {
                self.add_consumers(limit, line, snapshot);
            }
        }
    }

    fn add_consumers(&mut self, limit: &Limit, line: &FitLine, snapshot: &Snapshot) {
        let mut workloads = largest(&limit.measure, &self.namespace, snapshot);
        let here: Quantity = workloads.iter().map(|it| it.1).sum();
        let others = workloads.split_off(workloads.len().min(MAX_CONSUMERS));
        let elsewhere = if limit.quota.namespace.is_empty() {
            "other namespaces"
        } else {
            "objects that were not listed"
        };
        workloads.push((
            format!("{} others in this namespace", others.len()),
            others.iter().map(|it| it.1).sum(),
        ));
        workloads.push((elsewhere.into(), line.used - here));
        workloads.retain(|it| it.1.is_positive());
        workloads.iter_mut().for_each(|it| it.1 = it.1.spelt_like(line.hard));
        self.consumers.push(Consumers {
            quota: limit.title(),
            resource: limit.name.clone(),
            workloads,
        });
    }
}

fn remedy(
    FitLine { resource, hard, excess, .. }: &FitLine,
    limit: &Limit,
    pods: Option<&Demand<'_>>,
) -> String {
    let mut remedy =
        format!("free {excess} of {resource}, or have the limit raised to {}", *hard + *excess);
    let each =
        pods.map(|it| (it.unit.amount(&limit.measure), it.count)).filter(|it| it.0.is_positive());
    if let Some((each, count)) = each {
        let fitting = (each.times(count) - *excess).milli().div_euclid(each.milli());
        remedy += &if fitting > 0 {
            format!(", or run {fitting} of its {count} pods")
        } else {
            String::new()
        };
        remedy += if limit.measure.key().contains('.') { ", or make them smaller" } else { "" };
    }
    remedy
}

/// A Deployment's pods are created by its ReplicaSets, and a CronJob's by its Jobs.
fn latest_failed_create(
    workload: &Stored,
    namespace: &str,
    snapshot: &Snapshot,
) -> Result<Option<FailedCreate>, String> {
    let mut uids = BTreeSet::from([workload.uid.as_str()]);
    for kind in [Kind::new("apps", "replicasets"), Kind::new("batch", "jobs")] {
        let owned =
            snapshot.whole(&kind, namespace).map(|it| it.children_of(workload)).unwrap_or_default();
        uids.extend(
            owned
                .into_iter()
                .filter(|it| it.value()["spec"]["replicas"] != 0)
                .map(|it| it.uid.as_str()),
        );
    }
    let events = snapshot.whole(&Kind::new("", "events"), namespace)?.iter().map(Stored::value);
    let events = events.filter(|it| {
        it["reason"] == "FailedCreate" && uids.contains(text(&it["involvedObject"]["uid"]))
    });
    let failures = events.map(|event| {
        let times =
            [&event["lastTimestamp"], &event["eventTime"], &event["metadata"]["creationTimestamp"]];
        let message =
            text(&event["message"]).trim_start_matches("(combined from similar events): ");
        FailedCreate {
            time: times.map(text).into_iter().max().unwrap_or_default().into(),
            message: format!("{message:.1000}"),
        }
    });
    Ok(failures.max_by(|one, other| one.time.cmp(&other.time)))
}
