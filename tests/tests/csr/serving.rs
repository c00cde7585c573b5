//! Approving kubelet serving certificates.

use futures::future::join_all;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use purser_tests::certs::requests::Draft;
use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_nothing_forbidden, ran_among_refused};

const FLAGS: &[&str] = &[
    "--approve-kubelet-serving",
    "--kubelet-serving-dns-names={node},{node}.nodes.example.com, {host}, ip-{ip}.ec2.internal",
    "--kubelet-serving-cidrs=10.0.0.0/8, 2001:db8::/32",
    "--kubelet-serving-grants=control=10.0.0.10,a=alias.example.com,a=10.96.0.50",
    "--apiserver-hosts=10.0.0.99, 10.0.0.100",
];

const OBJECTS: &str = "
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec: {clusterIP: 10.96.0.50, externalIPs: [10.0.0.50], ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: api, namespace: default, labels: {kubernetes.io/service-name: kubernetes}}
addressType: IPv4
endpoints: [{addresses: [10.0.0.10]}, {addresses: [10.0.0.11]}]
";

fn status(hosts: &[&str]) -> Value {
    let addresses: Vec<_> =
        hosts.iter().map(|host| json!({"type": "InternalIP", "address": host})).collect();
    json!({"addresses": addresses})
}

async fn register(cluster: &Cluster, name: &str, hosts: &[&str]) {
    let node: Node =
        serde_json::from_value(json!({"metadata": {"name": name}, "status": status(hosts)}))
            .unwrap();
    Api::all(cluster.plane.client()).create(&PostParams::default(), &node).await.unwrap();
}

async fn ask(cluster: &Cluster, name: &str, node: &str, hosts: &[&str]) {
    let user = format!("system:node:{node}");
    cluster.ask_as(&user, &["system:nodes"], name, &Draft::kubelet(node, hosts)).await;
}

#[tokio::test]
async fn a_node_gets_its_own_names_and_nothing_else() {
    let cluster = Cluster::start().await;
    cluster.create_all(OBJECTS).await;
    // The node lists all that it will ask for, as it is free to.
    let refusals = [
        ("auth.nodes.example.com", "matches no name template"),
        ("*.nodes.example.com", "is a wildcard"),
        ("kubernetes.default.svc", "belongs to the cluster's Services"),
        ("web.default", "belongs to the Service default/web"),
        ("10.96.0.50", "belongs to the Service default/web"),
        ("10.0.0.50", "belongs to the Service default/web"),
        ("10.96.7.7", "belongs to the cluster's Services"),
        ("10.0.0.2", "belongs to the node b"),
        ("b.nodes.example.com", "belongs to the node b"),
        ("10.0.0.10", "belongs to the node control"),
        ("10.0.0.11", "a way to reach the API server"),
        ("10.0.0.100", "a way to reach the API server"),
        ("192.0.2.1", "is in no allowed range"),
    ];
    let listed = refusals.iter().map(|(host, _)| *host).filter(|&host| host != "10.0.0.10");
    register(&cluster, "a", &listed.chain(["10.0.0.1", "2001:db8::1"]).collect::<Vec<_>>()).await;
    register(&cluster, "b", &["10.0.0.2"]).await;
    register(&cluster, "control", &["10.0.0.10"]).await;
    // Asked before the start, so that a decision on half-filled caches would show.
    for (number, (host, _)) in refusals.iter().enumerate() {
        ask(&cluster, &format!("refused-{number}"), "a", &["a", host]).await;
    }
    let mut flags = FLAGS.to_vec();
    if purser_tests::minor_version(&cluster.plane.client()).await < 33 {
        flags.push("--service-cluster-ip-range=10.96.0.0/16");
    }
    let signer = cluster.signer(Some(&cluster.ca()), &flags).await;

    let own = ["a", "a.nodes.example.com", "alias.example.com", "10.0.0.1", "2001:db8::1"];
    ask(&cluster, "own", "a", &own).await;
    ask(&cluster, "control", "control", &["control", "10.0.0.10"]).await;
    cluster
        .ask_as("system:node:b", &["system:nodes"], "posing", &Draft::kubelet("a", &["a"]))
        .await;
    cluster.issued("own").await;
    cluster.issued("control").await;
    cluster.refused("posing", "is not the node").await;
    let refused =
        async |(number, (_, words))| cluster.refused(&format!("refused-{number}"), words).await;
    join_all(refusals.into_iter().enumerate().map(refused)).await;

    it_looks_again_when_the_cluster_changes(&cluster).await;
    cloud_nodes_need_no_flag_of_their_own(&cluster).await;
    ran_among_refused(&signer, "success").await;
    an_api_server_keeps_its_address_while_it_restarts(&cluster).await;
    assert_nothing_forbidden(&signer);
    drop(signer);
    it_approves_nothing_that_it_cannot_check(&cluster).await;
}

