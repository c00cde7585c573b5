//! Pods' certificates, trust bundles and the inventory. The requests are v1alpha1.

use std::fs;

use purser_tests::certs::ca::Ca;
use purser_tests::certs::pods::{ca_secret, pod_key, pod_request, pod_signer, requests_in};
use purser_tests::certs::requests::{Draft, condition};
use purser_tests::certs::x509::Certificate;
use purser_tests::{
    Output, Running, binary, checkout, control_plane_for_pods, eventually, run, scenarios, send,
};
use rcgen::{KeyPair, PublicKeyData};
use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_nothing_forbidden};
use crate::signers::{for_requests, request, verify};

const BUNDLES: &str = "/apis/certificates.k8s.io/v1beta1/clustertrustbundles";

struct Served {
    cluster: Cluster,
    signer: Running,
    aggregator: Running,
}

scenarios!(SideBySide on Served:
    four_fields_give_a_pod_an_svid_that_its_bundle_vouches_for,
    a_pod_gets_its_services_name_and_no_longer_than_the_signer_allows,
    what_an_operator_can_repair_waits_and_is_explained,
    a_key_type_that_the_signer_excludes_is_denied,
    the_clusters_ca_signs_for_no_pod_and_is_not_published,
    bundles_follow_labels_edits_and_deletes,
    the_role_reaches_no_other_config_map,
    a_server_certificate_with_no_name_gets_a_warning,
    the_inventory_has_both_kinds_and_knows_what_was_replaced,
);

impl Served {
    async fn start() -> Self {
        let cluster = Cluster::on(control_plane_for_pods().await).await;
        cluster.install_crds().await;
        let aggregator = Running::start("stats-aggregator", &["--store=sqlite://stats.db"]).await;
        let peer = format!("--stats-aggregator={}", aggregator.grpc);
        let signer = cluster.signer(None, &["--signer-domains=example.com", &peer]).await;
        Self { cluster, signer, aggregator }
    }

    /// A namespace and a Signer of one name. False on a server that has no pods' requests.
    async fn serve(&self, name: &str, changes: Value) -> bool {
        self.cluster.add_namespace(name).await;
        self.cluster.add_signer(pod_signer(name, changes)).await;
        let serves_pods = self.cluster.serves_pods().await;
        let reason = if serves_pods { "Watching" } else { "NotServed" };
        self.cluster.await_condition(name, "PodCertificates", reason, "").await;
        serves_pods
    }

    async fn csr(&self, args: &[&str]) -> Output {
        let mut command = binary("purser");
        command.args(["csr", "--csr-signer", &self.signer.grpc_url()]);
        run(command, args, "").await
    }
}

async fn four_fields_give_a_pod_an_svid_that_its_bundle_vouches_for(served: &Served) {
    let cluster = &served.cluster;
    let namespace = json!({"metadata": {"name": "shop", "labels": {"team": "a"}}});
    cluster.call("POST", "/api/v1/namespaces", namespace).await;
    let example = fs::read_to_string(checkout("docs/examples/workload-signer.yaml")).unwrap();
    cluster.kubectl(&["create", "-f-"], &example).await;
    let bundle = cluster.await_bundle("shop", "workloads", 1).await;
    if !cluster.serves_pods().await {
        return;
    }
    let published = format!("{BUNDLES}/example.com:workloads:live");
    cluster.until(&published, "the CA", |it| it["spec"]["trustBundle"] == bundle).await;

    let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let mut asked = pod_request("first", "example.com/workloads", &key);
    asked["metadata"]["labels"] = json!({"kept": "yes"});
    let asked = cluster.call("POST", &requests_in("shop"), asked).await;
    let chain = cluster.pod_chain("shop", "first").await;
    for purpose in ["sslclient", "sslserver"] {
        verify(&chain, &bundle, &format!("-x509_strict -purpose {purpose} ")).await;
    }
    let leaf = Certificate::first(&chain);
    assert_eq!(
        (leaf.describe_subject(), &leaf.public_key),
        (json!([]), &key.subject_public_key_info())
    );
    assert_eq!(leaf.not_after - leaf.not_before, 86_400);
    assert_eq!(
        json!(leaf.describe_extensions()),
        json!({
            "subjectAltName": {"critical": true, "value": ["URI:spiffe://example.com/ns/shop/sa/web"]},
            "keyUsage": {"critical": true, "value": ["digitalSignature"]},
            "extendedKeyUsage": {"critical": false, "value": ["serverAuth", "clientAuth"]},
            "basicConstraints": {"critical": true, "ca": false},
            "authorityKeyIdentifier": {"critical": false},
        })
    );
    let after = cluster.read(&format!("{}/first", requests_in("shop"))).await;
    for kept in ["/spec", "/metadata/labels", "/metadata/ownerReferences"] {
        assert_eq!(after.pointer(kept), asked.pointer(kept));
    }

    // It lists no usages, so not even a person's approval gets anything else from it.
    cluster.approved("by-hand", &request("workloads")).await;
    let failed = condition(&cluster.settled("by-hand").await, "Failed").cloned().unwrap();
    assert_eq!(failed.message.unwrap(), "the Signer serves only pods");
    assert_nothing_forbidden(&served.signer);
}

