//! What a Deployment says about its pods' future.

use serde_json::Value;

use crate::json::{list, text};

/// Reasons of `Progressing=True` that mean "not finished".
const UNDER_WAY: [&str; 3] = ["NewReplicaSetCreated", "FoundNewReplicaSet", "ReplicaSetUpdated"];

/// Whether the pods are being replaced. Surplus pods alone would miss a rollout with `maxSurge: 0`,
/// and unavailable ones alone would take a crash for a rollout.
pub fn is_rolling(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let generation = deployment["metadata"]["generation"].as_i64().unwrap_or(0);
    let wanted = wanted_replicas(deployment);
    let says_so = |condition: &Value| {
        condition["type"] == "Progressing" && UNDER_WAY.contains(&text(&condition["reason"]))
    };
    // Refused pods are missing with or without a rollout.
    let is_refused =
        |condition: &Value| condition["type"] == "ReplicaFailure" && condition["status"] == "True";
    let conditions = list(&status["conditions"]);
    count("observedGeneration") < generation
        || count("replicas") > wanted
        || (count("updatedReplicas") < wanted && !conditions.iter().any(is_refused))
        || conditions.iter().any(says_so)
}

/// Whether a Deployment is being deleted or is scaled to zero.
pub fn is_going_down(deployment: &Value) -> bool {
    !deployment["metadata"]["deletionTimestamp"].is_null() || wanted_replicas(deployment) == 0
}

fn wanted_replicas(deployment: &Value) -> i64 {
    deployment["spec"]["replicas"].as_i64().unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of_two(observed: i64, replicas: i64, updated: i64, reason: &str) -> Value {
        json!({
            "metadata": {"generation": 2},
            "spec": {"replicas": 2},
            "status": {
                "observedGeneration": observed, "replicas": replicas, "updatedReplicas": updated,
                "conditions": [{"type": "Progressing", "status": "True", "reason": reason}],
            },
        })
    }

    #[test]
    fn every_stage_of_a_rollout_counts() {
        const DONE: &str = "NewReplicaSetAvailable";
        assert!(!is_rolling(&of_two(2, 2, 2, DONE)));
        assert!(is_rolling(&of_two(1, 2, 2, DONE)), "the controller has not seen the change");
        assert!(is_rolling(&of_two(2, 3, 2, DONE)), "an old pod remains");
        assert!(is_rolling(&of_two(2, 2, 1, DONE)), "maxSurge is 0");
        assert!(is_rolling(&of_two(2, 2, 2, "ReplicaSetUpdated")), "the last pod is starting");
    }

    #[test]
    fn lost_pods_whose_replacements_are_refused_are_no_rollout() {
        let mut deployment = of_two(2, 0, 0, "NewReplicaSetAvailable");
        let refused = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"});
        deployment["status"]["conditions"].as_array_mut().unwrap().push(refused);
        assert!(!is_rolling(&deployment));
    }

    #[test]
    fn going_down_is_deletion_or_zero_replicas() {
        assert!(!is_going_down(&json!({"spec": {}})), "replicas default to 1");
        assert!(is_going_down(&json!({"spec": {"replicas": 0}})));
        assert!(is_going_down(&json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})));
    }
}
