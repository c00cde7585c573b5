//! Reads each kind in the cheapest way that is enough, and turns what comes into updates.

use std::convert::Infallible;

use kube::api::ApiResource;
use purser_controller::{Cause, Source, WatchEvent, follow, list};
use purser_quota_core::{DecodeError, Detail, Fault, Kind, Object, ObjectKey, Update};
use purser_service::error_chain;

use crate::json::Json;
use crate::protobuf::ProtobufSource;
use crate::resource_quota::state::State;

/// A new CRD refuses its first watches, and connections drop; neither is a stall yet.
const WATCH_FAILURES_FORGIVEN: u32 = 2;

/// An object, evaluated. One that cannot be is still known by name.
pub(crate) struct Read<T> {
    pub(crate) key: ObjectKey,
    pub(crate) value: Result<T, DecodeError>,
}

pub(crate) fn fault(error: &kube::Error) -> Fault {
    Fault { cause: Cause::of(error).label(), message: error_chain(error) }
}

/// Where and how to read the objects of a kind.
pub(crate) struct KindReader<'a> {
    pub(crate) state: &'a State,
    pub(crate) kind: &'a Kind,
    pub(crate) detail: Detail,
    pub(crate) resource: ApiResource,
}

impl KindReader<'_> {
    /// Follows the kind in all namespaces, for ever.
    pub(crate) async fn follow(&self, on_update: impl FnMut(Update<Object>)) -> Infallible {
        let Self { state, kind, resource, .. } = self;
        let (client, name) = (state.client(), kind.as_str());
        match (self.detail, name) {
            (Detail::Metadata, _) => {
                let source = Json::<true>::source(client, resource, None);
                follow_as(state, name, &source, |it| it.evaluate(kind), on_update).await
            }
            (Detail::Whole, "pods") => {
                follow_as(state, name, &ProtobufSource::pods(client, None), |it| it, on_update)
                    .await
            }
            (Detail::Whole, _) => {
                let source = Json::<false>::source(client, resource, None);
                follow_as(state, name, &source, |it| it.evaluate(kind), on_update).await
            }
        }
    }

    /// A consistent list of one namespace.
    pub(crate) async fn list(&self, namespace: &str) -> kube::Result<Vec<Object>> {
        let Self { state, kind, resource, .. } = self;
        let (client, namespace) = (state.client(), Some(namespace));
        match (self.detail, kind.as_str()) {
            (Detail::Metadata, _) => {
                collect(&Json::<true>::source(client, resource, namespace), |it| {
                    it.evaluate(kind).value.ok()
                })
                .await
            }
            (Detail::Whole, "pods") => {
                collect(&ProtobufSource::pods(client, namespace), |it| it.value.ok()).await
            }
            (Detail::Whole, _) => {
                collect(&Json::<false>::source(client, resource, namespace), |it| {
                    it.evaluate(kind).value.ok()
                })
                .await
            }
        }
    }

    /// A consistent read of one object's metadata. It takes only the right to list.
    pub(crate) async fn find(&self, namespace: &str, name: &str) -> kube::Result<Option<Object>> {
        let name = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let mut source = Json::<true>::source(self.state.client(), &self.resource, Some(namespace));
        source.selectors.field_selector = Some(format!("metadata.name={name}"));
        Ok(collect(&source, |it| it.evaluate(self.kind).value.ok()).await?.pop())
    }
}

/// What `keep` makes of each object in a consistent list.
pub(crate) async fn collect<S: Source, T>(
    source: &S,
    keep: impl Fn(S::Object) -> Option<T>,
) -> kube::Result<Vec<T>> {
    let mut kept = Vec::new();
    let mut on_event = |event| match event {
        WatchEvent::ListStarted => kept.clear(),
        WatchEvent::Applied(object) => kept.extend(keep(object)),
        _ => {}
    };
    list(source, &mut on_event).await?;
    Ok(kept)
}

/// Follows a source for ever, evaluating each object with `read`.
pub(crate) async fn follow_as<S: Source, T>(
    state: &State,
    kind: &str,
    source: &S,
    read: impl Fn(S::Object) -> Read<T>,
    mut on_update: impl FnMut(Update<T>),
) -> Infallible {
    let (mut listing, mut failures) = (false, 0);
    let on_event = |event| match event {
        WatchEvent::ListStarted => {
            listing = true;
            on_update(Update::ListBegan);
        }
        WatchEvent::ListDone(_) => {
            listing = false;
            on_update(Update::ListEnded);
        }
        WatchEvent::Watching => {
            failures = 0;
            on_update(Update::Watching);
        }
        WatchEvent::Applied(object) => match read(object) {
            Read { value: Ok(value), .. } => on_update(Update::Applied(value)),
            Read { value: Err(error), key } => {
                state.metrics.unreadable.inc();
                tracing::warn!(
                    kind,
                    ?key,
                    error = error_chain(&error),
                    "skipped an object that cannot be evaluated"
                );
            }
        },
        WatchEvent::Deleted(object) => on_update(Update::Deleted(read(object).key)),
        WatchEvent::Failed(error) => {
            failures += 1;
            if listing || failures > WATCH_FAILURES_FORGIVEN || Cause::of(&error) == Cause::NotFound
            {
                on_update(Update::Failed(fault(&error)));
            }
        }
    };
    follow(source, on_event).await
}
