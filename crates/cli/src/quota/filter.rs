//! Which limits `purser quota` shows, and in what order.

use clap::ValueEnum;
use purser_proto::quota::v1::{ClusterQuota, Quantity, Quota};

#[derive(clap::Args)]
pub struct Filter {
    /// Only the ResourceQuotas or the ClusterQuota of this name; a ClusterQuota also gets its largest workloads
    pub name: Option<String>,

    /// The order of quotas, and of the limits in each
    #[arg(long, value_enum, default_value = "name", hide_env = true)]
    sort: Order,

    /// Only limits that are at least this full, or whose usage is not known
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    min_fullness: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Order {
    Name,
    /// The fullest first
    Fullness,
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .trim_end_matches('%')
        .parse::<f64>()
        .ok()
        .filter(|it| it.is_finite() && *it >= 0.0);
    number.map(|it| it / 100.0).ok_or_else(|| "expected a percentage, such as 80".into())
}

/// Unknown usage counts as the fullest, so that no filter hides it. A limit of 0 that nothing uses is a
/// ban and no shortage.
fn fullness(used: Option<&Quantity>, hard: Option<&Quantity>) -> f64 {
    match used.zip(hard) {
        Some((used, _)) if used.value == 0.0 => 0.0,
        Some((used, hard)) => used.value / hard.value + 1e-9,
        None => f64::INFINITY,
    }
}

impl Filter {
    pub fn is_narrowing(&self) -> bool {
        self.min_fullness.is_some()
    }

    pub fn keep_named(&self, quotas: &mut Vec<Quota>, shared: &mut Vec<ClusterQuota>) {
        quotas.retain(|it| self.name.as_ref().is_none_or(|name| it.name == *name));
        shared.retain(|it| self.name.as_ref().is_none_or(|name| it.name == *name));
    }

    pub fn arrange(&self, quotas: &mut Vec<Quota>, shared: &mut Vec<ClusterQuota>) {
        self.arrange_by(
            quotas,
            |it| &mut it.resources,
            |it| fullness(it.used.as_ref().or(it.counted.as_ref()), it.hard.as_ref()),
        );
        self.arrange_by(
            shared,
            |it| &mut it.resources,
            |it| fullness(it.used.as_ref(), it.hard.as_ref()),
        );
    }

    fn arrange_by<Q, R>(
        &self,
        quotas: &mut Vec<Q>,
        resources: fn(&mut Q) -> &mut Vec<R>,
        fullness: fn(&R) -> f64,
    ) {
        if let Some(least) = self.min_fullness {
            quotas.iter_mut().for_each(|it| resources(it).retain(|it| fullness(it) >= least));
            quotas.retain_mut(|it| !resources(it).is_empty());
        }
        if self.sort == Order::Fullness {
            let fullest = |mut quota: Q| {
                resources(&mut quota)
                    .sort_by(|one, other| fullness(other).total_cmp(&fullness(one)));
                (resources(&mut quota).first().map_or(0.0, fullness), quota)
            };
            let mut ranked = Vec::from_iter(quotas.drain(..).map(fullest));
            ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
            quotas.extend(ranked.into_iter().map(|it| it.1));
        }
    }
}
