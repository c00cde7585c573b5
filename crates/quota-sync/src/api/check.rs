//! Gathers from the cluster what it takes to price a manifest.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;
use purser_controller::{Collection, list};
use purser_proto::quota::v1::CheckFitRequest;
use purser_quota_core::{Defaults, Demands, Kind, Manifest, ManifestError, Served};
use purser_service::error_chain;
use tonic::Status;

use crate::context::Context;

const MAX_OBJECTS: usize = 10_000;
const MAX_NAMESPACES: usize = 100;
const LISTS_AT_ONCE: usize = 8;

/// What the request would create, and notes on the defaults that could not be read.
pub(super) async fn demands(
    context: &Context,
    request: CheckFitRequest,
) -> Result<(Demands, Vec<String>), Status> {
    let CheckFitRequest { objects, namespace } = request;
    at_most(MAX_OBJECTS, objects.len(), "objects")?;
    let namespace = if namespace.is_empty() { "default".into() } else { namespace };
    let manifest =
        off_thread(move || Manifest::parse(objects.iter().map(String::as_str), &namespace)).await?;
    at_most(MAX_NAMESPACES, manifest.namespaces().len(), "namespaces")?;

    let unavailable =
        |error| Status::unavailable(format!("cannot discover kinds: {}", error_chain(&error)));
    let core = context.discovery.covering("").await.map_err(unavailable)?;
    let named = context.discovery.covering("apps").await.map_err(unavailable)?;
    let (mut defaults, mut notes) = defaults(context, &manifest).await;
    if manifest.may_use_devices()
        && let Err(why) = learn_devices(context, &manifest, &mut defaults).await
    {
        notes.push(format!("devices are left out: {why}"));
        defaults.unknown_devices = Some(why);
    }
    let discover = move |group: &str, kind: &str| {
        let kinds = if group.is_empty() { &core } else { &named }.kinds(group);
        match kinds.iter().find(|it| it.kind == kind) {
            Some(found) if found.is_namespaced => {
                Served::Namespaced(Kind::new(group, &found.plural))
            }
            Some(_) => Served::ClusterWide,
            None => Served::Unknown,
        }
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

/// Reads the defaults for each check, so that nothing is watched which no quota names.
async fn defaults(context: &Context, manifest: &Manifest) -> (Defaults, Vec<String>) {
    let client = context.client();
    let mut collections = vec![
        Collection::of::<StorageClass>(client, None),
        Collection::of::<PriorityClass>(client, None),
        Collection::of::<RuntimeClass>(client, None),
    ];
    collections.extend(
        manifest.namespaces().into_iter().map(|it| Collection::of::<LimitRange>(client, Some(it))),
    );
    let read = |it: Collection| list(it.json_with(|json| Ok(json.to_owned())));
    let mut lists =
        stream::iter(Vec::from_iter(collections.into_iter().map(read))).buffered(LISTS_AT_ONCE);
    let (mut defaults, mut notes) = (Defaults::new(context.rules().await), Vec::new());
    while let Some(list) = lists.next().await {
        let learn = |json: &String| defaults.learn(json).map_err(|error| error_chain(&error));
        let learnt = list
            .map_err(|error| error_chain(&error))
            .and_then(|objects| objects.iter().try_for_each(learn));
        notes.extend(learnt.err().map(|error| format!("some defaults are left out: {error}")));
    }
    (defaults, notes)
}

/// Without these, a manifest's claims would look free.
async fn learn_devices(
    context: &Context,
    manifest: &Manifest,
    defaults: &mut Defaults,
) -> Result<(), String> {
    let templates =
        manifest.namespaces().into_iter().map(|it| ("resourceclaimtemplates", Some(it)));
    for (plural, namespace) in Vec::from_iter(templates.chain([("deviceclasses", None)])) {
        let cannot = |error: String| format!("cannot read {plural}: {error}");
        let kind = ("resource.k8s.io", plural);
        let all = Collection::discovered(&context.discovery, kind, namespace, move |it| {
            it.plural == plural
        });
        let listed = list(all.json_with(|json| Ok(json.to_owned()))).await;
        for json in listed.map_err(|error| cannot(error_chain(&error)))? {
            defaults.learn_devices(&json).map_err(|error| cannot(error_chain(&error)))?;
        }
    }
    Ok(())
}
