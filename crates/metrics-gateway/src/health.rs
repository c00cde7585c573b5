//! The health of purser's own services, as metrics.
//!
//! The labels are `component` and `replica`, since Prometheus usually gives `service` and `pod` to
//! the target that it scrapes.

use purser_api_helpers::seconds;
use purser_proto::gateway::v1::HealthLease;
use purser_proto::status::v1::GetStatusResponse;

use crate::exposition::{Family, Labels};

type Fact = (&'static str, &'static str, fn(&GetStatusResponse) -> bool);

const FACTS: [Fact; 5] = [
    ("purser_component_live", "Whether its heartbeat is within the idle deadline.", |it| it.live),
    ("purser_component_ready", "Whether every readiness check passes.", |it| it.ready),
    (
        "purser_component_rolling_update",
        "Whether its Deployment is in a rolling update, or cannot be looked up.",
        |it| it.rolling_update,
    ),
    (
        "purser_component_going_down",
        "Whether its Deployment is gone, being deleted, or scaled to zero.",
        |it| it.going_down,
    ),
    ("purser_component_debug_mode", "Whether it runs outside a pod.", |it| it.debug_mode),
];

/// Each status comes with the name of the source that gave it.
pub(crate) fn of_services(statuses: &[(&str, GetStatusResponse)]) -> Vec<Family> {
    let mut info = Family::gauge("purser_component_info", "The version that answered.");
    let mut checks = Family::gauge("purser_component_check", "Whether a readiness check passes.");
    let mut facts = FACTS.map(|(name, help, _)| Family::gauge(name, help));
    let mut starts = Family::gauge(
        "purser_component_certificate_start_timestamp_seconds",
        "When the certificate that it serves gRPC with became valid.",
    );
    let mut ends = Family::gauge(
        "purser_component_certificate_expiration_timestamp_seconds",
        "When the certificate that it serves gRPC with expires.",
    );
    for (name, status) in statuses {
        let labels = Labels::new([("component", name)]);
        info.sample(&labels.clone().with("version", &status.version), 1);
        for check in &status.checks {
            checks.sample(&labels.clone().with("check", &check.name), u8::from(check.passing));
        }
        for (family, (_, _, holds)) in facts.iter_mut().zip(FACTS) {
            family.sample(&labels, u8::from(holds(status)));
        }
        if let Some((start, end)) =
            status.certificate_start_time.zip(status.certificate_expire_time)
        {
            starts.sample(&labels, start.seconds);
            ends.sample(&labels, end.seconds);
        }
    }
    [info, checks, starts, ends].into_iter().chain(facts).collect()
}

pub(crate) fn of_leases(leases: &[HealthLease]) -> [Family; 3] {
    let mut ages = Family::gauge(
        "purser_health_lease_age_seconds",
        "Time since the replica last stamped its Lease.",
    );
    let mut deadlines =
        Family::gauge("purser_health_lease_deadline_seconds", "The replica's idle deadline.");
    let mut failing = Family::gauge(
        "purser_health_lease_check_failing",
        "A readiness check that the replica fails, as its Lease says.",
    );
    for lease in leases {
        let labels = Labels::new([("component", &lease.service), ("replica", &lease.replica)]);
        ages.sample(&labels, format_args!("{:.3}", lease.age.map_or(0.0, seconds)));
        deadlines.sample(&labels, lease.deadline.map_or(0.0, seconds));
        for check in &lease.failing_checks {
            failing.sample(&labels.clone().with("check", &check.name), 1);
        }
    }
    [ages, deadlines, failing]
}
