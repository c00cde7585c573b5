//! Approving kubelet client certificates, which needs no CA.

use purser_tests::certs::requests::{Draft, certificate, condition};
use purser_tests::eventually;

use crate::cluster::{Cluster, assert_nothing_forbidden, audit};

pub const ROLE: &str = "system:certificates.k8s.io:certificatesigningrequests";

async fn auto_approved(cluster: &Cluster, name: &str) {
    let what = format!("{name} to be approved");
    let reason = eventually(&what, async || {
        condition(&cluster.get(name).await, "Approved")
            .map(|found| found.reason.clone())
            .ok_or("pending")
    });
    assert_eq!(reason.await.as_deref(), Some("AutoApproved"));
}

#[tokio::test]
async fn a_refusal_is_retried_quietly_until_a_role_is_bound() {
    let mut cluster = Cluster::start().await;
    cluster.bind("renewal", &format!("{ROLE}:selfnodeclient"), "system:nodes").await;
    let signer = cluster.signer(None, &["--approve-node-clients"]).await;

    cluster.ask_as("system:node:a", &["system:nodes"], "own", &Draft::kubelet("a", &[])).await;
    cluster.ask_as("system:node:a", &["system:nodes"], "anothers", &Draft::kubelet("b", &[])).await;
    cluster.ask_as("system:bootstrap:x", &["joining"], "late", &Draft::kubelet("c", &[])).await;
    auto_approved(&cluster, "own").await;
    cluster.refused("late", &format!("bind it to the ClusterRole {ROLE}:nodeclient")).await;
    eventually("several retries", async || {
        let series = r#"purser_workqueue_runs_total{queue="refused",result="ignorable_error"}"#;
        let retries = signer.metric(series).await;
        if retries >= Some(6.0) { Ok(()) } else { Err(retries) }
    })
    .await;

    cluster.bind("bootstrap", &format!("{ROLE}:nodeclient"), "joining").await;
    auto_approved(&cluster, "late").await;
    cluster.refused("anothers", "may not create certificatesigningrequests/nodeclient").await;
    assert_eq!(
        audit(&signer, "refused").iter().filter(|line| line["request"] == "late").count(),
        1
    );
    assert!(!signer.process.log().contains("will retry"));
    assert_eq!(certificate(&cluster.get("own").await), None);
    assert_nothing_forbidden(&signer);

    // The controller manager's own role is enough for its jobs, once the health Lease is allowed.
    drop(signer);
    for command in [
        "create role lease -npurser --resource=leases --verb=get,create,update,delete",
        "create rolebinding lease -npurser --role=lease --serviceaccount=kube-system:certificate-controller",
    ] {
        cluster.kubectl(&command.split(' ').collect::<Vec<_>>(), "").await;
    }
    cluster.kubeconfig = cluster
        .plane
        .kubeconfig_as("system:serviceaccount:kube-system:certificate-controller", &[])
        .unwrap();
    let _signer = cluster.signer(Some(&cluster.ca()), &["--approve-node-clients"]).await;
    cluster.ask_as("system:node:b", &["system:nodes"], "as-stock", &Draft::kubelet("b", &[])).await;
    let issued = cluster.settled("as-stock").await;
    assert!(certificate(&issued).is_some());
    assert!(
        condition(&issued, "Approved").unwrap().last_update_time.is_some(),
        "the cleaner needs it"
    );
}