async fn a_pod_gets_its_services_name_and_no_longer_than_the_signer_allows(served: &Served) {
    let names = json!({"dns": ["{serviceAccount}.{namespace}.svc", "{any}.{namespace}.svc"]});
    if !served.serve("hooks", json!({"maxDuration": "2h", "names": names})).await {
        return;
    }
    let id = |account| format!("URI:spiffe://example.com/ns/hooks/sa/{account}");
    for (name, account, asked, given, names) in [
        ("greedy", "web", 7_862_400, 7200, json!(["DNS:web.hooks.svc", id("web")])),
        ("dotted", "web.bank", 3600, 3600, json!([id("web.bank")])),
    ] {
        let mut request = pod_request(name, "example.com/hooks", &pod_key());
        request["spec"]["serviceAccountName"] = json!(account);
        request["spec"]["maxExpirationSeconds"] = json!(asked);
        served.cluster.call("POST", &requests_in("hooks"), request).await;
        let leaf = Certificate::first(&served.cluster.pod_chain("hooks", name).await);
        assert_eq!(leaf.describe_extensions()["subjectAltName"]["value"], names);
        assert_eq!(leaf.not_after - leaf.not_before, given);
    }
}

async fn what_an_operator_can_repair_waits_and_is_explained(served: &Served) {
    let cluster = &served.cluster;
    let pods =
        json!({"trustDomain": "example.com", "namespaceSelector": {"matchLabels": {"late": "in"}}});
    let changes = json!({"managedCA": null, "caSecretName": "late", "podCertificates": pods});
    if !served.serve("late", changes).await {
        return;
    }
    cluster.ask_as_pod("late", "waits", "late").await;
    cluster.ask_as_pod("late", "foreign", "nobody").await;
    for object in ["waits", "pod-waits"] {
        cluster.event(object, "NamespaceNotSelected", "does not select the namespace late").await;
    }
    let listed = served.csr(&["--signer=example.com/late", "--state=pending"]).await.success();
    assert!(listed.contains("late/waits") && listed.contains("does not select"), "{listed}");
    let explained = served.csr(&["explain", "late/pod-waits"]).await;
    assert!(explained.code == Some(1) && explained.stdout.contains("label it"), "{explained:?}");
    assert!(served.csr(&["explain", "late/none"]).await.failure().contains("no pod with one"));

    cluster.kubectl(&["label", "namespace", "late", "late=in"], "").await;
    cluster.event("waits", "SecretNotFound", "late").await;
    let soon = std::time::SystemTime::now() + std::time::Duration::from_mins(50);
    let ca = Ca::make("soon", None, |ca| ca.not_after = soon.into());
    cluster
        .put_secret(ca_secret("late", json!({"tls.crt": ca.certificate, "tls.key": ca.key})))
        .await;
    cluster.event("waits", "CAExpiring", "less than the hour").await;

    let managed =
        json!({"caSecretName": null, "managedCA": {}, "trustBundle": {"propagationDelay": "0s"}});
    cluster.edit_signer("late", managed).await;
    assert!(!ca.signed(&cluster.pod_chain("late", "waits").await));
    let explained = served.csr(&["explain", "late/waits"]).await.success();
    assert!(explained.contains("spiffe://example.com/ns/late/sa/web"), "{explained}");
    assert_eq!(
        cluster.read(&format!("{}/foreign", requests_in("late"))).await["status"],
        json!({})
    );
}

