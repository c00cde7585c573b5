use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};
use purser_service::flags::duration;

#[derive(Args, Clone, Debug)]
pub struct ElectionFlags {
    /// Work only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true")]
    pub leader_elect: bool,

    /// How long the others wait for a silent leader
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "15s")]
    pub leader_elect_lease_duration: Duration,

    /// How long a leader works without renewing; shorter than the lease duration
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "10s")]
    pub leader_elect_renew_deadline: Duration,

    /// How often the Lease is renewed or tried for; shorter than the renew deadline
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "1s")]
    pub leader_elect_retry_period: Duration,

    /// The Lease's name [default: purser-SERVICE]
    #[arg(long, value_name = "NAME")]
    pub leader_elect_resource_name: Option<String>,

    /// The Lease's namespace [default: --namespace]
    #[arg(long, value_name = "NAMESPACE")]
    pub leader_elect_resource_namespace: Option<String>,
}

impl ElectionFlags {
    pub(crate) fn timing_is_safe(&self) -> bool {
        Duration::ZERO < self.leader_elect_retry_period
            && self.leader_elect_retry_period < self.leader_elect_renew_deadline
            && self.leader_elect_renew_deadline < self.leader_elect_lease_duration
    }
}
