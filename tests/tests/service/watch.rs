use std::cell::RefCell;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use purser_controller::{Collection, Informer, ObjectKey, SyncState};
use purser_tests::{control_plane, crd, eventually, send};
use serde::de::IgnoredAny;
use serde_json::json;

#[tokio::test]
async fn a_delete_in_a_watch_gap_is_delivered_after_the_relist() {
    let mut cluster = control_plane().await;
    let maps = Api::<ConfigMap>::default_namespaced(cluster.client());
    for name in ["kept", "gone"] {
        let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
        maps.create(&Default::default(), &ConfigMap { metadata, ..Default::default() })
            .await
            .unwrap();
    }
    let (informer, changes) = (Informer::default(), RefCell::new(Vec::new()));
    let note = |change: purser_controller::Change<_>| {
        changes.borrow_mut().push(format!("{} {}", change.key, change.new.is_some()))
    };
    let source = Collection::at(&cluster.client(), maps.resource_url().into()).json();
    let mut running = Box::pin(informer.run(source, |_: IgnoredAny, _| Some(()), note));
    // The watch runs only inside this, so what the test does between two uses falls in a gap.
    let mut run_until = async |what, done: &dyn Fn() -> bool| {
        tokio::select! {
            never = &mut running => match never {},
            () = eventually(what, async || done().then_some(()).ok_or(informer.state())) => {}
        }
    };
    run_until("the first list", &|| informer.state().is_current()).await;
    cluster.apiserver().kill();
    run_until("the outage to show", &|| !informer.state().is_current()).await;
    assert_eq!(informer.all().len(), 2);

    cluster.restart_apiserver().await.unwrap();
    maps.delete("gone", &Default::default()).await.unwrap();
    // A restarted server has no history, so the delete can only be learnt from a list.
    cluster.restart_apiserver().await.unwrap();
    run_until("the recovery", &|| informer.state().is_current() && changes.borrow().len() >= 3)
        .await;
    assert_eq!(*changes.borrow(), ["default/gone true", "default/kept true", "default/gone false"]);
}

#[tokio::test]
async fn a_kind_that_is_no_longer_served_leaves_the_cache_empty() {
    const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let cluster = control_plane().await;
    let client = cluster.client();
    let mut definition = crd("example.com", "v1", "Widget", "widgets", "Cluster");
    send(&client, "POST", CRDS, &definition).await.unwrap();
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
    let widgets = Api::all_with(client.clone(), &resource);
    let widget = DynamicObject::new("a", &resource);
    eventually("a widget", async || widgets.create(&Default::default(), &widget).await).await;

    let (informer, changes) = (Informer::default(), RefCell::new(Vec::new()));
    let note = |change: purser_controller::Change<_>| changes.borrow_mut().push(change.new);
    let source = Collection::at(&client, widgets.resource_url().into()).optional().json();
    let stop_serving = async {
        informer.synced().await;
        // Unlike deleting the definition, this sends no event for the objects.
        definition["spec"]["versions"][0]["served"] = json!(false);
        send(&client, "PATCH", &format!("{CRDS}/widgets.example.com"), &definition).await.unwrap();
        let is_missing = async || {
            (informer.state() == SyncState::NotInstalled).then_some(()).ok_or(informer.state())
        };
        eventually("the kind to be missed", is_missing).await;
    };
    tokio::select! {
        never = informer.run(source, |_: IgnoredAny, _| Some(()), note) => match never {},
        () = stop_serving => {}
    }
    assert_eq!(*changes.borrow(), [Some(().into()), None]);
    assert_eq!(informer.get(&ObjectKey::new("", "a")), None);

    // A kind that must exist is not taken for empty when something answers 404.
    let (required, source) =
        (Informer::default(), Collection::at(&client, widgets.resource_url().into()));
    tokio::select! {
        never = required.run(source.json(), |_: IgnoredAny, _| Some(()), drop) => match never {},
        () = required.until(|state| *state != SyncState::Loading) => {}
    }
    assert!(matches!(required.state(), SyncState::Stale(_)), "{:?}", required.state());
}
