//! Takes purser's scheduling gate off pods. `purser quota release` uses this with no service running.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use purser_controller::{Collection, list};
use purser_quota_core::cluster_quota::GATE;
use purser_quota_core::{Object, ObjectKey, Rules};
use purser_service::error_chain;
use serde_json::json;

use crate::cluster_quota::ENTRY_SUFFIX;
pub use crate::cluster_quota::turn_off;
use crate::protobuf::{self, ProtobufListWatch};

/// Enough for the validating webhook to decide many in one write of a ledger.
pub(crate) const RELEASES_AT_ONCE: usize = 32;

/// What came of one pass over the waiting pods.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Released {
    pub released: usize,
    /// Those that are still gated.
    pub remaining: usize,
    /// The first refusal or failure of purser's own webhook.
    pub by_webhook: Option<String>,
    /// Every other failure.
    pub failures: Vec<(ObjectKey, String)>,
}

/// The pods behind the gate, oldest first, each with its uid.
pub async fn waiting_pods(
    client: &Client,
    namespace: Option<&str>,
) -> kube::Result<Vec<(ObjectKey, String)>> {
    let unscheduled = Collection::of::<Pod>(client, namespace).fields("spec.nodeName=");
    let parse = |bytes: &[u8]| {
        Object::from_pod_protobuf(bytes, Rules::default()).map_err(|it| error_chain(&it))
    };
    let pods = list(ProtobufListWatch::new(unscheduled, parse)).await?;
    let mut waiting = Vec::from_iter(pods.iter().filter_map(|it| Some((it.waiting()?, it.key()))));
    waiting.sort();
    Ok(waiting.into_iter().map(|((_, uid), key)| (key, uid.into())).collect())
}

/// Tries each waiting pod once. It stops early if purser's webhook cannot be called.
pub async fn release_all(client: &Client, namespace: Option<&str>) -> kube::Result<Released> {
    let pods = waiting_pods(client, namespace).await?;
    let mut all = Released { remaining: pods.len(), ..Released::default() };
    let releases = pods.into_iter().map(|(key, uid)| async move {
        (release(client, &key.namespace, &key.name, &uid).await, key)
    });
    let mut releases = stream::iter(releases).buffer_unordered(RELEASES_AT_ONCE);
    while let Some((outcome, key)) = releases.next().await {
        match outcome {
            Ok(()) => (all.released, all.remaining) = (all.released + 1, all.remaining - 1),
            Err(kube::Error::Api(status)) if status.message.contains(ENTRY_SUFFIX) => {
                all.by_webhook.get_or_insert(status.message);
                if status.code != 403 {
                    break;
                }
            }
            Err(error) => all.failures.push((key, error_chain(&error))),
        }
    }
    Ok(all)
}

/// A pod that is gone counts as released. The uid keeps the patch from a new pod of the same name.
pub(crate) async fn release(
    client: &Client,
    namespace: &str,
    name: &str,
    uid: &str,
) -> kube::Result<()> {
    let patch = json!({"metadata": {"uid": uid}, "spec": {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}});
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}?fieldManager=purser");
    match protobuf::patch(client, path, patch.to_string()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome,
    }
}
