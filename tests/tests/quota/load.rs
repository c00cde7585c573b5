//! Creates and deletes that race, and a watch that sees how many pods there really were.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, WatchEvent};
use purser_tests::{ControlPlane, eventually};
use serde_json::json;

use crate::support::{Namespace, pod, quota};

/// A namespace whose quota `q` admission is known to enforce.
pub async fn limited(cluster: &ControlPlane, name: &str, pods: usize) -> Namespace {
    let namespace = Namespace::new(cluster, name).await;
    namespace.create(&quota("q", json!({"pods": pods.to_string(), "cpu": "100"}))).await;
    let (path, too_large) =
        (format!("/api/v1/namespaces/{name}/pods?dryRun=All"), pod("probe", "101"));
    eventually("admission to see the quota", async || {
        match namespace.send("POST", &path, &too_large).await {
            Err(error) if error.to_string().contains("exceeded quota") => Ok(()),
            other => Err(other),
        }
    })
    .await;
    namespace
}

/// Whether quota admission let the pod in.
pub async fn admits(namespace: &Namespace, name: &str) -> bool {
    loop {
        match namespace.try_create(&pod(name, "100m")).await {
            Ok(_) => return true,
            Err(kube::Error::Api(status)) if status.code == 403 => return false,
            // Admission gives up after a few conflicts on the quota.
            Err(kube::Error::Api(status)) if status.code == 409 && !status.is_already_exists() => {}
            Err(error) => panic!("{error}"),
        }
    }
}

pub struct Churn {
    pub admitted: usize,
    /// The most pods that existed at once.
    pub peak: usize,
}

/// Sixteen clients each create a pod, keep it a moment and delete it, over and over.
pub async fn churn(namespace: &Namespace, duration: Duration) -> Churn {
    let pods = Api::<Pod>::namespaced(namespace.client.clone(), &namespace.name);
    let start = pods.list(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let (end, admitted) = (Instant::now() + duration, Cell::new(0));
    let client = async |client: u64| {
        for round in (0..).take_while(|_| Instant::now() < end) {
            let name = format!("churn-{client}-{round}");
            let created = admits(namespace, &name).await;
            tokio::time::sleep(Duration::from_millis(20 + 7 * client)).await;
            if created {
                admitted.set(admitted.get() + 1);
                namespace.delete_pod(&name).await;
            }
        }
    };
    let mut events = pods.watch(&Default::default(), &start).await.unwrap().boxed();
    join_all((0..16).map(client)).await;

    let (mut live, mut peak, mut deleted) = (0, 0, 0);
    while deleted < admitted.get() {
        match events.try_next().await.unwrap().expect("the watch ended") {
            WatchEvent::Added(_) => live += 1,
            // A pod with no node stops counting as soon as it is marked, just before it goes.
            WatchEvent::Modified(_) => live -= 1,
            WatchEvent::Deleted(_) => deleted += 1,
            other => assert!(matches!(other, WatchEvent::Bookmark(_)), "{other:?}"),
        }
        peak = peak.max(live);
    }
    assert_eq!(live, 0);
    Churn { admitted: admitted.get(), peak }
}
