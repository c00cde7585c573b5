//! The mutating webhook. It answers from the caches alone and never refuses: a pod that it leaves as it
//! is still meets the validating webhook.

use axum::response::Response;
use k8s_openapi::ByteString;
use purser_kubernetes_core::is_dns_label;
use purser_quota_core::Rules;
use purser_quota_core::cluster_quota::{GATE, GateChange, NewPod};
use serde_json::json;

use super::review::{AdmissionRequest, BadRequest, respond_with};
use crate::cluster_quota::state::ClusterQuotas;

pub(super) fn answer(
    quotas: &ClusterQuotas,
    body: &[u8],
    rules: Rules,
) -> Result<Response, BadRequest> {
    let body = String::from_utf8_lossy(body);
    let AdmissionRequest { uid, namespace, object, dry_run, .. } = AdmissionRequest::parse(&body)?;
    let pod = object
        .filter(|_| is_dns_label(&namespace))
        .and_then(|it| NewPod::new(it.get(), rules).ok());
    let change = pod.map_or(GateChange::None, |pod| {
        quotas.replica.update(|it, now| {
            it.gate(&namespace, &pod, dry_run, &|quota| quotas.ledger_of(quota), now.instant)
        })
    });
    let operation = match change {
        GateChange::None => return Ok(respond_with(&json!({"uid": uid, "allowed": true}))),
        GateChange::Add(0) => {
            json!({"op": "add", "path": "/spec/schedulingGates", "value": [{"name": GATE}]})
        }
        GateChange::Add(_) => {
            json!({"op": "add", "path": "/spec/schedulingGates/-", "value": {"name": GATE}})
        }
        GateChange::Remove(position) => {
            json!({"op": "remove", "path": format!("/spec/schedulingGates/{position}")})
        }
    };
    let patch = ByteString(json!([operation]).to_string().into());
    Ok(respond_with(
        &json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}),
    ))
}
