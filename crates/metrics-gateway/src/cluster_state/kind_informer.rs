//! A watch cache of one kind, which may be missing or forbidden now and appear later.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};
use parking_lot::RwLock;
use purser_controller::{
    Cause, Mirror, ObjectKey, Tolerant, WatchBackoff, WatchEvent, api_in, list_and_watch,
};
use purser_health_core::Selection;
use purser_service::error_chain;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Which objects are watched, and what for.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) purpose: &'static str,
    pub(crate) gvk: GroupVersionKind,
    pub(crate) selection: Selection,
    pub(crate) name: Option<&'static str>,
}

impl Target {
    /// As in `namespace=kube-system,app=dns`; empty for all objects.
    pub(crate) fn scope(&self) -> String {
        let namespace = self.selection.namespace.as_ref().map(|it| format!("namespace={it}"));
        let name = self.name.map(|name| format!("name={name}"));
        let parts = [namespace, name, self.selection.labels.clone()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(",")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Problem {
    /// One of a few words, fit for a label.
    pub(crate) cause: &'static str,
    pub(crate) message: String,
}

impl Problem {
    fn of(error: &kube::Error) -> Self {
        match Cause::of(error) {
            Cause::NotFound => Self::missing(),
            cause => Self { cause: cause.label(), message: error_chain(error) },
        }
    }

    fn loading() -> Self {
        Self { cause: "loading", message: "the first list is under way".into() }
    }

    fn missing() -> Self {
        Self { cause: "missing", message: "the cluster has no such kind".into() }
    }

    pub(crate) fn is_missing(&self) -> bool {
        self.cause == "missing"
    }
}

#[derive(Clone, Copy)]
enum Contents {
    Unknown,
    Current,
    OutdatedSince(Instant),
}

struct State {
    contents: Contents,
    problem: Option<Problem>,
}

pub(crate) struct KindInformer<V> {
    pub(crate) target: Target,
    /// How long the last known objects are served while the watch is broken.
    grace: Duration,
    objects: RwLock<Mirror<ObjectKey, Arc<V>>>,
    state: watch::Sender<State>,
}

impl<V: PartialEq> KindInformer<V> {
    pub(crate) fn new(target: Target, grace: Duration) -> Self {
        let state = State { contents: Contents::Unknown, problem: Some(Problem::loading()) };
        Self { target, grace, objects: RwLock::default(), state: watch::Sender::new(state) }
    }

    /// `None` if they are unknown. A kind that is missing is known to have none.
    pub(crate) fn objects(&self) -> Option<Vec<(ObjectKey, Arc<V>)>> {
        let known = match self.state.borrow().contents {
            Contents::Unknown => false,
            Contents::Current => true,
            Contents::OutdatedSince(since) => since.elapsed() < self.grace,
        };
        let copy = |(key, value): (&ObjectKey, &Arc<V>)| (key.clone(), value.clone());
        known.then(|| self.objects.read().range(..).map(copy).collect())
    }

    /// For a watch of one name: `None` if it is unknown whether the object exists.
    pub(crate) fn object(&self) -> Option<Option<Arc<V>>> {
        Some(self.objects()?.pop().map(|(_, object)| object))
    }

    pub(crate) fn problem(&self) -> Option<Problem> {
        self.state.borrow().problem.clone()
    }

    /// Resolves once the API server has listed the objects, or said why it will not.
    pub(crate) async fn answered(&self) {
        let is_silence = |problem: &Problem| matches!(problem.cause, "loading" | "unreachable");
        self.until(|state| !state.problem.as_ref().is_some_and(is_silence)).await;
    }

    pub(crate) async fn installed(&self) {
        self.until(|state| state.problem.is_none()).await;
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        // The sender is ours, so this cannot fail.
        let _ = self.state.subscribe().wait_for(holds).await;
    }

    /// `project` gets each version of an object, and what it made of the one before.
    pub(crate) async fn watch(
        &self,
        client: &Client,
        project: impl Fn(&Value, Option<&V>) -> Option<V>,
    ) -> Infallible {
        let selectors = ListParams {
            label_selector: self.target.selection.labels.clone(),
            field_selector: self.target.name.map(|name| format!("metadata.name={name}")),
            ..ListParams::default()
        };
        let mut backoff = WatchBackoff::default();
        loop {
            match discover(client, &self.target).await {
                Ok(api) => {
                    // A kind that comes back may have another scope or plural.
                    let removed = CancellationToken::new();
                    let watch = list_and_watch(api, selectors.clone(), |event| {
                        self.apply(event, &project, &removed)
                    });
                    removed.run_until_cancelled(watch).await;
                }
                Err(problem) => self.report(Some(problem)),
            }
            backoff.pause().await;
        }
    }

    fn apply(
        &self,
        event: WatchEvent<Tolerant<DynamicObject>>,
        project: impl Fn(&Value, Option<&V>) -> Option<V>,
        removed: &CancellationToken,
    ) {
        match event {
            WatchEvent::ListStarted => self.objects.write().begin_list(),
            WatchEvent::Applied(Tolerant(object)) => {
                let key = ObjectKey::of(&object);
                let earlier = self.objects.read().get(&key).cloned();
                match project(&whole(object), earlier.as_deref()) {
                    Some(value) => self.objects.write().apply(key, Arc::new(value)),
                    None => self.objects.write().delete(&key),
                };
            }
            WatchEvent::Deleted(object) => _ = self.objects.write().delete(&ObjectKey::of(&object)),
            WatchEvent::ListDone(_) => {
                self.objects.write().finish_list();
                self.report(None);
            }
            WatchEvent::Watching => self.report(None),
            WatchEvent::Failed(error) => {
                let problem = Problem::of(&error);
                if problem.is_missing() {
                    removed.cancel();
                }
                self.report(Some(problem));
            }
        }
    }

    fn report(&self, problem: Option<Problem>) {
        let fault = problem.as_ref().filter(|problem| !problem.is_missing());
        if problem.is_some() && fault.is_none() {
            *self.objects.write() = Mirror::default();
        }
        self.state.send_modify(|state| {
            if let Some(fault) = fault.filter(|_| state.problem != problem) {
                let (kind, scope) = (&self.target.gvk.kind, self.target.scope());
                tracing::warn!(kind, scope, error = fault.message, "cannot watch; retrying");
            }
            state.contents = match (fault, state.contents) {
                (None, _) => Contents::Current,
                (Some(_), Contents::Current) => Contents::OutdatedSince(Instant::now()),
                (Some(_), unchanged) => unchanged,
            };
            state.problem.clone_from(&problem);
        });
    }
}

/// Anyone may read discovery, so this tells a missing kind from a forbidden one, as a list cannot.
async fn discover(
    client: &Client,
    target: &Target,
) -> Result<Api<Tolerant<DynamicObject>>, Problem> {
    let GroupVersionKind { group, version, kind } = &target.gvk;
    let listed = match group.as_str() {
        "" => client.list_core_api_resources(version).await,
        _ => client.list_api_group_resources(&target.gvk.api_version()).await,
    };
    let found = (listed.map_err(|error| Problem::of(&error))?.resources.into_iter())
        .find(|resource| resource.kind == *kind && !resource.name.contains('/'))
        .ok_or_else(Problem::missing)?;
    let resource = ApiResource::from_gvk_with_plural(&target.gvk, &found.name);
    let namespace = target.selection.namespace.as_deref().filter(|_| found.namespaced);
    Ok(api_in(client, &resource, namespace))
}

fn whole(DynamicObject { mut metadata, mut data, .. }: DynamicObject) -> Value {
    metadata.managed_fields = None;
    if let Some(fields) = data.as_object_mut() {
        fields.insert("metadata".into(), serde_json::to_value(metadata).unwrap_or_default());
    }
    data
}
