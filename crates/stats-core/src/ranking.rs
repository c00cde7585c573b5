//! The order of a list, and a position in it that stays meaningful while policies come and go.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Count, Figures, PolicyKey, Stored, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Name,
    Slowest,
    MostBlocking,
}

/// Sorts by score, highest first, then by name, engine and cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank {
    score: Reverse<u128>,
    pub key: Arc<PolicyKey>,
}

impl Stored for Rank {}

impl Order {
    /// A policy with no figures ranks last.
    pub fn rank(self, key: Arc<PolicyKey>, figures: Option<&Figures>) -> Rank {
        let summary = figures.map(|figures| Summary::new(&key, figures, figures));
        let score = summary.map_or(0, |summary| match self {
            Self::Name => 0,
            Self::MostBlocking => summary.count(Count::Blocked).into(),
            Self::Slowest => summary.mean().unwrap_or(0),
        });
        Rank { score: Reverse(score), key }
    }
}
