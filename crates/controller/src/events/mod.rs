//! Kubernetes Events, written in the background at a limited rate.

mod throttle;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use purser_service::error_chain;
use purser_service::metrics::Metrics;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use self::throttle::Throttle;
use crate::bucket::TokenBucket;

const MAX_WAITING: usize = 512;
const SPACING: Duration = Duration::from_millis(100);
const BURST: u32 = 50;
/// The API server's limits.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Normal,
    Warning,
}

/// Needs `create` on `events.k8s.io`. Events about cluster-scoped objects go to `default`.
#[derive(Clone)]
pub struct Events {
    service: &'static str,
    instance: Arc<str>,
    throttle: Arc<Mutex<Throttle>>,
    waiting: mpsc::Sender<Box<Event>>,
    outcomes: IntCounterVec,
}

impl Events {
    pub(crate) fn start(
        client: Client,
        service: &'static str,
        instance: &str,
        metrics: &Metrics,
    ) -> prometheus::Result<Self> {
        let outcomes = metrics.counters(
            "purser_events_total",
            "Kubernetes Events, by what became of them.",
            &["outcome"],
        )?;
        let (waiting, events) = mpsc::channel(MAX_WAITING);
        tokio::spawn(write_all(client, events, outcomes.clone()));
        let instance = cut(instance, MAX_INSTANCE_BYTES).into();
        Ok(Self { service, instance, throttle: Arc::default(), waiting, outcomes })
    }

    /// Never waits. `reason` is in UpperCamelCase, and `note` is cut to 1 KiB.
    pub fn publish(
        &self,
        regarding: ObjectReference,
        kind: EventKind,
        reason: &'static str,
        note: &str,
    ) {
        // Reserved first, so that an Event which is dropped is not remembered as sent.
        let Ok(slot) = self.waiting.try_reserve() else {
            return self.outcomes.with_label_values(&["dropped"]).inc();
        };
        let topic =
            (&regarding.kind, &regarding.namespace, &regarding.name, &regarding.uid, reason);
        if !self.throttle.lock().allows(topic, note, Instant::now()) {
            return self.outcomes.with_label_values(&["throttled"]).inc();
        }
        slot.send(Box::new(Event {
            metadata: ObjectMeta {
                // Not the object's name, which need not be valid for an Event.
                generate_name: Some(format!("{}-", self.service)),
                namespace: regarding.namespace.clone(),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(format!("{kind:?}")),
            action: Some("Reconcile".into()),
            reason: Some(reason.into()),
            note: Some(cut(note, MAX_NOTE_BYTES).into()),
            regarding: Some(regarding),
            reporting_controller: Some(format!("purser.dev/{}", self.service)),
            reporting_instance: Some(self.instance.to_string()),
            ..Event::default()
        }));
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

async fn write_all(
    client: Client,
    mut events: mpsc::Receiver<Box<Event>>,
    outcomes: IntCounterVec,
) {
    let mut rate = TokenBucket::new(SPACING, BURST, Instant::now());
    while let Some(event) = events.recv().await {
        sleep(rate.reserve(Instant::now())).await;
        let api = Api::<Event>::namespaced(
            client.clone(),
            event.metadata.namespace.as_deref().unwrap_or("default"),
        );
        let outcome = match api.create(&PostParams::default(), &event).await {
            Ok(_) => "written",
            Err(error) => {
                tracing::warn!(
                    error = error_chain(&error),
                    reason = event.reason,
                    "cannot write an Event"
                );
                "failed"
            }
        };
        outcomes.with_label_values(&[outcome]).inc();
    }
}