async fn it_looks_again_when_the_cluster_changes(cluster: &Cluster) {
    ask(cluster, "early", "new", &["new", "10.0.0.3"]).await;
    cluster.refused("early", "there is no Node").await;
    register(cluster, "new", &[]).await;
    cluster.refused("early", "not among the Node's addresses").await;
    let patch = Patch::Merge(json!({"status": status(&["10.0.0.3"])}));
    Api::<Node>::all(cluster.plane.client())
        .patch_status("new", &PatchParams::default(), &patch)
        .await
        .unwrap();
    cluster.issued("early").await;

    cluster.kubectl(&["delete", "node", "b"], "").await;
    cluster.issued("refused-7").await;
}

async fn cloud_nodes_need_no_flag_of_their_own(cluster: &Cluster) {
    let (node, by_address) = ("w9.corp.example.com", "ip-10-2-0-8.ec2.internal");
    for (name, hosts) in [(node, &["10.2.0.8"][..]), ("w9-b", &[]), ("w9.lab.example.com", &[])] {
        register(cluster, name, hosts).await;
    }
    ask(cluster, "by-address", node, &[by_address, "10.2.0.8"]).await;
    cluster.issued("by-address").await;
    ask(cluster, "name-alone", node, &[by_address]).await;
    cluster.refused("name-alone", "stands for 10.2.0.8").await;
    // Its certificate shows that the namesake has been seen.
    ask(cluster, "namesake", "w9.lab.example.com", &["w9.lab.example.com"]).await;
    cluster.issued("namesake").await;
    ask(cluster, "short", node, &["w9"]).await;
    cluster.refused("short", "gives the node w9.lab.example.com").await;
    cluster.kubectl(&["delete", "node", "w9.lab.example.com"], "").await;
    cluster.issued("short").await;
}

async fn an_api_server_keeps_its_address_while_it_restarts(cluster: &Cluster) {
    let patch = r#"{"endpoints": [{"addresses": ["10.0.0.12"]}]}"#;
    cluster.kubectl(&["patch", "endpointslice/api", "--type=merge", "-p", patch], "").await;
    // The refusal of the new address shows that the change has been seen.
    for (name, host) in [("joined", "10.0.0.12"), ("restarting", "10.0.0.11")] {
        ask(cluster, name, "a", &["a", host]).await;
        cluster.refused(name, "a way to reach the API server").await;
    }
}

async fn it_approves_nothing_that_it_cannot_check(cluster: &Cluster) {
    let role = cluster.kubectl(&["get", "role", "purser-csr-signer", "-ojson"], "").await;
    let without_slices = role.replace(r#""endpointslices""#, r#""other""#);
    cluster.kubectl(&["replace", "-f-"], &without_slices).await;
    let slices = json!({"verb": "list", "group": "discovery.k8s.io", "resource": "endpointslices", "namespace": "default"});
    cluster.await_review(slices, false).await;
    ask(cluster, "blind", "a", &["a"]).await;
    let _signer = cluster.signer(Some(&cluster.ca()), FLAGS).await;
    cluster.event("blind", "CannotWatch", "endpointslices").await;
    cluster.issue(&Draft::client()).await;

    let restore = r#"[{"op": "add", "path": "/rules/1/resources/-", "value": "endpointslices"}]"#;
    cluster
        .kubectl(&["patch", "role", "purser-csr-signer", "--type=json", "-p", restore], "")
        .await;
    cluster.issued("blind").await;
}
