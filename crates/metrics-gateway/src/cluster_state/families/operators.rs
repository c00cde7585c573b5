//! The `cluster_operator_*` families.

use purser_health_core::{Conditions, Status};

use crate::cluster_state::{ClusterState, Platform};
use crate::exposition::{Family, Labels};

/// The name under which the ClusterVersion's own conditions appear.
const CLUSTER_VERSION: &str = "version";

pub(super) fn families(view: &ClusterState, platform: &Platform) -> [Family; 3] {
    let mut up = Family::gauge("cluster_operator_up", "Whether the operator is working.");
    let mut conditions = Family::gauge(
        "cluster_operator_conditions",
        "An operator's condition: 1 if True, 0 if False, absent if Unknown.",
    );
    let mut transitions = Family::gauge(
        "cluster_operator_condition_transitions",
        "How often the condition changed status while this gateway watched.",
    );
    let operators = view.operators(platform);
    for (name, operator) in &operators {
        let named = Labels::new([("name", name)]);
        let is_up = operator.is_up(view.up_rule);
        up.sample(&named.clone().with("version", &operator.version), u8::from(is_up));
        add_conditions(&mut conditions, name, &operator.conditions);
        for (condition, count) in operator.conditions.transitions() {
            transitions.sample(&named.clone().with("condition", condition), count);
        }
    }
    if let Platform::Managed(version) = platform
        && !operators.contains_key(CLUSTER_VERSION)
    {
        add_conditions(&mut conditions, CLUSTER_VERSION, &version.conditions);
    }
    [up, conditions, transitions]
}

fn add_conditions(family: &mut Family, name: &str, conditions: &Conditions) {
    for (condition, state) in conditions.iter().filter(|(_, it)| it.status != Status::Unknown) {
        let labels = [("name", name), ("condition", condition), ("reason", &state.reason)];
        family.sample(&Labels::new(labels), u8::from(state.status == Status::True));
    }
}
