//! An informer for a kind that may be missing or forbidden now, and appear later.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kube::api::GroupVersionKind;
use purser_controller::{Collection, Discovery, Informer, ObjectKey, SyncState, WatchCause};
use purser_health_core::Selection;
use serde_json::Value;

/// Which objects are watched, and what for.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) purpose: &'static str,
    pub(crate) gvk: GroupVersionKind,
    pub(crate) selection: Selection,
    pub(crate) name: Option<&'static str>,
}

impl Target {
    /// The watch's selectors, as in `namespace=kube-system,app=dns`; empty for all objects.
    pub(crate) fn scope(&self) -> String {
        let namespace = self.selection.namespace.as_ref().map(|it| format!("namespace={it}"));
        let name = self.name.map(|name| format!("name={name}"));
        let parts = [namespace, name, self.selection.labels.clone()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(",")
    }
}

/// Why a kind shows no objects, or outdated ones.
pub(crate) struct Problem {
    /// One of a few words, fit for a label.
    pub(crate) cause: &'static str,
    pub(crate) message: String,
}

impl Problem {
    pub(crate) fn of(state: SyncState) -> Option<Self> {
        let (cause, message) = match state {
            SyncState::Synced => return None,
            SyncState::Loading => ("loading", "the first list is under way".into()),
            SyncState::NotInstalled => ("missing", "the cluster has no such kind".into()),
            SyncState::Stale(error) => (error.cause.label(), error.message),
        };
        Some(Self { cause, message })
    }
}

pub(crate) struct KindInformer<V> {
    pub(crate) target: Target,
    pub(crate) informer: Informer<V>,
    /// How long the last known objects are served while the watch is broken.
    grace: Duration,
}

impl<V: PartialEq> KindInformer<V> {
    pub(crate) fn new(target: Target, grace: Duration) -> Self {
        Self { target, grace, informer: Informer::default() }
    }

    /// The objects, unless they are unknown. A kind that is missing is known to have none.
    pub(crate) fn objects(&self) -> Option<Vec<(ObjectKey, Arc<V>)>> {
        let copy = |(key, value): (&ObjectKey, &Arc<V>)| (key.clone(), value.clone());
        let is_known = self.informer.was_current_within(self.grace);
        is_known.then(|| self.informer.read(|cache| cache.range(..).map(copy).collect()))
    }

    /// The object of a watch of one name. `None` if it is unknown whether that exists.
    pub(crate) fn object(&self) -> Option<Option<Arc<V>>> {
        Some(self.objects()?.pop().map(|(_, object)| object))
    }

    /// Waits until the API server has listed the objects, or said why it will not.
    pub(crate) async fn answered(&self) {
        let is_answer = |state: &SyncState| match state {
            SyncState::Stale(error) => error.cause != WatchCause::Unreachable,
            state => state.is_current(),
        };
        self.informer.until(is_answer).await;
    }

    /// `project` gets each version of an object, and what it made of the one before.
    pub(crate) async fn watch(
        &self,
        discovery: &Arc<Discovery>,
        project: impl Fn(&Value, Option<&V>) -> Option<V>,
    ) -> Infallible {
        self.watch_parsed(discovery, |json| serde_json::from_str(json), project).await
    }

    pub(crate) async fn watch_parsed(
        &self,
        discovery: &Arc<Discovery>,
        parse: impl Fn(&str) -> serde_json::Result<Value> + Send + Sync + 'static,
        project: impl Fn(&Value, Option<&V>) -> Option<V>,
    ) -> Infallible {
        let Target { gvk, selection: Selection { namespace, labels }, name, .. } = &self.target;
        let wanted = gvk.clone();
        let all = Collection::discovered(
            discovery,
            (&gvk.group, &gvk.kind),
            namespace.as_deref(),
            move |it| it.version == wanted.version && it.kind == wanted.kind,
        );
        let labelled = labels.as_deref().into_iter().fold(all, Collection::labels);
        let chosen = name.iter().copied().fold(labelled, Collection::named);
        let parsed = chosen.json_with(move |json| parse(json).map_err(|error| error.to_string()));
        self.informer.run(parsed, |object, earlier| project(&object, earlier), drop).await
    }
}
