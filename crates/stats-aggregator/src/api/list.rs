//! Pages through a ranking. The first page makes it and the later ones reuse it, so that reading them
//! all costs as much as ranking once. A token also works without it, as on another replica.
//!
//! Up to eight rankings are kept, for 30 s between pages. Without one, a policy whose figures change
//! can be missed or come twice, unless the order is by name.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use parking_lot::Mutex;
use prost::Message;
use purser_proto::stats::v1::{ListPolicyStatsRequest, ListPolicyStatsResponse};
use purser_stats_core::{Rank, Stored};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::error::ApiError;
use super::ranking::Ranking;
use super::render::{self, CHUNK, Detail};
use crate::store::Store;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// Clients refuse messages over 4 MiB by default.
const MAX_PAGE_BYTES: usize = 3 << 20;
/// Each builds a page of megabytes; more wait their turn.
const MAX_LISTS: usize = 4;
const MAX_KEPT: usize = 8;
const KEPT_FOR: Duration = Duration::from_secs(30);

pub(super) struct Lists {
    turns: Semaphore,
    /// Oldest first.
    unfinished: Arc<Mutex<Vec<Unfinished>>>,
}

struct Unfinished {
    /// The request for the next page, with no size.
    request: ListPolicyStatsRequest,
    ranking: Arc<Ranking>,
    _expiry: AbortOnDropHandle<()>,
}

pub(super) fn page_size(asked: u32) -> usize {
    if asked == 0 { DEFAULT_PAGE_SIZE } else { MAX_PAGE_SIZE.min(asked as usize) }
}

impl Lists {
    pub(super) fn new() -> Self {
        Self { turns: Semaphore::new(MAX_LISTS), unfinished: Arc::default() }
    }

    pub(super) async fn page(
        &self,
        store: &Store,
        mut request: ListPolicyStatsRequest,
    ) -> Result<ListPolicyStatsResponse, ApiError> {
        let _turn = self.turns.acquire().await;
        let (after, size) =
            (position(&request.page_token)?, page_size(std::mem::take(&mut request.page_size)));
        let kept = self.unfinished.lock().extract_if(.., |it| it.request == request).next();
        let ranking = match kept {
            Some(kept) => kept.ranking,
            None => Ranking::of(store, &request).await?.into(),
        };
        let mut page = ListPolicyStatsResponse {
            total_size: ranking.ranks.len() as u32,
            ..Default::default()
        };
        if after.is_none() {
            let cluster = request.filter.as_ref().and_then(|filter| filter.cluster.as_deref());
            let mut statuses = store.statuses().await?;
            statuses.retain(|status| cluster.is_none_or(|cluster| *status.cluster == *cluster));
            page.sources = statuses.into_iter().map(render::source_status).collect();
            page.coverage = ranking.range.as_ref().map(|(periods, _)| periods.to_message());
            (page.notes, page.damaged) = (ranking.notes(), ranking.damaged.clone());
        }
        let rest =
            &ranking.ranks[ranking.ranks.partition_point(|rank| Some(rank) <= after.as_ref())..];
        let detail = if request.totals_only { Detail::TotalsOnly } else { Detail::Full };
        let covered =
            fill(&mut page, store, &ranking, &rest[..size.min(rest.len())], detail).await?;
        // Reading may have found more.
        let found = Vec::from_iter(page.policies.iter().flat_map(|it| it.damaged.clone()));
        page.damaged =
            BTreeSet::from_iter(page.damaged.into_iter().chain(found)).into_iter().collect();
        if covered < rest.len() {
            // The random part keeps two readers of the same list from taking each other's ranking.
            page.next_page_token = format!(
                "{}.{:x}",
                BASE64.encode(rest[covered - 1].to_bytes()),
                rand::random::<u64>()
            );
            self.keep(
                ListPolicyStatsRequest { page_token: page.next_page_token.clone(), ..request },
                ranking,
            );
        }
        Ok(page)
    }

    fn keep(&self, request: ListPolicyStatsRequest, ranking: Arc<Ranking>) {
        let (all, expired) = (self.unfinished.clone(), request.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            all.lock().retain(|it| it.request != expired);
        });
        let mut unfinished = self.unfinished.lock();
        unfinished.push(Unfinished { request, ranking, _expiry: AbortOnDropHandle::new(expiry) });
        if unfinished.len() > MAX_KEPT {
            unfinished.remove(0);
        }
    }
}

/// Returns how many of `ranks` the page covers, which is at least one if there are any.
async fn fill(
    page: &mut ListPolicyStatsResponse,
    store: &Store,
    ranking: &Ranking,
    ranks: &[Rank],
    detail: Detail,
) -> Result<usize, ApiError> {
    let (mut covered, mut bytes) = (0, 0);
    for chunk in ranks.chunks(CHUNK) {
        let keys = chunk.iter().map(|rank| rank.key.clone());
        let found = match &ranking.range {
            Some((periods, sums)) => {
                keys.map(|key| periods.policy_stats(&key, &sums[&key], None)).collect()
            }
            None => render::read(store, keys.collect(), detail).await?,
        };
        let mut found = found.into_iter().peekable();
        for Rank { key, .. } in chunk {
            if bytes > MAX_PAGE_BYTES {
                return Ok(covered);
            }
            // A policy that was removed meanwhile is missing.
            let stats = found.next_if(|stats| {
                [&*stats.policy, &stats.engine, &stats.cluster]
                    == [&*key.name, &key.engine, &key.cluster]
            });
            bytes += stats.as_ref().map_or(0, Message::encoded_len);
            page.policies.extend(stats);
            covered += 1;
        }
    }
    Ok(covered)
}

fn position(token: &str) -> Result<Option<Rank>, ApiError> {
    if token.is_empty() {
        return Ok(None);
    }
    let rank = BASE64
        .decode(token.split('.').next().unwrap_or(token))
        .ok()
        .and_then(|bytes| Rank::from_bytes(&bytes).ok());
    rank.map(Some).ok_or(ApiError::Argument("page_token: is not one that this server gave"))
}
