//! Filters, sorts and pages.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use prost::Message;
use purser_proto::stats::v1::{
    self, ListPolicyStatsRequest, ListPolicyStatsResponse, PolicyFilter,
};
use purser_stats_core::{Cause, Order, Policy, PolicyKey, Rank, Stored, Window};

use super::error::ApiError;
use super::render::{self, CHUNK, Detail};
use crate::store::Store;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// Clients refuse messages over 4 MiB by default.
const MAX_PAGE_BYTES: usize = 3 << 20;

pub(super) async fn matching(
    store: &Store,
    filter: &PolicyFilter,
) -> Result<Vec<Policy>, ApiError> {
    let mut policies = store.policies().await?;
    policies.retain(|Policy { key, .. }| {
        key.name.contains(&filter.name_contains)
            && filter.engine.as_ref().is_none_or(|engine| *key.engine == **engine)
            && filter.cluster.as_ref().is_none_or(|cluster| *key.cluster == **cluster)
    });
    Ok(policies)
}

pub(super) async fn page(
    store: &Store,
    request: &ListPolicyStatsRequest,
) -> Result<ListPolicyStatsResponse, ApiError> {
    let after = position(&request.page_token)?;
    let mut ranks = ranked(store, request).await?;
    let mut page = ListPolicyStatsResponse { total_size: ranks.len() as u32, ..Default::default() };
    if after.is_none() {
        let cluster = request.filter.as_ref().and_then(|filter| filter.cluster.as_deref());
        let mut statuses = store.statuses().await?;
        statuses.retain(|status| cluster.is_none_or(|cluster| *status.cluster == *cluster));
        page.sources = statuses.into_iter().map(render::source_status).collect();
    }
    ranks.retain(|rank| after.as_ref().is_none_or(|after| rank > after));
    let size = match request.page_size as usize {
        0 => DEFAULT_PAGE_SIZE,
        size => size.min(MAX_PAGE_SIZE),
    };
    // Only the page is sorted, or reading every page would sort everything many times.
    let size = size.min(ranks.len());
    if size < ranks.len() {
        ranks.select_nth_unstable(size);
    }
    ranks[..size].sort_unstable();
    let detail = if request.totals_only { Detail::TotalsOnly } else { Detail::Full };
    let covered = fill(&mut page, store, &ranks[..size], detail).await?;
    if covered < ranks.len() {
        page.next_page_token = BASE64.encode(ranks[covered - 1].to_bytes());
    }
    Ok(page)
}

/// Returns how many of `ranks` the page covers, which is at least one if there are any.
async fn fill(
    page: &mut ListPolicyStatsResponse,
    store: &Store,
    ranks: &[Rank],
    detail: Detail,
) -> Result<usize, ApiError> {
    let (mut covered, mut bytes) = (0, 0);
    for chunk in ranks.chunks(CHUNK) {
        let keys = chunk.iter().map(|rank| rank.key.clone()).collect();
        let mut found = render::read(store, keys, detail).await?.into_iter().peekable();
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
    let rank = BASE64.decode(token).ok().and_then(|bytes| Rank::from_bytes(&bytes).ok());
    rank.map(Some).ok_or(ApiError::Argument("page_token: is not one that this server gave"))
}

async fn ranked(store: &Store, request: &ListPolicyStatsRequest) -> Result<Vec<Rank>, ApiError> {
    let (order, cause, window) = sorting(request)?;
    let policies = matching(store, &request.filter.clone().unwrap_or_default()).await?;
    let mut keys: Vec<Arc<PolicyKey>> = policies.into_iter().map(|policy| policy.key).collect();
    keys.retain(|key| order.includes(key));
    let namespace = request.blocked_in_namespace.as_str();
    if order == Order::Name && namespace.is_empty() {
        return Ok(keys.into_iter().map(|key| order.rank(key, None)).collect());
    }
    let (compared, total) = ((cause, window), (cause, Window::Total));
    let parts = if namespace.is_empty() || compared == total {
        vec![compared]
    } else {
        vec![compared, total]
    };
    let mut ranks = Vec::with_capacity(keys.len());
    for chunk in keys.chunks(CHUNK) {
        for record in store.read(chunk.into(), parts.clone()).await? {
            if namespace.is_empty()
                || record.part(total).is_some_and(|tally| tally.namespaces.contains(namespace))
            {
                ranks.push(order.rank(
                    record.policy.key.clone(),
                    record.part(compared).map(|tally| &tally.figures),
                ));
            }
        }
    }
    Ok(ranks)
}

fn sorting(request: &ListPolicyStatsRequest) -> Result<(Order, Cause, Window), ApiError> {
    let order = match v1::Order::try_from(request.order) {
        Ok(v1::Order::Unspecified | v1::Order::Name) => Order::Name,
        Ok(v1::Order::Slowest) => Order::Slowest,
        Ok(v1::Order::MostBlocking) => Order::MostBlocking,
        Err(_) => return Err(ApiError::Argument("order: is not a known value")),
    };
    let window = match v1::Window::try_from(request.window) {
        Ok(v1::Window::Unspecified | v1::Window::Total) => Window::Total,
        Ok(v1::Window::LastFiveMinutes) => Window::LastFiveMinutes,
        Ok(v1::Window::LastHour) => Window::LastHour,
        Err(_) => return Err(ApiError::Argument("window: is not a known value")),
    };
    let cause = v1::Cause::try_from(request.cause)
        .map_err(|_| ApiError::Argument("cause: is not a known value"))?;
    Ok((order, super::stat::cause(cause), window))
}
