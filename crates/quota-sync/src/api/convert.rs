//! From the tracker's reports to messages.

use std::collections::HashMap;
use std::mem::discriminant;

use prost::Message;
use purser_proto::quota::v1::{self, CountState};
use purser_quota_check::quantity;
use purser_quota_core::{Detail, KindReport, QuotaReport, ResourceReport, SyncState};

use super::PAGE_BYTES;

/// One quota can name tens of thousands of kinds that do not exist.
const MAX_KINDS_IN_A_STATE: usize = 1000;

/// A sync state for the API, with the reason if it is stalled.
pub(super) fn state(state: Option<&SyncState>) -> (CountState, String) {
    match state {
        Some(SyncState::Synced) => (CountState::Synced, String::new()),
        Some(SyncState::Loading) => (CountState::Loading, String::new()),
        Some(SyncState::Stale(error)) => (CountState::Stalled, error.message.clone()),
        Some(SyncState::NotInstalled) | None => (CountState::Untracked, String::new()),
    }
}

pub(super) fn kinds(reports: impl Iterator<Item = KindReport>) -> Vec<v1::Kind> {
    let mut in_state = HashMap::<_, usize>::new();
    let listed = reports.filter(|report| {
        let count = in_state.entry(discriminant(&report.state)).or_default();
        *count += 1;
        *count <= MAX_KINDS_IN_A_STATE
    });
    listed.map(kind).collect()
}

fn kind(report: KindReport) -> v1::Kind {
    let (count_state, reason) = state(Some(&report.state));
    v1::Kind {
        name: report.kind.to_string(),
        state: count_state.into(),
        reason,
        objects: (report.state == SyncState::Synced).then_some(report.objects as u64),
        metadata_only: report.detail == Detail::Metadata,
        cause: match report.state {
            SyncState::Stale(error) => error.cause.label().into(),
            _ => String::new(),
        },
    }
}

pub(super) fn quota(report: QuotaReport) -> v1::Quota {
    let (all, mut bytes) = (report.resources.len(), 0);
    let fitting = report.resources.into_iter().map(resource).take_while(|resource| {
        bytes += resource.encoded_len();
        bytes <= PAGE_BYTES
    });
    let resources: Vec<_> = fitting.collect();
    v1::Quota {
        namespace: report.key.namespace.to_string(),
        name: report.key.name.to_string(),
        scopes: report.scopes.iter().map(ToString::to_string).collect(),
        omitted_resources: (all - resources.len()) as u64,
        resources,
    }
}

fn resource(report: ResourceReport) -> v1::Resource {
    let (count_state, reason) = state(report.kind.as_ref().map(|(_, state)| state));
    let consumers = report.top.into_iter().map(|consumer| v1::Consumer {
        name: consumer.name,
        owner: consumer.owner.unwrap_or_default(),
        amount: Some(quantity(consumer.amount)),
    });
    v1::Resource {
        name: report.name,
        hard: Some(quantity(report.hard)),
        used: report.recorded.map(quantity),
        counted: report.counted.map(quantity),
        drift: report.drift.map(quantity),
        pending: report.pending.map(quantity),
        kind: report.kind.map(|(kind, _)| kind.to_string()).unwrap_or_default(),
        state: count_state.into(),
        reason,
        top_consumers: consumers.collect(),
    }
}
