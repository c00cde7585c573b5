//! What ResourceQuotas and ClusterQuotas share: the cluster, and how the objects of each kind are read.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1;
use prometheus::IntCounter;
use purser_controller::{
    Collection, Controller, Discovery, JsonListWatch, ServedKind, list, list_and_watch,
};
use purser_quota_check::Reader;
use purser_quota_core::{
    DecodeError, Detail, Kind, Now, Object, ResourceQuota, Rules, Subscription, WatchEvent,
};
use purser_service::{ServerVersion, Service, error_chain};
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::task::{AbortHandle, JoinSet};

use crate::metering::{Feed, SharedMeter};
use crate::protobuf::ProtobufListWatch;

/// The stock controller counts only kinds with all of these.
const COUNTABLE_VERBS: [&str; 4] = ["create", "list", "watch", "delete"];

/// Each holds the objects of its namespaces in memory.
const CHECKS_AT_ONCE: usize = 2;

pub(crate) struct Context {
    pub(crate) controller: Controller,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) meter: SharedMeter,
    server_version: ServerVersion,
    unreadable: IntCounter,
    checks: Semaphore,
}

impl Context {
    pub(crate) fn new(controller: Controller, service: &Service) -> prometheus::Result<Self> {
        let unreadable = service.metrics.counter(
            "purser_quota_unreadable_objects_total",
            "Versions of objects that could not be evaluated in full.",
        )?;
        Ok(Self {
            discovery: Discovery::new(controller.cluster.client.clone()),
            meter: SharedMeter::new(controller.aggregator.is_some()),
            controller,
            server_version: service.server_version.clone(),
            unreadable,
            checks: Semaphore::new(CHECKS_AT_ONCE),
        })
    }

    pub(crate) fn client(&self) -> &kube::Client {
        &self.controller.cluster.client
    }

    /// Waits until the API server's version is known.
    pub(crate) async fn rules(&self) -> Rules {
        Rules::of(self.server_version.other_than(None).await)
    }

    /// Waits for a turn to read the cluster for a check, which lasts as long as the permit.
    pub(crate) async fn reader(&self) -> (Reader, Option<SemaphorePermit<'_>>) {
        let reader = Reader { discovery: self.discovery.clone(), rules: self.rules().await };
        (reader, self.checks.acquire().await.ok())
    }

