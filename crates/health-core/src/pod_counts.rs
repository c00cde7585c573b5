//! DaemonSets and StatefulSets set no conditions, so theirs are worked out from their counts.

use serde_json::Value;

use crate::{Condition, Conditions};

/// `None` until the controller has said how many pods a DaemonSet wants. Some missing pods are no
/// fault, since a Node is always joining or leaving.
pub(crate) fn conditions(kind: &str, object: &Value) -> Option<Conditions> {
    let (spec, status) = (&object["spec"], &object["status"]);
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let (wanted, available, updated) = match kind {
        "DaemonSet" => {
            let wanted = Some(count("desiredNumberScheduled"));
            let wanted = wanted.filter(|it| *it > 0 || count("observedGeneration") > 0)?;
            (wanted, count("numberAvailable"), count("updatedNumberScheduled"))
        }
        _ => {
            let wanted = spec.as_object()?.get("replicas").map_or(Some(1), Value::as_i64)?;
            (wanted, count("availableReplicas"), count("updatedReplicas"))
        }
    };
    let reason = match (wanted, available) {
        (0, _) => "NoPodsWanted",
        (_, 0) => "NoPodsAvailable",
        _ if available < wanted => "SomePodsAvailable",
        _ => "AllPodsAvailable",
    };
    let message = format!("{available} of {wanted} pods are available");
    let availability =
        Condition { message, ..Condition::derived(wanted == 0 || available > 0, reason) };

    let strategy = &spec["updateStrategy"];
    let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    // With no pod up there is no rollout to wait for, and one would excuse the outage.
    let is_rolling = available > 0
        && strategy["type"] != "OnDelete"
        && updated < wanted.saturating_sub(held_back);
    let progress =
        Condition::derived(is_rolling, if is_rolling { "RollingOut" } else { "AsExpected" });
    Some(Conditions::of(object, [("Available", availability), ("Progressing", progress)]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_no_pod_of_some_is_unavailable() {
        for (wanted, available, updated, expected) in [
            (100, 99, 100, [true, false]),
            (100, 1, 50, [true, true]),
            (3, 0, 0, [false, false]),
            (0, 0, 0, [true, false]),
        ] {
            let object = json!({"spec": {"replicas": wanted}, "status": {
                "observedGeneration": 1, "desiredNumberScheduled": wanted,
                "numberAvailable": available, "availableReplicas": available,
                "updatedNumberScheduled": updated, "updatedReplicas": updated,
            }});
            for kind in ["DaemonSet", "StatefulSet"] {
                let found = conditions(kind, &object).unwrap();
                assert_eq!(
                    ["Available", "Progressing"].map(|it| found.is_true(it)),
                    expected,
                    "{object}"
                );
            }
        }
        assert_eq!(
            conditions("DaemonSet", &json!({"status": {"desiredNumberScheduled": 0}})),
            None
        );
    }
}
