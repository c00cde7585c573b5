//! Custom signers.

use std::fs;

use futures::future::join_all;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use purser_tests::certs::ca::Ca;
use purser_tests::certs::requests::{Draft, condition, is_settled};
use purser_tests::certs::x509::Certificate;
use purser_tests::{Running, binary, checkout, eventually, kubectl, run};
use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_nothing_forbidden, audit, ran_among_refused};

const WEBHOOKS: &str = "example.com/webhooks";
const HOOK: &str = "system:serviceaccount:shop:hook";

fn secret(name: &str, ca: &Ca, opted_in: bool) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": "purser", "labels": {"purser.dev/signer-ca": opted_in.to_string()}},
        "stringData": {"tls.crt": ca.certificate, "tls.key": ca.key},
    })
}

fn signer(name: &str, changes: Value) -> Value {
    let mut spec = json!({
        "signerName": format!("example.com/{name}"),
        "caSecretName": "webhook-ca",
        "maxDuration": "1h",
        "usages": ["digital signature", "server auth"],
        "subject": {"commonNames": ["{any}"]},
    });
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    json!({"apiVersion": "purser.dev/v1alpha1", "kind": "Signer", "metadata": {"name": name}, "spec": spec})
}

/// Waits until the Signer's Ready condition has this reason and these words, and returns its status.
async fn status(cluster: &Cluster, name: &str, reason: &str, words: &str) -> Value {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("purser.dev", "v1alpha1", "Signer"));
    let signers = Api::<DynamicObject>::all_with(cluster.plane.client(), &kind);
    let status = eventually(&format!("{name} to say {reason}: {words}"), async || {
        let status = signers.get(name).await.unwrap().data["status"].clone();
        let ready = &status["conditions"][0];
        let found = ready["reason"] == reason && ready["message"].to_string().contains(words);
        if found { Ok(status) } else { Err(status) }
    })
    .await;
    let is_ready = ["Signing", "UsingLastGoodCA"].contains(&reason);
    assert_eq!(status["conditions"][0]["status"], if is_ready { "True" } else { "False" });
    status
}

fn serving(host: &str) -> Draft {
    Draft::named(WEBHOOKS, host, None, &[host])
}

#[tokio::test]
async fn a_signer_issues_what_it_lists_and_is_no_way_to_cluster_admin() {
    let mut cluster = Cluster::start().await;
    let [builtin, internal, peers] = ["built-in", "internal", "peers"].map(Ca::new);
    let trusted = peers.write(cluster.plane.folder(), "peers").certificate;
    let trusted = format!("--peer-ca-file={}", trusted.display());
    let protected = internal.write(cluster.plane.folder(), "internal").certificate;
    let protected = format!("--protected-ca-files={}", protected.display());
    let pair = builtin.write(cluster.plane.folder(), "built-in");
    let service = cluster
        .signer(
            Some(&pair),
            &["--signer-domains=example.com,unbound.example", &protected, &trusted],
        )
        .await;

    // It runs without the CRD, and picks it up later.
    cluster.issue(&Draft::client()).await;
    cluster.create_all(&run(binary("purser"), &["crds"], "").await.success()).await;
    eventually("the kind to be served", async || {
        let listed = run(kubectl(cluster.plane.kubeconfig()), &["get", "signers"], "").await;
        if listed.code == Some(0) { Ok(()) } else { Err(listed) }
    })
    .await;

    let ca = a_secret_must_opt_in(&cluster).await;
    a_pod_gets_its_own_service_and_no_other(&cluster, &ca).await;
    bad_signers_say_why_and_stop_no_other(&cluster, [&builtin, &internal, &peers]).await;
    the_ca_is_replaced_and_withdrawn(&cluster, &ca).await;
    assert_nothing_forbidden(&service);
    the_role_covers_only_its_domains(&cluster).await;
    a_refused_write_is_set_aside_and_explained(&service).await;
    too_many_roots_are_refused(&cluster).await;
    a_broken_watch_stops_the_signing(&mut cluster).await;
}

async fn a_secret_must_opt_in(cluster: &Cluster) -> Ca {
    let ca = Ca::make("webhooks", None, |ca| ca.not_after = rcgen::date_time_ymd(2090, 1, 1));
    cluster.create_all(&secret("webhook-ca", &ca, false)).await;
    let example = fs::read_to_string(checkout("docs/examples/webhook-signer.yaml")).unwrap();
    cluster.kubectl(&["create", "-f-"], &example).await;
    status(cluster, "webhooks", "SecretNotFound", "purser.dev/signer-ca=true").await;
    cluster.ask_as(HOOK, &[], "own", &serving("hook.shop.svc")).await;
    cluster.event("own", "SecretNotFound", "webhook-ca").await;

    let label =
        ["label", "-npurser", "secret/webhook-ca", "purser.dev/signer-ca=true", "--overwrite"];
    cluster.kubectl(&label, "").await;
    assert_eq!(
        status(cluster, "webhooks", "Signing", "").await["caNotAfter"],
        "2090-01-01T00:00:00Z"
    );
    ca
}

