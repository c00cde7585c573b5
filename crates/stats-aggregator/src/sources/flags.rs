use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args};
use purser_service::flags::duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Args, Clone, Debug)]
pub(crate) struct SourceFlags {
    /// The name of the cluster that is read, and of reports that name none
    #[arg(long, value_name = "NAME", default_value = "", hide_default_value = true)]
    #[arg(value_parser = cluster)]
    pub(super) cluster: String,

    /// Read ValidatingAdmissionPolicies' and webhooks' figures from the API servers
    #[arg(long, switch = ())]
    pub(super) scrape_apiserver: bool,

    /// Read Kyverno's figures from its pods; implies --watch-kyverno-policies
    #[arg(long, switch = ())]
    pub(super) scrape_kyverno: bool,

    /// Watch Kyverno's policies, to start them at zero and retire them when it pushes
    #[arg(long, switch = ())]
    pub(super) watch_kyverno_policies: bool,

    /// Where Kyverno's pods are
    #[arg(long, value_name = "NAMESPACE", default_value = "kyverno")]
    pub(super) kyverno_namespace: String,

    /// The labels of Kyverno's pods
    #[arg(long, value_name = "SELECTOR", default_value = "app.kubernetes.io/part-of=kyverno")]
    pub(super) kyverno_selector: String,

    /// Count Gatekeeper's denials by constraint, from its admission Events, and read its constraints' status
    #[arg(long, switch = ())]
    pub(super) watch_gatekeeper: bool,

    /// Where Gatekeeper writes its Events [default: any namespace; for --watch-events, gatekeeper-system]
    #[arg(long, value_name = "NAMESPACE")]
    pub(super) gatekeeper_namespace: Option<String>,

    /// Store the violations that FailedCreate Events and Gatekeeper's Events tell of
    #[arg(long, switch = ())]
    pub(super) watch_events: bool,

    /// Watch PolicyReports, OpenReports and Gatekeeper's constraints for objects that violate now
    #[arg(long, switch = ())]
    pub(super) watch_policy_reports: bool,

    /// How often sources are read
    #[arg(long, value_name = "DURATION", value_parser = interval, default_value = "15s")]
    pub(super) scrape_interval: Duration,

    /// How long a deleted policy's figures are kept
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "1h")]
    pub(super) retire_after: Duration,
}

trait Switch {
    /// `--flag` or `--flag=false`, as Kubernetes's own programs take it.
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        self.value_name("BOOL")
            .action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .num_args(0..=1)
            .require_equals(true)
            .default_value("false")
            .default_missing_value("true")
            .required(false)
    }
}

fn cluster(text: &str) -> Result<String, purser_stats_core::InvalidField> {
    purser_stats_core::check_cluster(text).map(|()| text.into())
}

/// An increase that took longer than five minutes would fit no recent window.
fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|interval| (SHORTEST_INTERVAL..LONGEST_INTERVAL).contains(interval))
        .ok_or_else(|| "must be at least 100ms, and under 5m".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_interval_runs_from_100_ms_to_under_five_minutes() {
        let accepted = ["99ms", "100ms", "4m59s", "5m"].map(|text| super::interval(text).is_ok());
        assert_eq!(accepted, [false, true, true, false]);
    }
}
