//! Scrapes of both gateways, each of which calls the other three services.

use std::sync::Arc;

use purser_tests::sample;

use super::{Count, Pace};
use crate::fleet::Two;

const SOURCES: [&str; 3] = ["stats-aggregator", "quota-sync", "csr-signer"];

pub struct Scrapes {
    gateways: Two,
    /// The times that both gateways reached every service.
    pub whole: Count,
}

impl Scrapes {
    pub fn new(gateways: &Two) -> Self {
        Self { gateways: gateways.clone(), whole: Count::default() }
    }

    pub async fn keep_scraping(self: Arc<Self>, mut pace: Pace) {
        while pace.rest(1000..3000).await {
            let [first, second] = &self.gateways;
            let pages = <[_; 2]>::from(tokio::join!(first.get("/metrics"), second.get("/metrics")));
            self.whole.add(pages.iter().all(|page| page.as_deref().is_ok_and(is_whole)).into());
        }
    }
}

fn is_whole(page: &str) -> bool {
    let up = |source| sample(page, &format!("purser_source_up{{source=\"{source}\"}}"));
    SOURCES.iter().all(|source| up(source) == Some(1.0))
}