async fn a_pod_gets_its_own_service_and_no_other(cluster: &Cluster, ca: &Ca) {
    let pem = cluster.issued("own").await;
    let leaf = Certificate::first(&pem);
    assert!(ca.signed(&pem));
    assert_eq!(leaf.not_after - leaf.not_before, 720 * 3600);

    let masters = Draft::named(WEBHOOKS, "hook.shop.svc", Some("system:masters"), &[]);
    let client = Draft { usages: vec!["client auth".into()], ..serving("hook.shop.svc") };
    let refused = async |(name, draft, words): (&str, Draft, &str)| {
        cluster.ask_as(HOOK, &[], name, &draft).await;
        cluster.refused(name, words).await;
        // Nor does a person's approval get it past the rules.
        cluster.decide(name, "Approved", None).await;
        let failed = condition(&cluster.settled(name).await, "Failed").cloned().unwrap();
        assert!(failed.message.unwrap().contains(words));
    };
    let cases = [
        ("neighbour", serving("cart.shop.svc"), "\"cart.shop.svc\" is not allowed"),
        ("namesake", serving("hook.bank.svc"), "\"hook.bank.svc\" is not allowed"),
        ("masters", masters, "reserved for Kubernetes"),
        ("client", client, "the usage client auth is not allowed"),
    ];
    join_all(cases.map(refused)).await;

    cluster
        .ask_as("system:serviceaccount:bank:hook", &[], "unnamed", &serving("hook.bank.svc"))
        .await;
    cluster.refused("unnamed", "does not name the requester").await;
    cluster.decide("unnamed", "Approved", None).await;
    cluster.issued("unnamed").await;
}

async fn bad_signers_say_why_and_stop_no_other(
    cluster: &Cluster,
    [builtin, internal, peers]: [&Ca; 3],
) {
    let mut mismatched = Ca::new("one");
    mismatched.key = Ca::new("another").key;
    let expired = Ca::make("expired", None, |ca| ca.not_after = rcgen::date_time_ymd(2020, 1, 1));
    let with_ca = [
        ("clusters", cluster.ca().read(), "CAProtected", "the cluster's CA"),
        ("built-in", builtin.clone(), "CAProtected", "purser's own CA"),
        ("child", Ca::make("child", Some(builtin), |_| {}), "CAProtected", "purser's own CA"),
        ("internal", internal.clone(), "CAProtected", "purser's own CA"),
        ("peers", peers.clone(), "CAProtected", "purser's own CA"),
        ("mismatched", mismatched, "CAInvalid", "tls.crt of the Secret mismatched"),
        ("expired", expired, "CAExpired", "2020-01-01"),
    ];
    let with_spec = [
        ("a-usurper", json!({"signerName": WEBHOOKS}), "NameTaken", WEBHOOKS),
        (
            "reserved",
            json!({"signerName": "kubernetes.io/kubelet-serving"}),
            "SignerInvalid",
            "reserved",
        ),
        ("foreign", json!({"signerName": "other.example/x"}), "DomainNotServed", "other.example"),
        (
            "admins",
            json!({"subject": {"organizations": ["system:masters"]}}),
            "SignerInvalid",
            "organizations[0]",
        ),
        ("sub-ca", json!({"usages": ["cert sign"]}), "SignerInvalid", "spec.usages[0]"),
        (
            "typo",
            json!({"names": {"dns": ["{namespce}.svc"]}}),
            "SignerInvalid",
            "spec.names.dns[0]",
        ),
        ("days", json!({"maxDuration": "30d"}), "SignerInvalid", "spec.maxDuration"),
    ];
    let secrets = with_ca.iter().map(|(name, ca, ..)| secret(name, ca, true));
    let signers = (with_ca.iter().map(|(name, ..)| signer(name, json!({"caSecretName": name}))))
        .chain(with_spec.iter().map(|(name, changes, ..)| signer(name, changes.clone())));
    let items: Vec<_> = secrets.chain(signers).collect();
    cluster.create_all(&json!({"apiVersion": "v1", "kind": "List", "items": items})).await;
    for (name, _, reason, words) in &with_ca {
        status(cluster, name, reason, words).await;
    }
    for (name, _, reason, words) in &with_spec {
        status(cluster, name, reason, words).await;
    }

    // A status that the Rust types cannot hold is written afresh.
    let unreadable = r#"{"status": {"caNotAfter": "9999-12-31T23:59:59Z", "conditions": null}}"#;
    cluster
        .kubectl(
            &["patch", "signer/days", "--subresource=status", "--type=merge", "-p", unreadable],
            "",
        )
        .await;
    status(cluster, "days", "SignerInvalid", "spec.maxDuration").await;
    let rename = [
        "patch",
        "signer/days",
        "--type=merge",
        "-p",
        r#"{"spec": {"signerName": "example.com/x"}}"#,
    ];
    assert!(
        run(kubectl(cluster.plane.kubeconfig()), &rename, "")
            .await
            .failure()
            .contains("cannot be changed")
    );

    cluster.approved("as-admin", &Draft::named("example.com/clusters", "admin", None, &[])).await;
    cluster.event("as-admin", "CAProtected", "the cluster's CA").await;
    cluster.ask_as(HOOK, &[], "still", &serving("hook.shop.svc")).await;
    cluster.issued("still").await;
    assert!(!is_settled(&cluster.get("as-admin").await));
}

