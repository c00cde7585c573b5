//! The calls that concern single requests: bounded in number, and patient on a 429.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, Method, StatusCode};
use kube::Client;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use prometheus::IntCounter;
use purser_certs_core::node_client::Permission;
use purser_controller::{ObjectKey, ServedKind, decode_object};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::csr::{Contents, Csr, Object, Spec, Status};

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
/// A request's name may hold nearly anything, such as a space or a question mark.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// kube panics if a path passes 64 KiB once the kubeconfig's own is put before it.
const MAX_PATH_BYTES: usize = 60_000;
/// After these, the work queue's backoff takes over.
const TRIES_WHEN_THROTTLED: usize = 3;
/// The most that the API server asks for.
const LONGEST_PAUSE_SECONDS: u64 = 32;

/// What became of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written {
    Yes,
    /// The request has changed or gone. The watch will say how, so there is nothing to retry.
    Outdated,
}

pub(crate) struct CsrClient {
    client: Client,
    in_flight: Semaphore,
    throttled: IntCounter,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Update<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: &'a RawValue,
    spec: &'a Spec,
    status: &'a Status,
}

impl CsrClient {
    pub(crate) fn new(client: Client, in_flight: usize, throttled: IntCounter) -> Self {
        Self { client, in_flight: Semaphore::new(in_flight), throttled }
    }

    pub(crate) async fn get(&self, name: &str) -> kube::Result<Object> {
        let body = self.call(Method::GET, &path(name, ""), Vec::new()).await?;
        decode_object(&body)
    }

    /// An update, not a patch: it costs the API server less, and the stock role allows it.
    pub(crate) async fn update(
        &self,
        name: &str,
        contents: &Contents,
        subresource: &str,
        status: &Status,
    ) -> kube::Result<Written> {
        let update = Update {
            api_version: "certificates.k8s.io/v1",
            kind: "CertificateSigningRequest",
            metadata: &contents.metadata,
            spec: &contents.spec,
            status,
        };
        let path = path(name, subresource) + "?fieldManager=csr-signer";
        written(self.call(Method::PUT, &path, encode(&update)?).await)
    }

    /// Updates the status of a PodCertificateRequest.
    pub(crate) async fn update_pod_request(
        &self,
        kind: &ServedKind,
        key: &ObjectKey,
        update: &Value,
    ) -> kube::Result<Written> {
        let (all, name) =
            (kind.path(Some(&key.namespace)), utf8_percent_encode(&key.name, ESCAPED));
        let path = format!("{all}/{name}/status?fieldManager=csr-signer");
        written(self.call(Method::PUT, &path, encode(update)?).await)
    }

    /// Deletes only the very object, in the very state, whose deadline has passed.
    pub(crate) async fn delete(&self, csr: &Csr) -> kube::Result<Written> {
        let options =
            json!({"preconditions": {"uid": csr.uid, "resourceVersion": csr.resource_version}});
        match self.call(Method::DELETE, &path(&csr.name, ""), encode(&options)?).await {
            // No later try can do better.
            Err(kube::Error::Api(status)) if status.code == 414 => Ok(Written::Outdated),
            answer => written(answer),
        }
    }

    pub(crate) async fn allows(
        &self,
        requester: &Spec,
        permission: Permission,
    ) -> kube::Result<bool> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": requester.username,
                "uid": requester.uid,
                "groups": requester.groups,
                "extra": requester.extra,
                "resourceAttributes": {
                    "verb": "create",
                    "group": "certificates.k8s.io",
                    "version": "*",
                    "resource": "certificatesigningrequests",
                    "subresource": permission.subresource(),
                },
            },
        });
        let body = self.call(Method::POST, REVIEWS, encode(&review)?).await?;
        let answer: Value = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
        Ok(answer["status"]["allowed"] == true)
    }

    /// A throttled call keeps its slot while it waits, so the number in flight falls to what the
    /// API server accepts.
    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> kube::Result<Vec<u8>> {
        if path.len() > MAX_PATH_BYTES {
            return Err(refusal(StatusCode::URI_TOO_LONG, b"the name is too long for a URL"));
        }
        // The semaphore is never closed.
        let _slot = self.in_flight.acquire().await;
        let mut tries = 0;
        loop {
            let request = (http::Request::builder().method(&method).uri(path))
                .header(CONTENT_TYPE, "application/json")
                .header(ACCEPT, "application/json")
                .body(body.clone().into())
                .map_err(kube::Error::HttpError)?;
            let (head, answer) = self.client.send(request).await?.into_parts();
            let answer = answer.collect_bytes().await?;
            if head.status.is_success() {
                return Ok(answer.into());
            }
            if head.status == StatusCode::TOO_MANY_REQUESTS {
                self.throttled.inc();
                sleep(retry_after(&head.headers)).await;
                tries += 1;
                if tries < TRIES_WHEN_THROTTLED {
                    continue;
                }
            }
            return Err(refusal(head.status, &answer));
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Duration {
    let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    Duration::from_secs(seconds.unwrap_or(1).clamp(1, LONGEST_PAUSE_SECONDS))
}

fn path(name: &str, subresource: &str) -> String {
    format!("{REQUESTS}/{}{subresource}", utf8_percent_encode(name, ESCAPED))
}

fn encode(body: &impl Serialize) -> kube::Result<Vec<u8>> {
    serde_json::to_vec(body).map_err(kube::Error::SerdeError)
}

fn refusal(code: StatusCode, body: &[u8]) -> kube::Error {
    let plain = || kube::core::Status::failure(String::from_utf8_lossy(body).trim(), code.as_str());
    let status = serde_json::from_slice(body).unwrap_or_else(|_| plain());
    kube::Error::Api(status.with_code(code.as_u16()).boxed())
}

fn written(answer: kube::Result<Vec<u8>>) -> kube::Result<Written> {
    match answer {
        Ok(_) => Ok(Written::Yes),
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(Written::Outdated),
        Err(error) => Err(error),
    }
}

/// Whether the same call will fail again until a person acts.
pub(crate) fn is_refusal(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else { return false };
    match status.code {
        401 | 408 | 429 => false,
        400..=499 => true,
        // The API server passes on the size limits of etcd and of its client as internal errors.
        500 => ["request is too large", "message larger than max"]
            .into_iter()
            .any(|words| status.message.contains(words)),
        _ => false,
    }
}

/// Whether a write that gave this error may have been stored all the same.
pub(crate) fn may_have_arrived(error: &kube::Error) -> bool {
    let turned_away =
        matches!(error, kube::Error::Api(status) if (400..500).contains(&status.code));
    !turned_away && !is_refusal(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_are_told_from_outages() {
        for (code, message, refused, unconfirmed) in [
            (403, "forbidden", true, false),
            (413, "too large", true, false),
            (422, "invalid", true, false),
            (429, "later", false, false),
            (500, "etcdserver: request is too large", true, false),
            (500, "etcdserver: request timed out", false, true),
            (504, "timeout", false, true),
        ] {
            let error = refusal(StatusCode::from_u16(code).unwrap(), message.as_bytes());
            assert_eq!(
                (is_refusal(&error), may_have_arrived(&error)),
                (refused, unconfirmed),
                "{message}"
            );
        }
    }
}
