//! Single reads and writes as protobuf.

use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Builder;
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use prost::Message;
use purser_quota_core::ObjectKey;
use purser_quota_core::cluster_quota::Labels;

use super::framing::{self, FramingError};

const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// The little that is read from every object.
#[derive(Clone, PartialEq, Message)]
pub(super) struct AnyObject {
    #[prost(message, required, tag = "1")]
    pub(super) metadata: Identity,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Identity {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, tag = "3")]
    pub(super) namespace: String,
    #[prost(string, tag = "6")]
    pub(super) resource_version: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct WireStatus {
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(int32, tag = "6")]
    code: i32,
}

impl From<WireStatus> for kube::Error {
    fn from(WireStatus { message, reason, code }: WireStatus) -> Self {
        let code = u16::try_from(code).unwrap_or(500);
        Self::Api(Status::failure(&message, &reason).with_code(code).boxed())
    }
}

impl From<FramingError> for kube::Error {
    fn from(error: FramingError) -> Self {
        Self::Service(error.into())
    }
}

pub(super) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, FramingError> {
    Ok(M::decode(bytes)?)
}

/// Replaces a quota's status, and returns its new version. `update` is the one verb that the stock
/// controller's role has for this.
pub(crate) async fn update_quota_status(
    client: &Client,
    key: &ObjectKey,
    quota: &[u8],
) -> kube::Result<String> {
    let ObjectKey { namespace, name } = key;
    let path = format!(
        "/api/v1/namespaces/{namespace}/resourcequotas/{name}/status?fieldManager=quota-sync"
    );
    write(client, Request::put(path), "ResourceQuota", quota).await
}

/// Sends a strategic merge patch. Only the answer is protobuf.
pub(crate) async fn patch(client: &Client, path: String, patch: String) -> kube::Result<()> {
    let request =
        Request::patch(path).header(CONTENT_TYPE, "application/strategic-merge-patch+json");
    exchange(client, request, patch.into()).await
}

/// The labels of a namespace, by a consistent read. One that does not exist has none.
pub(crate) async fn namespace_labels(client: &Client, name: &str) -> kube::Result<Labels> {
    #[derive(Clone, PartialEq, Message)]
    struct Namespace {
        #[prost(message, required, tag = "1")]
        metadata: Labelled,
    }
    #[derive(Clone, PartialEq, Message)]
    struct Labelled {
        #[prost(btree_map = "string, string", tag = "11")]
        labels: Labels,
    }
    let namespace = get::<Namespace>(client, format!("/api/v1/namespaces/{name}")).await?;
    Ok(namespace.unwrap_or_default().metadata.labels)
}

pub(super) async fn get<M: Message + Default>(
    client: &Client,
    path: String,
) -> kube::Result<Option<M>> {
    match exchange(client, Request::get(path), Vec::new()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        found => found.map(Some),
    }
}

/// Sends an object of the core group, and returns its new version.
pub(super) async fn write(
    client: &Client,
    request: Builder,
    kind: &str,
    object: &[u8],
) -> kube::Result<String> {
    let request = request.header(CONTENT_TYPE, MEDIA_TYPE);
    let written: AnyObject = exchange(client, request, framing::wrap(kind, object)).await?;
    Ok(written.metadata.resource_version)
}

async fn exchange<M: Message + Default>(
    client: &Client,
    request: Builder,
    body: Vec<u8>,
) -> kube::Result<M> {
    let request = request.body(body).map_err(kube::Error::HttpError)?;
    let body = send(client, request).await?.collect_bytes().await?;
    Ok(decode(framing::unwrap(&body)?)?)
}

/// Sends a request, and turns a refusal into an error.
pub(super) async fn send(client: &Client, mut request: Request<Vec<u8>>) -> kube::Result<Body> {
    request.headers_mut().insert(ACCEPT, http::HeaderValue::from_static(MEDIA_TYPE));
    let response = client.send(request.map(Body::from)).await?;
    let code = response.status();
    if code.is_success() {
        return Ok(response.into_body());
    }
    let body = response.into_body().collect_bytes().await?;
    // Flow control and proxies answer in plain text.
    let status = framing::unwrap(&body).and_then(decode).unwrap_or_else(|_| {
        let text = String::from_utf8_lossy(&body[..body.len().min(300)]);
        let message = format!("{code}: {}", text.trim());
        WireStatus { message, reason: String::new(), code: code.as_u16().into() }
    });
    Err(status.into())
}
