//! Watches Gatekeeper's admission Events.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::Event;
use kube::Client;
use purser_controller::{Collection, SpawnedInformer};
use purser_stats_core::{Collector, GATEKEEPER_REASONS, GatekeeperEvent};

use super::SourceSink;
use super::round::SourceRound;

pub(super) struct GatekeeperEvents(Vec<SpawnedInformer<GatekeeperEvent>>);

impl GatekeeperEvents {
    /// A watch for each reason spares us all of the cluster's other Events.
    pub(super) fn watch(client: &Client, namespace: Option<&str>) -> Self {
        Self(Vec::from(GATEKEEPER_REASONS.map(|reason| {
            let events =
                Collection::of::<Event>(client, namespace).fields(&format!("reason={reason}"));
            SpawnedInformer::start(events.json(), |event, _| violation(event))
        })))
    }

    /// Every Event is read each time; the baselines tell which have risen.
    pub(super) async fn read(&self, sink: &SourceSink) -> SourceRound {
        let mut violations = Vec::new();
        for informer in &self.0 {
            match informer.current().await {
                Ok(current) => violations.extend(current),
                Err(problem) => return SourceRound::failed(problem),
            }
        }
        let collect = move |collector: &mut Collector<'_>| {
            violations.iter().for_each(|violation| collector.add_violation(violation));
            Ok::<_, Infallible>(())
        };
        match sink.commit(collect).await {
            Ok(_) => SourceRound::WHOLE,
            Err(error) => SourceRound::failed(error.to_string()),
        }
    }
}

/// An Event that stands for many similar ones has lost its annotations, and is left out.
fn violation(event: Event) -> Option<GatekeeperEvent> {
    let mut annotations = event.metadata.annotations?;
    let mut annotation = |name: &str| annotations.remove(name).filter(|value| !value.is_empty());
    // The audit writes Events too, which refuse nothing.
    if annotation("process").is_some_and(|process| process != "admission") {
        return None;
    }
    let count = event.series.and_then(|series| series.count).max(event.count);
    let (reason, resource) = (event.reason?, annotation("resource_name").or(event.metadata.uid)?);
    let (constraint_kind, constraint_name) =
        (annotation("constraint_kind")?, annotation("constraint_name")?);
    let kind = annotation("resource_kind").unwrap_or_default();
    // An Event that expired is made again, with its running count and its first time.
    let first = event.first_timestamp.map(|it| it.0).or(event.event_time.map(|it| it.0));
    let first = first.or(event.metadata.creation_timestamp.map(|it| it.0))?;
    Some(GatekeeperEvent {
        subject: format!("{reason}/{constraint_kind}/{constraint_name}/{kind}/{resource}"),
        created: first.as_nanosecond().try_into().ok()?,
        count: count.unwrap_or(1).max(1).unsigned_abs(),
        reason,
        constraint_kind,
        constraint_name,
        resource_namespace: annotation("resource_namespace").unwrap_or_default(),
    })
}
