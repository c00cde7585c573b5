//! The violations in the Events of the workload controllers and of Gatekeeper.

use std::collections::BTreeMap;

use purser_stats_model::{MAX_WORKLOAD_BYTES, shortened};
use serde::Deserialize;

use super::refusal::{self, Place};
use super::workload::user_for;
use super::{Action, Request, Sighting, Violation, Witness, Workload, time};
use crate::history::Watermark;
use crate::{Engine, GATEKEEPER_REASONS, Micros};

pub const EVENT_REASONS: [&str; 4] =
    ["FailedCreate", GATEKEEPER_REASONS[0], GATEKEEPER_REASONS[1], GATEKEEPER_REASONS[2]];
const COMBINED: &str = "(combined from similar events): ";

/// In the form of either API group.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    metadata: Metadata,
    reason: String,
    #[serde(alias = "note")]
    message: String,
    #[serde(alias = "regarding")]
    involved_object: InvolvedObject,
    #[serde(alias = "deprecatedCount")]
    count: u32,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Option<String>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<String>,
    event_time: Option<String>,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    creation_timestamp: Option<String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    count: u32,
    last_observed_time: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct InvolvedObject {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventSighting {
    pub sighting: Sighting,
    /// What could not create its object. Empty for Gatekeeper's Events.
    pub creator: InvolvedObject,
}

impl EventSighting {
    /// `None` for an Event that names no policy. Whoever can create Events can forge them, so one
    /// speaks only of its own namespace, unless that is `gatekeepers`.
    pub fn parse(json: &str, cluster: &str, gatekeepers: &str) -> serde_json::Result<Option<Self>> {
        let event: Event = serde_json::from_str(json)?;
        Ok(event.sighting(cluster, gatekeepers))
    }

    /// The namespace that it speaks of, and about how much memory it holds.
    pub fn size(&self) -> (&str, usize) {
        let violations = &self.sighting.violations;
        let namespace = violations.first().map_or("", |it| &it.request.namespace);
        (
            namespace,
            size_of::<Self>()
                + self.creator.name.len()
                + violations.iter().map(Violation::bytes).sum::<usize>(),
        )
    }

    /// When it last happened.
    pub fn time(&self) -> Micros {
        self.sighting.violations.first().map_or(0, |it| it.request.time)
    }

    /// Names the top workload, as the creator's owner gives it.
    pub fn resolve(&mut self, kind: &str, name: &str) {
        self.sighting.violations.iter_mut().for_each(|it| it.request.workload.resolve(kind, name));
    }

    /// Gatekeeper writes an Event for each violation. Those with the same answer are of one request.
    pub fn request(&self) -> Option<impl std::hash::Hash + Eq + use<>> {
        let first =
            self.sighting.violations.first().filter(|it| it.witness == Witness::GatekeeperEvent)?;
        let Request { time, namespace, workload, .. } = &first.request;
        Some((first.policy.clone(), first.action, *time, namespace.clone(), workload.shown.clone()))
    }
}

impl Event {
    fn sighting(&self, cluster: &str, gatekeepers: &str) -> Option<EventSighting> {
        let Metadata { name, namespace, creation_timestamp, .. } = &self.metadata;
        let first_of =
            |times: [&Option<String>; 3]| times.into_iter().find_map(|it| time(it.as_ref()?));
        let first = first_of([&self.first_timestamp, &self.event_time, creation_timestamp])?;
        let of_series = self.series.as_ref().and_then(|it| it.last_observed_time.clone());
        let last = first_of([&of_series, &self.last_timestamp, &None]).unwrap_or(first);
        let (mut violations, creator) =
            match GATEKEEPER_REASONS.iter().position(|it| *it == self.reason) {
                Some(reason) => (
                    vec![self.of_gatekeeper(Action::ALL[reason], cluster, gatekeepers, last)?],
                    InvolvedObject::default(),
                ),
                None => {
                    let [kind, name] = [&self.involved_object.kind, &self.involved_object.name]
                        .map(|it| shortened(it, MAX_WORKLOAD_BYTES));
                    let creator = InvolvedObject { kind, namespace: namespace.clone(), name };
                    (self.of_controller(cluster, last)?, creator)
                }
            };
        violations.iter_mut().for_each(|it| it.began = first.min(last));
        // An Event that expired is made again, with its name, its first time and its running count.
        let count = self.count.max(self.series.as_ref().map_or(1, |it| it.count)).max(1);
        let watermark = Watermark::new(namespace, first, &[cluster, namespace, name], count.into());
        Some(EventSighting { sighting: Sighting { watermark, violations }, creator })
    }

    fn of_controller(&self, cluster: &str, time: Micros) -> Option<Vec<Violation>> {
        let message = self.message.strip_prefix(COMBINED).unwrap_or(&self.message);
        // It follows "Error creating", "Error creating job" or "create Pod P in StatefulSet S failed error".
        let (doing, error) = message.split_once(": ")?;
        let (namespace, InvolvedObject { kind, name, .. }) =
            (&self.metadata.namespace, &self.involved_object);
        let refusal = refusal::parse(error, Place { cluster, namespace });
        let mut workload = Workload::of_owner(kind, name);
        if !["ReplicaSet", "Job"].contains(&&**kind) {
            workload.resolve(kind, name);
        }
        // An audit event has only the object's name to go by.
        let (object_kind, object) =
            match (kind.as_str(), Vec::from_iter(doing.splitn(4, ' ')).get(1..3)) {
                ("StatefulSet", Some(["Claim", claim])) => ("PersistentVolumeClaim", *claim),
                ("CronJob", _) => ("Job", refusal.object),
                ("Deployment", _) => ("ReplicaSet", refusal.object),
                _ => ("Pod", refusal.object),
            };
        if !object.is_empty() {
            workload.identity = Workload::of_object(object_kind, object, &user_for(kind)).identity;
        }
        let request =
            Request { time, namespace: namespace.clone(), workload, ..Request::default() };
        let mut violations: Vec<Violation> = Vec::new();
        for (policy, message) in refusal.reasons {
            let is_further = violations.iter().any(|it| it.policy == policy);
            let violation = Violation::new(
                policy,
                Action::Deny,
                &message,
                &request,
                Witness::FailedCreateEvent,
            );
            violations.extend(violation.map(|it| Violation { is_further, ..it }));
        }
        Some(violations).filter(|it| !it.is_empty())
    }

    /// An Event that stands for many similar ones has lost its annotations, and is left out.
    fn of_gatekeeper(
        &self,
        action: Action,
        cluster: &str,
        gatekeepers: &str,
        time: Micros,
    ) -> Option<Violation> {
        let annotation =
            |name: &str| self.metadata.annotations.get(name).map_or("", String::as_str);
        let (namespace, user) = (annotation("resource_namespace"), annotation("request_username"));
        let is_trusted = [gatekeepers, namespace].contains(&&*self.metadata.namespace);
        let (kind, name) = (annotation("constraint_kind"), annotation("constraint_name"));
        if !is_trusted
            || kind.is_empty()
            || name.is_empty()
            || !["admission", ""].contains(&annotation("process"))
        {
            return None;
        }
        let workload =
            Workload::of_object(annotation("resource_kind"), annotation("resource_name"), user);
        let request = Request {
            time,
            namespace: namespace.into(),
            workload,
            user: user.into(),
            is_dry_run: false,
        };
        let message = self.message.split_once(", Message: ").map_or(&*self.message, |it| it.1);
        let policy = Engine::Gatekeeper.key(cluster, kind, name);
        let violation =
            Violation::new(policy, action, message, &request, Witness::GatekeeperEvent)?;
        Some(Violation { is_from_tenant: self.metadata.namespace != gatekeepers, ..violation })
    }
}