async fn a_key_type_that_the_signer_excludes_is_denied(served: &Served) {
    if !served.serve("picky", json!({"keyTypes": ["Ed25519"]})).await {
        return;
    }
    served.cluster.ask_as_pod("picky", "p256", "picky").await;
    let denied = served.cluster.answer("picky", "p256").await["conditions"][0].take();
    assert_eq!([&denied["type"], &denied["reason"]], ["Denied", "UnsupportedKeyType"]);
    assert!(denied["message"].as_str().unwrap().contains("use one of: Ed25519"), "{denied}");
}

async fn the_clusters_ca_signs_for_no_pod_and_is_not_published(served: &Served) {
    let (cluster, ca) = (&served.cluster, served.cluster.ca().read());
    cluster
        .put_secret(ca_secret("admin", json!({"tls.crt": ca.certificate, "tls.key": ca.key})))
        .await;
    if !served.serve("admin", json!({"managedCA": null, "caSecretName": "admin"})).await {
        return;
    }
    cluster.ask_as_pod("admin", "as-admin", "admin").await;
    cluster.event("as-admin", "CAProtected", "the cluster's CA").await;
    assert_eq!(
        cluster.read(&format!("{}/as-admin", requests_in("admin"))).await["status"],
        json!({})
    );
    assert_eq!(cluster.read(&format!("{BUNDLES}/example.com:admin:live")).await, Value::Null);
}

async fn bundles_follow_labels_edits_and_deletes(served: &Served) {
    let cluster = &served.cluster;
    let clients = json!({"trustBundle": {"namespaceSelector": {"matchLabels": {"client": "yes"}}}});
    let has_cluster_bundles = served.serve("one", clients.clone()).await;
    served.serve("two", clients).await;
    cluster.add_namespace("client").await;
    let label = async |label| cluster.kubectl(&["label", "namespace", "client", label], "").await;
    label("client=yes").await;
    let (one, two) = (
        cluster.await_bundle("client", "one", 1).await,
        cluster.await_bundle("client", "two", 1).await,
    );
    assert_ne!(one, two);
    assert_eq!(
        cluster.read("/api/v1/namespaces/one/configmaps/purser-trust-bundle").await,
        Value::Null
    );

    // A mistake in a Signer takes no trust away.
    cluster.edit_signer("one", json!({"maxDuration": "1d"})).await;
    cluster.await_condition("one", "Ready", "SignerInvalid", "").await;
    let map = "/api/v1/namespaces/client/configmaps/purser-trust-bundle";
    cluster.call("PATCH", map, json!({"data": {"example.com_one.pem": two, "theirs": "x"}})).await;
    cluster.until(map, "the repair", |it| it["data"]["example.com_one.pem"] == one).await;

    cluster.kubectl(&["delete", "signer", "one"], "").await;
    cluster.await_bundle("client", "one", 0).await;
    if has_cluster_bundles {
        cluster.until(&format!("{BUNDLES}/example.com:one:live"), "its end", Value::is_null).await;
    }
    assert_eq!(cluster.await_bundle("client", "two", 1).await, two);
    label("client-").await;
    cluster.until(map, "only their own", |it| it["data"] == json!({"theirs": "x"})).await;

    // A copy that cannot be removed, where the bundle does not belong, holds nothing up.
    cluster.add_namespace("squatter").await;
    let (name, data) =
        (json!({"name": "purser-trust-bundle"}), json!({"example.com_one.pem": "x"}));
    let copy = json!({"metadata": name, "immutable": true, "data": data});
    cluster.call("POST", "/api/v1/namespaces/squatter/configmaps", copy).await;
    cluster.add_signer(pod_signer("one", json!({}))).await;
    assert_eq!(cluster.await_bundle("one", "one", 1).await, one);
    let is_published = |it: &Value| it["type"] == "TrustPublished" && it["status"] == "True";
    let has_published = |it: &Value| {
        it["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_published))
    };
    cluster.until("/apis/purser.dev/v1alpha1/signers/one", "its publication", has_published).await;
    cluster.kubectl(&["delete", "configmap", "purser-trust-bundle", "-n=squatter"], "").await;
}

async fn the_role_reaches_no_other_config_map(served: &Served) {
    let client = purser_service::Cluster::from_kubeconfig(&served.cluster.kubeconfig).await;
    let (client, maps) = (client.unwrap().client, "/api/v1/namespaces/kube-public/configmaps");
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}});
    let apply = http::Request::patch(format!("{maps}/other?fieldManager=a"))
        .header("content-type", "application/apply-patch+yaml")
        .body(other.to_string().into_bytes());
    let applied = client.request::<Value>(apply.unwrap()).await;
    for answer in [applied, send(&client, "POST", maps, &other).await] {
        assert!(matches!(&answer, Err(kube::Error::Api(it)) if it.code == 403), "{answer:?}");
    }
}