async fn the_ca_is_replaced_and_withdrawn(cluster: &Cluster, old: &Ca) {
    let no_delay = r#"{"spec": {"trustBundle": {"propagationDelay": "0s"}}}"#;
    cluster.kubectl(&["patch", "signer/webhooks", "--type=merge", "-p", no_delay], "").await;
    let new = Ca::new("new");
    let mut half = old.clone();
    half.certificate = new.certificate.clone();
    for (name, contents, reason, signs) in
        [("half", &half, "UsingLastGoodCA", old), ("whole", &new, "Signing", &new)]
    {
        cluster
            .kubectl(&["replace", "-f-"], &secret("webhook-ca", contents, true).to_string())
            .await;
        status(cluster, "webhooks", reason, "").await;
        cluster.await_phase("webhooks", if name == "half" { "Steady" } else { "Retiring" }).await;
        cluster.ask_as(HOOK, &[], name, &serving("hook.shop.svc")).await;
        assert!(signs.signed(&cluster.issued(name).await), "{name}");
    }

    cluster.kubectl(&["delete", "signer", "webhooks"], "").await;
    status(cluster, "a-usurper", "Signing", "").await;
    cluster.kubectl(&["label", "-npurser", "secret/webhook-ca", "purser.dev/signer-ca-"], "").await;
    assert_eq!(status(cluster, "a-usurper", "SecretNotFound", "").await["caNotAfter"], Value::Null);
}

async fn the_role_covers_only_its_domains(cluster: &Cluster) {
    cluster.create_all(&secret("unbound", &Ca::new("unbound"), true)).await;
    cluster
        .create_all(&signer(
            "unbound",
            json!({"signerName": "unbound.example/x", "caSecretName": "unbound"}),
        ))
        .await;
    status(cluster, "unbound", "Signing", "").await;
    cluster.approved("unbound", &Draft::named("unbound.example/x", "a", None, &[])).await;
    cluster.event("unbound", "CallRefused", "not permitted to sign requests").await;
    assert!(!is_settled(&cluster.get("unbound").await));
}

async fn a_refused_write_is_set_aside_and_explained(service: &Running) {
    ran_among_refused(service, "error").await;
    assert_eq!(audit(service, "unconfirmed"), Vec::<Value>::new());
    let address = service.grpc_url();
    let listed = run(binary("purser"), &["csr", "--csr-signer", &address, "-ojson"], "").await;
    let explain = ["csr", "--csr-signer", &address, "explain", "unbound"];
    let explained = run(binary("purser"), &explain, "").await;
    assert!(listed.stdout.contains("not permitted to sign"), "{}", listed.stdout);
    assert!(explained.stdout.contains("api-server"), "{}", explained.stdout);
    assert_eq!(explained.code, Some(1));
}

async fn too_many_roots_are_refused(cluster: &Cluster) {
    let ca = Ca::new("roots");
    let mut roots = secret("roots", &ca, true);
    roots["stringData"]["ca.crt"] = json!(ca.certificate.repeat(33));
    cluster.create_all(&roots).await;
    cluster.create_all(&signer("roots", json!({"caSecretName": "roots"}))).await;
    status(cluster, "roots", "CAInvalid", "ca.crt of the Secret roots: it holds 33").await;
}

async fn a_broken_watch_stops_the_signing(cluster: &mut Cluster) {
    let role = cluster.kubectl(&["get", "clusterrole", "purser-csr-signer", "-ojson"], "").await;
    let mut role: Value = serde_json::from_str(&role).unwrap();
    let rules = role["rules"].as_array_mut().unwrap();
    rules.retain(|rule| rule["apiGroups"][0] != "purser.dev" || rule["resources"][0] != "signers");
    cluster.kubectl(&["replace", "-f-"], &role.to_string()).await;
    // An open watch outlives the right to it.
    cluster.plane.restart_apiserver().await.unwrap();
    status(cluster, "unbound", "CannotWatch", "signers.purser.dev is forbidden").await;
}
