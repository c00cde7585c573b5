//! Serves copies of one real pod and one real quota, in numbers that the API server here could not.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::routing::{get, put};
use axum::{Json, Router};
use futures::stream;
use k8s_openapi::apimachinery::pkg::version::Info;
use prost::Message;
use prost::encoding::encode_varint;
use tokio::sync::{Notify, broadcast};

use crate::fleet;

const PAGE: usize = 5000;

/// An envelope or an object: its first three fields, undecoded.
#[derive(Clone, Message)]
pub struct Parts {
    #[prost(bytes = "vec", tag = "1")]
    first: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    second: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    third: Vec<u8>,
}

impl Parts {
    pub fn unwrap(body: &[u8]) -> Self {
        Self::decode(Self::decode(&body[4..]).unwrap().second.as_slice()).unwrap()
    }

    /// In protobuf, a field that is given again replaces the earlier one.
    fn with_metadata(&self, more: &[(u64, &[u8])]) -> Vec<u8> {
        Self { first: [self.first.clone(), fields(more)].concat(), ..self.clone() }.encode_to_vec()
    }
}

fn fields(fields: &[(u64, &[u8])]) -> Vec<u8> {
    let mut message = Vec::new();
    for (number, value) in fields {
        encode_varint(number << 3 | 2, &mut message);
        encode_varint(value.len() as u64, &mut message);
        message.extend(*value);
    }
    message
}

fn wrap(object: &[u8]) -> Vec<u8> {
    [b"k8s\0".to_vec(), fields(&[(2, object)])].concat()
}

fn frame(event: &str, object: &[u8]) -> Bytes {
    let frame = fields(&[(1, event.as_bytes()), (2, &fields(&[(1, &wrap(object))]))]);
    [&(frame.len() as u32).to_be_bytes(), frame.as_slice()].concat().into()
}

fn list(items: impl Iterator<Item = Vec<u8>>, next: &str) -> Body {
    let mut list = fields(&[(1, &fields(&[(2, b"1"), (3, next.as_bytes())]))]);
    items.for_each(|item| list.extend(fields(&[(2, &item)])));
    wrap(&list).into()
}

fn watch(events: &broadcast::Sender<Bytes>) -> Body {
    let next = async |mut events: broadcast::Receiver<Bytes>| {
        Some((Ok::<_, Infallible>(events.recv().await.ok()?), events))
    };
    Body::from_stream(stream::unfold(events.subscribe(), next))
}

pub struct Replay {
    pod: Parts,
    quota: Parts,
    namespaces: Vec<(String, usize)>,
    pod_events: broadcast::Sender<Bytes>,
    quota_events: broadcast::Sender<Bytes>,
    writes: Mutex<usize>,
    written: Notify,
}

type Parameters = Query<HashMap<String, String>>;

impl Replay {
    /// `pod` must have no owner, as each copy gets its own.
    pub fn new(pod: Parts, quota: Parts, pods: usize) -> Arc<Self> {
        let (pod_events, quota_events) =
            (broadcast::Sender::new(4096), broadcast::Sender::new(4096));
        let (namespaces, writes, written) = (fleet::namespaces(pods), Mutex::new(0), Notify::new());
        Arc::new(Self { pod, quota, namespaces, pod_events, quota_events, writes, written })
    }

    pub fn router(self: &Arc<Self>) -> Router {
        // quota-sync counts no pod before it knows by which version's rules.
        let version = Info { git_version: "v1.34.3".into(), ..Info::default() };
        Router::new()
            .route("/version", get(Json(version)))
            .route("/api/v1/pods", get(Self::pods))
            .route("/api/v1/resourcequotas", get(Self::quotas))
            .route("/api/v1/namespaces/{namespace}/resourcequotas/q/status", put(Self::update))
            .with_state(self.clone())
    }

    pub async fn all_quotas_written(&self) {
        self.writes_reach(self.namespaces.len()).await;
    }

    /// Deletes a pod of the large namespace, and waits for the status that follows.
    pub async fn delete(&self, number: usize) {
        let before = *self.writes.lock().unwrap();
        self.pod_events.send(frame("DELETED", &self.pod_copy(fleet::LARGE, number))).unwrap();
        self.writes_reach(before + 1).await;
    }

    async fn writes_reach(&self, count: usize) {
        while *self.writes.lock().unwrap() < count {
            self.written.notified().await;
        }
    }

    fn pod_copy(&self, namespace: &str, number: usize) -> Vec<u8> {
        let (name, owner) =
            (fleet::pod_name(number), format!("{namespace}-{}", fleet::owner(number)));
        let is_controller = vec![6 << 3, 1];
        let owner = [fields(&[(1, b"ReplicaSet"), (3, owner.as_bytes())]), is_controller].concat();
        self.pod.with_metadata(&[(1, name.as_bytes()), (3, namespace.as_bytes()), (13, &owner)])
    }

    async fn pods(State(this): State<Arc<Self>>, Query(query): Parameters) -> Body {
        if query.contains_key("watch") {
            return watch(&this.pod_events);
        }
        let first = query.get("continue").map_or(0, |token| token.parse().unwrap());
        let all =
            this.namespaces.iter().flat_map(|(name, size)| (0..*size).map(move |it| (name, it)));
        let next = if all.clone().count() > first + PAGE {
            (first + PAGE).to_string()
        } else {
            String::new()
        };
        list(all.skip(first).take(PAGE).map(|(name, number)| this.pod_copy(name, number)), &next)
    }

    async fn quotas(State(this): State<Arc<Self>>, Query(query): Parameters) -> Body {
        if query.contains_key("watch") {
            return watch(&this.quota_events);
        }
        list(
            this.namespaces
                .iter()
                .map(|(name, _)| this.quota.with_metadata(&[(3, name.as_bytes())])),
            "",
        )
    }

    async fn update(
        State(this): State<Arc<Self>>,
        Path(namespace): Path<String>,
        body: Bytes,
    ) -> Vec<u8> {
        let mut writes = this.writes.lock().unwrap();
        *writes += 1;
        let version = (1_000_000 + *writes).to_string();
        let updated = Parts { third: Parts::unwrap(&body).third, ..this.quota.clone() };
        let updated = updated.with_metadata(&[(3, namespace.as_bytes()), (6, version.as_bytes())]);
        this.quota_events.send(frame("MODIFIED", &updated)).unwrap();
        this.written.notify_one();
        wrap(&updated)
    }
}
