//! Asks the API server whether a requester may have a kubelet client certificate.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use purser_certs_core::node_client::Permission;

use crate::client::CsrClient;
use crate::csr::Spec;

const REMEMBERED_FOR: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 1024;

/// The first of `sufficient` that the requester holds.
pub(crate) async fn permission_held(
    client: &CsrClient,
    requester: &Spec,
    sufficient: &[Permission],
) -> kube::Result<Option<Permission>> {
    for &permission in sufficient {
        if client.allows(requester, permission).await? {
            return Ok(Some(permission));
        }
    }
    Ok(None)
}

/// Recent refusals, so that a flood from one requester costs a review a second and not one each.
/// Grants are never remembered.
#[derive(Default)]
pub(super) struct Refusals {
    hasher: RandomState,
    until: Mutex<HashMap<u64, Instant>>,
}

impl Refusals {
    pub(super) async fn permission_held(
        &self,
        client: &CsrClient,
        requester: &Spec,
        sufficient: &[Permission],
    ) -> kube::Result<Option<Permission>> {
        let Spec { username, uid, groups, extra, .. } = requester;
        let key = self.hasher.hash_one((username, uid, groups, extra, sufficient));
        if self.until.lock().get(&key).is_some_and(|until| Instant::now() < *until) {
            return Ok(None);
        }
        let held = permission_held(client, requester, sufficient).await?;
        if held.is_none() {
            let mut until = self.until.lock();
            if until.len() >= MAX_REMEMBERED {
                until.clear();
            }
            until.insert(key, Instant::now() + REMEMBERED_FOR);
        }
        Ok(held)
    }
}