    /// The ResourceQuotas of one namespace or of all, and perhaps only the one of a name.
    pub(crate) fn resource_quotas(
        &self,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> ProtobufListWatch<ResourceQuota> {
        let all = Collection::of::<v1::ResourceQuota>(self.client(), namespace);
        let unreadable = self.count_unreadable();
        let parse = move |bytes: &[u8]| ResourceQuota::from_protobuf(bytes).map_err(&unreadable);
        ProtobufListWatch::new(name.into_iter().fold(all, Collection::named), parse)
    }

    /// A consistent list of one namespace.
    pub(crate) async fn list(
        &self,
        kind: &Kind,
        detail: Detail,
        namespace: &str,
    ) -> kube::Result<Vec<Object>> {
        let rules = self.rules().await;
        match is_whole_pods(kind, detail) {
            true => list(self.pods(rules, Some(namespace))).await,
            false => list(self.json(kind, detail, rules, Some(namespace), None)).await,
        }
    }

    /// A consistent read of one object's metadata.
    pub(crate) async fn find(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> kube::Result<Option<Object>> {
        let rules = self.rules().await;
        Ok(list(self.json(kind, Detail::Metadata, rules, Some(namespace), Some(name))).await?.pop())
    }

    /// Runs one task for each watch that is `needed`, and ends it when the need does. None starts
    /// before `set_rules` has been given the rules of the API server's version.
    pub(crate) async fn watch_kinds(
        self: &Arc<Self>,
        mut needed: watch::Receiver<Vec<Subscription>>,
        set_rules: impl Fn(Rules),
        apply: impl Fn(&Subscription, WatchEvent<Object>) + Clone + Send + Sync + 'static,
    ) -> Infallible {
        let (mut running, mut tasks) =
            (HashMap::<Subscription, AbortHandle>::new(), JoinSet::new());
        let mut version = self.server_version.other_than(None).await;
        set_rules(Rules::of(version));
        loop {
            let mut unneeded = std::mem::take(&mut running);
            let rules = Rules::of(version);
            for subscription in needed.borrow_and_update().iter().filter(|it| it.rules == rules) {
                let start =
                    || tasks.spawn(self.clone().watch_kind(subscription.clone(), apply.clone()));
                running.insert(
                    subscription.clone(),
                    unneeded.remove(subscription).unwrap_or_else(start),
                );
            }
            unneeded.values().for_each(AbortHandle::abort);
            tokio::select! {
                _ = needed.changed() => {}
                newer = self.server_version.other_than(Some(version)) => {
                    version = newer;
                    set_rules(Rules::of(version));
                }
                // A task ends by itself only in a panic. Its count would go stale, so it starts anew.
                Some(Err(ended)) = tasks.join_next() => if ended.is_panic() {
                    running.retain(|_, task| task.id() != ended.id());
                    tokio::time::sleep(Duration::from_secs(1)).await;
                },
            }
        }
    }

    async fn watch_kind(
        self: Arc<Self>,
        subscription: Subscription,
        apply: impl Fn(&Subscription, WatchEvent<Object>),
    ) -> Infallible {
        let Subscription { kind, detail, rules, .. } = &subscription;
        let on_event = |event| apply(&subscription, event);
        if is_whole_pods(kind, *detail) {
            return self.watch_pods(*rules, self.meter.feed(), on_event).await;
        }
        let objects = self.json(kind, *detail, *rules, None, None);
        list_and_watch(objects, |event, _: &str| on_event(event.map(|it| it.1))).await
    }

    pub(crate) async fn watch_pods(
        &self,
        rules: Rules,
        feed: Feed<'_>,
        apply: impl Fn(WatchEvent<Object>),
    ) -> Infallible {
        let on_event = |event: WatchEvent<(_, _)>, _: &str| {
            let event = event.map(|it| it.1);
            feed.update(&event);
            apply(event);
        };
        list_and_watch(self.pods(rules, None), on_event).await
    }

    fn pods(&self, rules: Rules, namespace: Option<&str>) -> ProtobufListWatch<Object> {
        let unreadable = self.count_unreadable();
        let parse =
            move |bytes: &[u8]| Object::from_pod_protobuf(bytes, rules).map_err(&unreadable);
        ProtobufListWatch::new(Collection::of::<v1::Pod>(self.client(), namespace), parse)
    }

    fn json(
        &self,
        kind: &Kind,
        detail: Detail,
        rules: Rules,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> JsonListWatch<Object> {
        let (plural, unreadable) = (kind.resource().to_owned(), self.count_unreadable());
        let is_namespaced = kind.is_namespaced();
        let is_countable = move |it: &ServedKind| {
            let has = |verb: &&str| it.verbs.iter().any(|it| it == verb);
            it.plural == plural
                && it.is_namespaced == is_namespaced
                && COUNTABLE_VERBS.iter().all(has)
        };
        let all = match kind.as_str() {
            "pods" => Collection::of::<v1::Pod>(self.client(), namespace),
            whole => Collection::discovered(
                &self.discovery,
                (kind.group(), whole),
                namespace,
                is_countable,
            ),
        };
        let (chosen, kind) = (name.into_iter().fold(all, Collection::named), kind.clone());
        let parse = move |json: &str| kind.evaluate(json, detail, rules).map_err(&unreadable);
        chosen.metadata_only(detail == Detail::Metadata).json_with(parse)
    }

    fn count_unreadable(&self) -> impl Fn(DecodeError) -> String + use<> {
        let unreadable = self.unreadable.clone();
        move |error| {
            unreadable.inc();
            error_chain(&error)
        }
    }
}

/// Whole pods are the one kind that is worth reading as protobuf.
fn is_whole_pods(kind: &Kind, detail: Detail) -> bool {
    (kind.as_str(), detail) == ("pods", Detail::Whole)
}

pub(crate) fn unavailable(error: impl std::error::Error + 'static) -> tonic::Status {
    tonic::Status::unavailable(error_chain(&error))
}

pub(crate) fn now() -> Now {
    Now { unix_seconds: unix_seconds(), instant: Instant::now() }
}

pub(crate) fn unix_seconds() -> i64 {
    jiff::Timestamp::now().as_second()
}
