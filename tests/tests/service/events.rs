use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use purser_controller::EventKind;
use purser_service::Shutdown;
use purser_tests::{control_plane, eventually};

use crate::controller;

#[tokio::test]
async fn repeats_are_held_back_and_long_notes_and_odd_names_are_accepted() {
    let cluster = control_plane().await;
    let events = controller(&cluster, &[], &Shutdown::new()).await.events;
    let about = || ObjectReference {
        api_version: Some("certificates.k8s.io/v1".into()),
        kind: Some("CertificateSigningRequest".into()),
        name: Some("Not: A DNS Name".into()),
        ..Default::default()
    };
    (0..1000).for_each(|_| events.publish(about(), EventKind::Warning, "Stuck", "the same"));
    events.publish(about(), EventKind::Warning, "Stuck", &"é".repeat(5000));

    let stored = Api::<Event>::default_namespaced(cluster.client());
    let mut notes = eventually("the last Event", async || {
        let listed = stored.list(&Default::default()).await.unwrap().into_iter();
        let notes: Vec<_> = listed
            .filter(|event| event.reason.as_deref() == Some("Stuck"))
            .filter_map(|event| event.note)
            .collect();
        if notes.iter().any(|note| note.starts_with('é')) { Ok(notes) } else { Err(notes) }
    })
    .await;
    notes.sort();
    assert_eq!(notes, ["the same".to_owned(), "é".repeat(512)]);
}
