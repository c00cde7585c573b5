//! Violations as text.

use purser_api_helpers::PrecisionExt;
use purser_proto::stats::v1::{StandingViolation, Violation};

use crate::output::{or_dash, table, time};

pub fn violations(violations: &[Violation]) -> String {
    if violations.is_empty() {
        return "No violations found.".into();
    }
    let rows = violations.iter().map(|it| {
        [
            time(it.last_seen),
            it.precision().mark(it.count),
            format!("{}{}", it.action, if it.dry_run { " (dry run)" } else { "" }),
            it.policy.clone(),
            crate::stats::origin(&it.engine, &it.cluster),
            or_dash(&it.namespace).into(),
            or_dash(&it.workload).into(),
            or_dash(&it.user).into(),
            it.message.clone(),
        ]
    });
    table(
        [
            "LAST SEEN",
            ">COUNT",
            "ACTION",
            "POLICY",
            "ENGINE",
            "NAMESPACE",
            "WORKLOAD",
            "USER",
            "MESSAGE",
        ],
        rows,
    )
}

pub fn standing(violations: &[StandingViolation]) -> String {
    if violations.is_empty() {
        return "No report lists a violation.".into();
    }
    let rows = violations.iter().map(|it| {
        [&it.policy, &it.engine, &it.namespace, &it.object, &it.message]
            .map(|it| or_dash(it).into())
    });
    table(["POLICY", "ENGINE", "NAMESPACE", "OBJECT", "MESSAGE"], rows)
}
