//! Gathers from the cluster what it takes to price a manifest.

use futures::{StreamExt, stream};
use kube::api::ApiResource;
use purser_proto::quota::v1::CheckFitRequest;
use purser_quota_core::{Defaults, Demands, Manifest, ManifestError};
use purser_service::error_chain;
use tonic::Status;

use crate::discovery::resource;
use crate::json::Json;
use crate::reader::collect;
use crate::resource_quota::state::State;

const MAX_OBJECTS: usize = 10_000;
const MAX_NAMESPACES: usize = 100;
const LISTS_AT_ONCE: usize = 8;

/// What the request would create, and notes on the defaults that could not be read.
pub(super) async fn demands(
    state: &State,
    request: CheckFitRequest,
) -> Result<(Demands, Vec<String>), Status> {
    let CheckFitRequest { objects, namespace } = request;
    at_most(MAX_OBJECTS, objects.len(), "objects")?;
    let namespace = if namespace.is_empty() { "default".into() } else { namespace };
    let manifest =
        off_thread(move || Manifest::parse(objects.iter().map(String::as_str), &namespace)).await?;
    at_most(MAX_NAMESPACES, manifest.namespaces().len(), "namespaces")?;

    let (defaults, notes) = defaults(state, &manifest).await;
    let unavailable =
        |error| Status::unavailable(format!("cannot discover kinds: {}", error_chain(&error)));
    let core = state.discovery.document("").await.map_err(unavailable)?;
    let named = state.discovery.document("apps").await.map_err(unavailable)?;
    let discover = move |group: &str, kind: &str| {
        if group.is_empty() { &core } else { &named }.served(group, kind)
    };
    Ok((off_thread(move || Demands::of(&manifest, defaults, discover)).await?, notes))
}

fn at_most(most: usize, count: usize, what: &str) -> Result<(), Status> {
    if count > most {
        return Err(Status::invalid_argument(format!(
            "there are {count} {what}; the most in one check is {most}"
        )));
    }
    Ok(())
}

/// Megabytes of JSON would hold up the watches.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ManifestError> + Send + 'static,
) -> Result<T, Status> {
    let outcome = tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Status::internal(error.to_string()))?;
    // The message may quote the input, and has to fit in a header.
    outcome.map_err(|error| Status::invalid_argument(format!("{:.1000}", error.to_string())))
}

/// They are read for each check, so that nothing is watched which no quota names.
async fn defaults(state: &State, manifest: &Manifest) -> (Defaults, Vec<String>) {
    let mut lists = vec![
        (resource("storage.k8s.io", "v1", "storageclasses"), None),
        (resource("scheduling.k8s.io", "v1", "priorityclasses"), None),
        (resource("node.k8s.io", "v1", "runtimeclasses"), None),
    ];
    let limit_ranges =
        |namespace: &str| (resource("", "v1", "limitranges"), Some(namespace.to_owned()));
    lists.extend(manifest.namespaces().into_iter().map(limit_ranges));
    let mut lists = stream::iter(lists)
        .map(|(resource, namespace)| read(state, resource, namespace))
        .buffered(LISTS_AT_ONCE);

    let (mut defaults, mut notes) = (Defaults::default(), Vec::new());
    while let Some(list) = lists.next().await {
        let learn = |json: &String| defaults.learn(json).map_err(|error| error_chain(&error));
        let learnt = list.and_then(|objects| objects.iter().try_for_each(learn));
        notes.extend(learnt.err().map(|error| format!("some defaults are left out: {error}")));
    }
    (defaults, notes)
}

async fn read(
    state: &State,
    resource: ApiResource,
    namespace: Option<String>,
) -> Result<Vec<String>, String> {
    let source = Json::<false>::source(state.client(), &resource, namespace.as_deref());
    collect(&source, |object| Some(object.text)).await.map_err(|error| error_chain(&error))
}
