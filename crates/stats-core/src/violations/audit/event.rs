//! One event of `audit.k8s.io/v1`. Of a request's or a response's body only the name is read.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::history::Watermark;
use crate::violations::refusal::{self, Place};
use crate::violations::workload::{kind_of, user_of_agent};
use crate::violations::{Action, Request, Sighting, Violation, Witness, Workload, time};
use crate::{Engine, PolicyKey};

const VALIDATION_FAILURE: &str = "validation.policy.admission.k8s.io/validation_failure";
const POD_SECURITY: &str = "pod-security.kubernetes.io/audit-violations";
const FAILED_OPEN: [(&str, Engine); 2] = [
    ("failed-open.validating.webhook.admission.k8s.io/", Engine::ValidatingWebhook),
    ("failed-open.mutation.webhook.admission.k8s.io/", Engine::MutatingWebhook),
];
const MAX_VIOLATIONS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Event {
    #[serde(rename = "auditID")]
    pub(super) audit_id: String,
    #[serde(rename = "requestURI")]
    pub(super) request_uri: String,
    pub(super) user: User,
    pub(super) user_agent: String,
    pub(super) impersonated_user: Option<User>,
    pub(super) object_ref: Option<ObjectRef>,
    pub(super) response_status: Option<Status>,
    pub(super) request_received_timestamp: String,
    pub(super) stage_timestamp: String,
    pub(super) annotations: Option<BTreeMap<String, String>>,
    pub(super) request_object: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub(super) username: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ObjectRef {
    pub(super) api_group: String,
    pub(super) resource: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) message: String,
}

#[derive(Deserialize)]
struct Body {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    generate_name: String,
}

type Finding = (Action, (PolicyKey, String));

impl Event {
    /// `None` if no policy had anything to say.
    pub(super) fn sighting(&self, cluster: &str) -> Option<Sighting> {
        let object = self.object_ref.as_ref()?;
        let is_namespace = object.resource == "namespaces" && object.namespace.is_empty();
        let place = Place {
            cluster,
            namespace: if is_namespace { &object.name } else { &object.namespace },
        };
        let refusal =
            refusal::parse(self.response_status.as_ref().map_or("", |it| &it.message), place);
        let mut findings = Vec::from_iter(refusal.reasons.into_iter().map(|it| (Action::Deny, it)));
        for (key, value) in self.annotations.iter().flatten() {
            findings.extend(annotated(key, value, place));
        }
        findings.truncate(MAX_VIOLATIONS);
        findings.first()?;

        let user = &self.impersonated_user.as_ref().unwrap_or(&self.user).username;
        let name = [&object.name, refusal.object].into_iter().find(|it| !it.is_empty());
        let name = name.map(String::from).or_else(|| self.generated_name()).unwrap_or_default();
        let query = self.request_uri.split_once('?').unwrap_or_default().1;
        let acts_as = user_of_agent(&self.user_agent).unwrap_or_else(|| user.clone());
        let request = Request {
            time: time(&self.request_received_timestamp).or_else(|| time(&self.stage_timestamp))?,
            namespace: place.namespace.into(),
            workload: Workload::of_object(
                &kind_of(&object.api_group, &object.resource),
                &name,
                &acts_as,
            ),
            user: user.clone(),
            is_dry_run: query.split('&').any(|it| it == "dryRun=All"),
        };
        let mut named = HashSet::new();
        let violations = findings.into_iter().filter_map(|(action, (policy, message))| {
            let is_further = !named.insert((action, policy.clone()));
            Some(Violation {
                is_further,
                ..Violation::new(policy, action, &message, &request, Witness::Audit)?
            })
        });
        // A client may choose its Audit-ID, but not the time.
        let names = [cluster, &self.audit_id, &request.time.to_string(), &self.request_uri];
        let watermark = Watermark::new(place.namespace, request.time, &names, 1);
        Some(Sighting { watermark, violations: violations.collect() })
    }

    /// A name like the one that was generated, if the log has the request's body.
    fn generated_name(&self) -> Option<String> {
        let Body { metadata } = serde_json::from_str(self.request_object.as_ref()?.get()).ok()?;
        Some(format!("{:.58}xxxxx", metadata.generate_name))
    }
}

fn annotated(key: &str, value: &str, place: Place<'_>) -> Vec<Finding> {
    if key == VALIDATION_FAILURE {
        let failures: Vec<Value> = serde_json::from_str(value).unwrap_or_default();
        return failures
            .iter()
            .take(MAX_VIOLATIONS)
            .flat_map(|it| validation_failure(it, place))
            .collect();
    }
    if key == POD_SECURITY {
        let found = value.strip_prefix("would violate ").and_then(|it| place.pod_security(it));
        return Vec::from_iter(found.map(|it| (Action::Audit, it)));
    }
    let engine = FAILED_OPEN.iter().find(|(prefix, _)| key.starts_with(prefix)).map(|it| it.1);
    let said = || "the call failed, and its failurePolicy let the request through".into();
    Vec::from_iter(engine.map(|it| (Action::FailOpen, (it.key(place.cluster, "", value), said()))))
}

/// Only a binding that audits is annotated. If it also denies, the response says so.
fn validation_failure(failure: &Value, place: Place<'_>) -> impl Iterator<Item = Finding> {
    let text = |field: &str| failure[field].as_str().unwrap_or_default();
    let reason =
        (Engine::ApiServer.key(place.cluster, "", text("policy")), text("message").to_owned());
    let warns =
        failure["validationActions"].as_array().into_iter().flatten().any(|it| it == "Warn");
    let actions = [Some(Action::Audit), warns.then_some(Action::Warn)];
    actions.into_iter().flatten().map(move |action| (action, reason.clone()))
}
