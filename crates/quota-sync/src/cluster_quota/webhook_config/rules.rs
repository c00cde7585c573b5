//! Which updates the API server sends for review: only those that can raise a quota's usage.
//! Any other, such as removing a finalizer, goes through even while the webhook is down.

use purser_quota_core::Kind;
use purser_quota_core::cluster_quota::{GATE, UpdateTriggers};

/// Updates of one resource, and a CEL condition on them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct UpdateRule {
    pub(super) group: String,
    pub(super) resource: &'static str,
    condition: String,
}

impl UpdateRule {
    pub(super) fn is_release(&self) -> bool {
        self.condition == loses_gate()
    }
}

pub(super) fn update_rules(kind: &Kind, triggers: UpdateTriggers) -> Vec<UpdateRule> {
    let rule = |applies: bool, resource, condition| {
        applies.then_some(UpdateRule { group: kind.group().into(), resource, condition })
    };
    let rules = match kind.as_str() {
        "pods" => vec![
            rule(triggers.growth, "pods/resize", pod_grows()),
            rule(triggers.scope_change, "pods", changes("spec.activeDeadlineSeconds.hasValue()")),
            rule(triggers.release, "pods", loses_gate()),
        ],
        "services" => vec![rule(triggers.growth, "services", service_grows())],
        "persistentvolumeclaims" => vec![rule(
            triggers.growth || triggers.scope_change,
            "persistentvolumeclaims",
            claim_grows(),
        )],
        _ => Vec::new(),
    };
    rules.into_iter().flatten().collect()
}

/// One expression for all the rules, since a webhook's conditions must all hold.
pub(super) fn condition(rules: &[UpdateRule]) -> String {
    let mut by_resource = Vec::<(&str, String)>::new();
    for UpdateRule { resource, condition, .. } in rules {
        match by_resource.iter_mut().find(|it| it.0 == *resource) {
            Some((_, all)) => *all += &format!(" || {condition}"),
            None => by_resource.push((resource, condition.clone())),
        }
    }
    let branches = by_resource.iter().map(|(resource, condition)| {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        format!(
            "request.resource.resource == '{resource}' && \
             request.?subResource.orValue('') == '{subresource}' ? ({condition}) : "
        )
    });
    branches.chain(["false".into()]).collect()
}

/// `path` may end in a call. Each field on it may be absent.
fn changes(path: &str) -> String {
    let optional = path.replacen("spec.", "spec.?", 1);
    format!("object.{optional} != oldObject.{optional}")
}

/// Some amount in the resource list `new` is more than it is in `old`. Both are optionals.
fn increases(new: &str, old: &str) -> String {
    format!(
        "{new}.orValue({{}}).exists(name, quantity({new}.value()[name])\
         .isGreaterThan(quantity({old}[?name].orValue('0'))))"
    )
}

fn resources_increase(new: &str, old: &str) -> String {
    let side = |side| {
        increases(&format!("{new}.?resources.?{side}"), &format!("{old}.?resources.?{side}"))
    };
    ["requests", "limits"].map(side).join(" || ")
}

fn loses_gate() -> String {
    let [old, new] = ["oldObject", "object"].map(|it| {
        format!("{it}.spec.?schedulingGates.orValue([]).exists(gate, gate.name == '{GATE}')")
    });
    format!("{old} && !{new}")
}

fn pod_grows() -> String {
    let containers = |list| {
        format!(
            "object.spec.?{list}.orValue([]).exists(new, oldObject.spec.?{list}.orValue([])\
             .exists(old, old.name == new.name && ({})))",
            resources_increase("new", "old")
        )
    };
    [containers("containers"), containers("initContainers"), changes("spec.resources")].join(" || ")
}

fn service_grows() -> String {
    let more = |filter| {
        let [new, old] =
            ["object", "oldObject"].map(|it| format!("size({it}.spec.?ports.orValue([]){filter})"));
        format!("{new} > {old}")
    };
    let causes = [
        changes("spec.type"),
        changes("spec.allocateLoadBalancerNodePorts"),
        more(""),
        more(".filter(port, has(port.nodePort))"),
    ];
    format!("object.spec.type in ['NodePort', 'LoadBalancer'] && ({})", causes.join(" || "))
}

fn claim_grows() -> String {
    // An empty annotation overrides `storageClassName`, so removing it can change the class.
    let annotation = "metadata.?annotations[?'volume.beta.kubernetes.io/storage-class']";
    let causes = [
        format!("object.{annotation} != oldObject.{annotation}"),
        increases("object.spec.?resources.?requests", "oldObject.spec.?resources.?requests"),
        changes("spec.storageClassName"),
        changes("spec.volumeAttributesClassName"),
    ];
    causes.join(" || ")
}
