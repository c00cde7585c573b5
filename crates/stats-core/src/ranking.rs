//! The order of a list, and a position in it that stays meaningful while policies come and go.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::sources::is_own_webhook;
use crate::{Count, Figures, PolicyKey, Stored, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Name,
    Slowest,
    /// By a count, highest first.
    Most(Count),
}

/// Sorts by score, highest first, then by name, engine and cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    score: Reverse<u128>,
    pub key: Arc<PolicyKey>,
}

impl Stored for Rank {}

impl Order {
    /// purser's own webhook is listed by name only, since each ClusterQuota is ranked in its place.
    pub fn includes(self, key: &PolicyKey) -> bool {
        self == Self::Name || !is_own_webhook(key)
    }

    /// A policy with no figures ranks last.
    pub fn rank(self, key: Arc<PolicyKey>, figures: Option<&Figures>) -> Rank {
        let summary = figures.map(|figures| Summary::new(&key, figures, figures));
        let score = summary.map_or(0, |summary| match self {
            Self::Name => 0,
            Self::Most(count) => summary.count(count).into(),
            Self::Slowest => summary.mean().unwrap_or(0),
        });
        Rank { score: Reverse(score), key }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Engine;

    #[test]
    fn our_own_webhooks_are_in_no_ranking() {
        let names =
            ["probe.purser.dev", "create.team.clusterquota.purser.dev", "other.example.com"];
        let keys = names.map(|name| Engine::ValidatingWebhook.key("", "", name));
        for (order, ours) in
            [(Order::Name, true), (Order::Slowest, false), (Order::Most(Count::Blocked), false)]
        {
            assert_eq!(keys.each_ref().map(|key| order.includes(key)), [ours, ours, true]);
        }
    }
}
