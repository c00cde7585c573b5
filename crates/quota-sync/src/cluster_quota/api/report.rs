//! One ClusterQuota as a message.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kube::api::ListParams;
use purser_controller::JsonSource;
use purser_proto::quota::v1;
use purser_quota_core::Quantity;
use purser_quota_core::cluster_quota::{Amounts, Enforcement, Ledger};
use tonic::Status;

use super::unavailable;
use crate::api::quantity;
use crate::cluster_quota::ClusterQuotas;
use crate::cluster_quota::resources::{self, ClusterQuota, QUOTA_LABEL, ShareStatus};
use crate::reader::collect;

impl ClusterQuotas {
    /// With the share of one `namespace`, or else the `top` largest.
    pub(super) async fn report(
        &self,
        quota: &ClusterQuota,
        namespace: Option<&str>,
        top: usize,
    ) -> Result<v1::ClusterQuota, Status> {
        let ledger = &self.ledger(&quota.name).ledger;
        let most = if namespace.is_some() { 1 } else { top };
        let mut shares =
            if most > 0 { self.shares(&quota.name, namespace).await? } else { Vec::new() };
        shares.retain(|(namespace, _)| ledger.members().contains(namespace));
        let terms = quota.spec.as_ref().map(|spec| spec.terms.clone()).unwrap_or_default();
        let resources = terms.hard.iter().map(|(name, hard)| v1::ClusterResource {
            shares: largest(&shares, name, most, namespace.is_some()),
            ..resource(ledger, name, *hard)
        });
        let condition =
            quota.ready_condition().filter(|it| it.observed_generation == Some(quota.generation));
        let enforcement = match quota.enforcement() {
            Enforcement::Deny => v1::Enforcement::Deny,
            Enforcement::Warn => v1::Enforcement::Warn,
        };
        Ok(v1::ClusterQuota {
            name: quota.name.clone(),
            enforcement: enforcement.into(),
            ready: quota.is_ready(),
            reason: condition.map_or("Counting".into(), |it| it.reason.clone()),
            message: condition.map(|it| it.message.clone()).unwrap_or_default(),
            namespace_count: ledger.members().len() as u32,
            scopes: terms.scopes().iter().map(ToString::to_string).collect(),
            resources: resources.collect(),
        })
    }

    async fn shares(
        &self,
        quota: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<(String, Amounts)>, Status> {
        let selectors = ListParams::default().labels(&format!("{QUOTA_LABEL}={quota}"));
        let source =
            JsonSource { api: resources::shares(self.state.client(), namespace), selectors };
        let shares = collect(&source, |it| {
            Some((it.metadata.namespace.clone()?, ShareStatus::of(&it).share))
        });
        match shares.await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            shares => shares.map_err(unavailable),
        }
    }
}

fn resource(ledger: &Ledger, name: &str, hard: Quantity) -> v1::ClusterResource {
    let used = ledger.used().get(name).copied();
    v1::ClusterResource {
        name: name.into(),
        hard: Some(quantity(hard)),
        used: used.map(quantity),
        reserved: used.map(|_| quantity(ledger.reserved(name).spelt_like(hard))),
        shares: Vec::new(),
    }
}

fn largest(
    shares: &[(String, Amounts)],
    name: &str,
    most: usize,
    with_zeros: bool,
) -> Vec<v1::NamespaceShare> {
    let shares = shares
        .iter()
        .filter_map(|(namespace, share)| Some((Reverse(*share.get(name)?), namespace)));
    let sorted: BTreeSet<_> =
        shares.filter(|(used, _)| with_zeros || used.0.is_positive()).collect();
    let share = |(Reverse(used), namespace): (_, &String)| v1::NamespaceShare {
        namespace: namespace.clone(),
        used: Some(quantity(used)),
    };
    sorted.into_iter().take(most).map(share).collect()
}