async fn a_server_certificate_with_no_name_gets_a_warning(served: &Served) {
    served.serve("bare", for_requests(json!({"names": {"dns": ["web"]}}))).await;
    served.cluster.approved("nameless", &request("bare")).await;
    served
        .cluster
        .approved("named", &Draft::named("example.com/bare", "web", None, &["web"]))
        .await;
    served.cluster.event("nameless", "NoAlternativeName", "no client will accept it").await;
    for (name, is_warned) in [("nameless", true), ("named", false)] {
        served.cluster.issued(name).await;
        assert_eq!(served.csr(&["explain", name]).await.success().contains("Warning:"), is_warned);
    }
}

async fn the_inventory_has_both_kinds_and_knows_what_was_replaced(served: &Served) {
    let cluster = &served.cluster;
    if !served.serve("stock", for_requests(json!({}))).await {
        return;
    }
    let by_request =
        Certificate::first(&cluster.issue(&Draft { seconds: Some(600), ..request("stock") }).await);
    for (name, seconds) in [("old", 3600), ("renewed", 86_400)] {
        let mut request = pod_request(name, "example.com/stock", &pod_key());
        request["spec"]["maxExpirationSeconds"] = json!(seconds);
        cluster.call("POST", &requests_in("stock"), request).await;
        cluster.pod_chain("stock", name).await;
    }
    let issued = async |more: &[&str]| {
        let aggregator = format!("--stats-aggregator={}", served.aggregator.grpc);
        let args =
            [&["issued", &aggregator, "--signer=example.com/stock", "-ojson"], more].concat();
        let mut answer: Value = serde_json::from_str(&served.csr(&args).await.success()).unwrap();
        serde_json::from_value::<Vec<Value>>(answer["certificates"].take()).unwrap()
    };
    eventually("three records", async || {
        let all = issued(&[]).await;
        if all.len() == 3 { Ok(()) } else { Err(all) }
    })
    .await;

    let [pod] = issued(&["renewed"]).await.try_into().unwrap();
    assert_eq!(pod["names"], json!(["URI:spiffe://example.com/ns/stock/sa/web"]));
    assert_eq!(
        [&pod["requester"], &pod["namespace"]],
        ["system:serviceaccount:stock:web", "stock"]
    );
    assert_eq!(pod["ca"], cluster.await_phase("stock", "Steady").await["signingCA"]);
    assert_eq!(pod["expireTime"], cluster.answer("stock", "renewed").await["notAfter"]);

    let [expiring] = issued(&["--expiring-within=2h"]).await.try_into().unwrap();
    let serial = by_request.serial.iter().skip_while(|it| **it == 0).map(|it| format!("{it:02X}"));
    assert_eq!(expiring["serial"], serial.collect::<String>());
    assert_eq!(expiring["subject"], r#"CN="web""#);
}
