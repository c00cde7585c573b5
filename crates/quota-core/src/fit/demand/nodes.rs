//! The Nodes that a DaemonSet's pods would run on.

use serde_json::Value;

use crate::fit::{Stored, array, text};

/// The DaemonSet controller adds tolerations for these, after `node.kubernetes.io/`.
const ALWAYS_TOLERATED: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

/// The fields of a pod's spec that [`runs_on`] reads.
pub(super) const PLACEMENT: [&str; 5] =
    ["affinity", "hostNetwork", "nodeName", "nodeSelector", "tolerations"];

pub(super) fn runs_on(pod: &Value, node: &Stored) -> bool {
    let labels = &node.value()["metadata"]["labels"];
    let required =
        &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let meets_term = |term: &Value| {
        let (by_label, by_name) = (array(&term["matchExpressions"]), array(&term["matchFields"]));
        by_label.len() + by_name.len() > 0
            && by_label.iter().all(|it| meets(it, labels[text(&it["key"])].as_str()))
            && by_name.iter().all(|it| meets(it, Some(&node.name)))
    };
    [&*node.name, ""].contains(&text(&pod["nodeName"]))
        && pod["nodeSelector"]
            .as_object()
            .into_iter()
            .flatten()
            .all(|(key, value)| labels[key] == *value)
        && (required.is_null() || array(&required["nodeSelectorTerms"]).iter().any(meets_term))
        && array(&node.value()["spec"]["taints"]).iter().all(|taint| tolerates(pod, taint))
}

fn meets(requirement: &Value, value: Option<&str>) -> bool {
    let values = array(&requirement["values"]);
    let is_listed = value.is_some_and(|value| values.iter().any(|it| it == value));
    let numbers =
        || Some((value?.parse::<i64>().ok()?, text(values.first()?).parse::<i64>().ok()?));
    match text(&requirement["operator"]) {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn tolerates(pod: &Value, taint: &Value) -> bool {
    let (key, effect) = (text(&taint["key"]), text(&taint["effect"]));
    let condition = key.strip_prefix("node.kubernetes.io/").unwrap_or_default();
    let is_match = |toleration: &Value| {
        ["", effect].contains(&text(&toleration["effect"]))
            && ["", key].contains(&text(&toleration["key"]))
            && (toleration["operator"] == "Exists"
                || text(&toleration["value"]) == text(&taint["value"]))
    };
    effect == "PreferNoSchedule"
        || ALWAYS_TOLERATED.contains(&(condition, effect))
        || condition == "network-unavailable" && pod["hostNetwork"] == true
        || array(&pod["tolerations"]).iter().any(is_match)
}
