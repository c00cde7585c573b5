use std::time::Duration;

use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use clap::{ArgAction, Parser, ValueEnum};
use purser_controller::ControllerFlags;
use purser_quota_core::{ChargeLifetime, Settings};
use purser_service::ServiceFlags;
use purser_service::flags::duration;

use crate::WebhookFlags;

/// Keeps ResourceQuota usage right, in place of the stock controller or beside it, and enforces ClusterQuotas
#[derive(Parser, Clone, Debug)]
#[command(name = "quota-sync", version = env!("PURSER_VERSION"))]
#[non_exhaustive]
pub struct Flags {
    #[command(flatten)]
    pub service: ServiceFlags<7071, 9071>,

    #[command(flatten)]
    pub controller: ControllerFlags,

    #[command(flatten)]
    pub webhook: WebhookFlags,

    /// What to do about ResourceQuotas
    #[arg(long, value_enum, value_name = "MODE", default_value = "observe")]
    pub resource_quotas: Mode,

    /// Hold limits when creates race deletes, at some cost in capacity; needs `manage`
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub strict_quotas: bool,

    /// How long recorded and true usage must differ to be reported as drift
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "45s")]
    pub drift_after: Duration,

    /// How often usage is sent to --stats-aggregator
    #[arg(long, value_name = "DURATION", value_parser = usage_interval, default_value = "1m")]
    pub usage_interval: Duration,

    /// The field managers that the API server's quota admission writes under
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "kube-apiserver,k3s")]
    #[arg(value_parser = purser_service::flags::trimmed::<String>)]
    pub admission_field_managers: Vec<String>,

    /// kube-controller-manager's name for --workers
    #[arg(long, value_name = "COUNT")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    pub concurrent_resource_quota_syncs: Option<usize>,

    /// For tests only: under 40s, quota is freed while its create may still succeed
    #[arg(long, hide = true, value_parser = duration)]
    test_charge_lifetime: Option<Duration>,
}

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Count and report drift, and write nothing; for clusters where the stock controller runs
    Observe,
    /// Keep their status; turn the stock controller off first
    Manage,
    /// Ignore them
    Off,
}

fn usage_interval(text: &str) -> Result<Duration, String> {
    let interval = Some(duration(text)?).filter(|it| (1..=3600).contains(&it.as_secs()));
    interval.ok_or_else(|| "expected 1s to 1h".into())
}

impl Flags {
    pub(crate) fn settings(&self) -> Settings {
        Settings {
            strict: self.strict_quotas,
            drift_after: self.drift_after,
            admission_managers: self.admission_field_managers.clone(),
            charge_lifetime: self.charge_lifetime(),
        }
    }

    pub(crate) fn charge_lifetime(&self) -> ChargeLifetime {
        self.test_charge_lifetime.map(ChargeLifetime).unwrap_or_default()
    }

    pub(crate) fn controller_flags(&self) -> ControllerFlags {
        let mut flags = self.controller.clone();
        flags.workers = self.concurrent_resource_quota_syncs.unwrap_or(flags.workers);
        // A replica that writes nothing needs no Lease, and must not keep one from a writer.
        flags.election.leader_elect &=
            self.resource_quotas == Mode::Manage || self.webhook.is_enabled();
        flags
    }
}
