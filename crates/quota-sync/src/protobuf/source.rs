use futures::{Stream, stream};
use http_body_util::BodyExt;
use kube::Client;
use kube::api::{ListParams, WatchParams};
use kube::client::Body;
use kube::core::{ListMeta, Request};
use purser_controller::{Source, WatchEvent, Watched};
use purser_quota_core::{DecodeError, Object, ObjectKey, ResourceQuota};

use super::framing::{Frame, ListDecoder, WatchDecoder};
use super::{AnyObject, Identity, WireStatus, decode, send};
use crate::reader::Read;

/// Lists and watches a kind of the core group.
pub(crate) struct ProtobufSource<T> {
    client: Client,
    request: Request,
    field_selector: Option<String>,
    evaluate: fn(&[u8]) -> Result<T, DecodeError>,
}

impl ProtobufSource<Object> {
    /// The pods of one namespace, or of all.
    pub(crate) fn pods(client: &Client, namespace: Option<&str>) -> Self {
        Self::new(client, "pods", namespace, Object::from_pod_protobuf)
    }
}

impl ProtobufSource<ResourceQuota> {
    /// One quota, or all. The stock controller's role may list, but not get.
    pub(crate) fn quotas(client: &Client, only: Option<&ObjectKey>) -> Self {
        let namespace = only.map(|key| key.namespace.as_ref());
        Self {
            field_selector: only.map(|key| format!("metadata.name={}", key.name)),
            ..Self::quotas_in(client, namespace)
        }
    }

    /// The quotas of one namespace, or of all.
    pub(crate) fn quotas_in(client: &Client, namespace: Option<&str>) -> Self {
        Self::new(client, "resourcequotas", namespace, ResourceQuota::from_protobuf)
    }
}

impl<T> ProtobufSource<T> {
    fn new(
        client: &Client,
        resource: &str,
        namespace: Option<&str>,
        evaluate: fn(&[u8]) -> Result<T, DecodeError>,
    ) -> Self {
        let path = match namespace {
            Some(namespace) => format!("/api/v1/namespaces/{namespace}/{resource}"),
            None => format!("/api/v1/{resource}"),
        };
        Self { client: client.clone(), request: Request::new(path), field_selector: None, evaluate }
    }

    fn read(&self, identity: &Identity, object: &[u8]) -> Read<T> {
        Read {
            key: ObjectKey::new(&identity.namespace, &identity.name),
            value: (self.evaluate)(object),
        }
    }

    fn watched(&self, (event, object): Frame<'_>) -> kube::Result<Watched<Read<T>>> {
        if event == b"ERROR" {
            return Err(decode::<WireStatus>(object)?.into());
        }
        let identity = decode::<AnyObject>(object)?.metadata;
        let event = match event {
            b"ADDED" | b"MODIFIED" => Some(WatchEvent::Applied(self.read(&identity, object))),
            b"DELETED" => Some(WatchEvent::Deleted(self.read(&identity, object))),
            _ => None,
        };
        Ok((Some(identity.resource_version), event))
    }

    async fn next_event(
        &self,
        body: &mut Body,
        decoder: &mut WatchDecoder,
    ) -> kube::Result<Option<Watched<Read<T>>>> {
        loop {
            if let Some(frame) = decoder.next_frame()? {
                return self.watched(frame).map(Some);
            }
            // An event that was cut off has not moved our version, so the next watch repeats it.
            let Some(frame) = body.frame().await else { return Ok(None) };
            decoder.push(&frame?.into_data().unwrap_or_default());
        }
    }
}

impl<T> Source for ProtobufSource<T> {
    type Object = Read<T>;
    /// Pages are decoded as they stream, so their size only bounds what the API server holds.
    const PAGE_SIZE: u32 = 5000;

    async fn page(
        &self,
        paging: ListParams,
        mut on_object: impl FnMut(Read<T>),
    ) -> kube::Result<ListMeta> {
        let params = ListParams { field_selector: self.field_selector.clone(), ..paging };
        let request = self.request.list(&params).map_err(kube::Error::BuildRequest)?;
        let mut body = send(&self.client, request).await?.into_body();
        let mut decoder = ListDecoder::default();
        while let Some(frame) = body.frame().await {
            decoder.push(&frame?.into_data().unwrap_or_default(), &mut |item| {
                let identity = decode::<AnyObject>(item).unwrap_or_default().metadata;
                on_object(self.read(&identity, item));
            })?;
        }
        let metadata = decoder.finish()?;
        Ok(ListMeta {
            resource_version: metadata.resource_version,
            continue_: metadata.continue_token,
            ..Default::default()
        })
    }

    async fn watch(
        &self,
        version: String,
        seconds: u32,
    ) -> kube::Result<impl Stream<Item = kube::Result<Watched<Read<T>>>>> {
        let params = WatchParams::default().timeout(seconds);
        let request = self.request.watch(&params, &version).map_err(kube::Error::BuildRequest)?;
        let body = send(&self.client, request).await?.into_body();
        Ok(stream::try_unfold(
            (body, WatchDecoder::default()),
            move |(mut body, mut decoder)| async move {
                let event = self.next_event(&mut body, &mut decoder).await?;
                Ok(event.map(|event| (event, (body, decoder))))
            },
        ))
    }
}
