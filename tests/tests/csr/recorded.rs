//! Replays the cases recorded from kube-controller-manager 1.34.3.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Api;
use kube::api::PostParams;
use purser_tests::certs::requests::{CLIENT, Draft, certificate, conditions, request_pem};
use purser_tests::certs::x509::{Certificate, read_request};
use purser_tests::{checkout, eventually, run, tool};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{BY_TEST, Cluster, assert_nothing_forbidden, audit};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Case {
    name: String,
    about: String,
    request: String,
    signer_name: String,
    usages: Option<Vec<String>>,
    expiration_seconds: Option<i32>,
    requester: Option<Requester>,
    #[serde(default)]
    rbac: Vec<ClusterRoleBinding>,
    action: String,
    expect: Value,
}

#[derive(Deserialize)]
struct Requester {
    user: String,
    groups: Vec<String>,
}

fn load(folder: &str) -> Vec<Case> {
    let files = fs::read_dir(checkout("tests/cases/csr").join(folder)).unwrap();
    let read = |path| serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let cases: Vec<Case> = files.map(|file| read(file.unwrap().path())).collect();
    assert!(!cases.is_empty());
    cases
}

impl Case {
    async fn submit(&self, cluster: &Cluster) -> kube::Result<()> {
        for binding in &self.rbac {
            let mut binding = binding.clone();
            binding.metadata.name =
                binding.metadata.name.map(|name| format!("{}-{name}", self.name));
            Api::all(cluster.plane.client())
                .create(&PostParams::default(), &binding)
                .await
                .unwrap();
        }
        let client = match &self.requester {
            None => cluster.plane.client(),
            Some(Requester { user, groups }) => {
                cluster
                    .client_as(user, &groups.iter().map(String::as_str).collect::<Vec<_>>())
                    .await
            }
        };
        let draft = Draft {
            usages: self.usages.clone().unwrap_or_default(),
            seconds: self.expiration_seconds,
            ..Draft::new(&self.signer_name, self.request.clone())
        };
        Api::all(client).create(&PostParams::default(), &draft.object(&self.name)).await?;
        match self.action.as_str() {
            "approve" => cluster.decide(&self.name, "Approved", None).await,
            "deny" => cluster.decide(&self.name, "Denied", None).await,
            other => assert_eq!(other, "leave-pending"),
        }
        Ok(())
    }

    /// What happened, in the form of `expect`. Signing took place within `window`.
    fn observe(&self, csr: &Csr, ca: &Certificate, window: [i64; 2]) -> Value {
        let added: Vec<_> =
            conditions(csr).iter().filter(|c| c.reason.as_deref() != Some(BY_TEST)).collect();
        let kinds: Vec<_> = added.iter().map(|condition| condition.type_.as_str()).collect();
        let mut seen = json!({"outcome": match (certificate(csr).is_some(), &kinds[..]) {
            (false, []) => "untouched",
            (false, ["Failed"]) => "failed",
            (true, []) => "issued",
            (true, ["Approved"]) => "auto-approved-and-issued",
            _ => "something else",
        }});
        if let Some(condition) = added.last() {
            (seen["reason"], seen["message"]) = (json!(condition.reason), json!(condition.message));
        }
        if let Some(pem) = certificate(csr) {
            seen["certificate"] = self.observe_certificate(pem, ca, window);
        }
        seen
    }

    fn observe_certificate(&self, pem: &[u8], ca: &Certificate, window: [i64; 2]) -> Value {
        let chain = Certificate::chain(pem);
        let (leaf, (key, mut dropped)) = (&chain[0], read_request(&self.request));
        assert!(leaf.is_issued_by(ca) && leaf.public_key == key, "{}", self.name);
        let extensions = leaf.describe_extensions();
        dropped.retain(|name| !extensions.contains_key(name));
        dropped.sort();
        let measured = |field: &str, [least, most]: [i64; 2]| {
            let wanted = &self.expect["certificate"][field];
            let agrees =
                wanted["seconds"].as_i64().is_some_and(|seconds| (least..=most).contains(&seconds));
            if agrees { wanted.clone() } else { json!([least, most]) }
        };
        json!({
            "pemBlocks": chain.len(),
            "subject": leaf.describe_subject(),
            "extensions": extensions,
            "droppedExtensions": dropped,
            "lifetime": measured("lifetime", [leaf.not_after - leaf.not_before; 2]),
            "backdate": measured("backdate", window.map(|time| time - leaf.not_before)),
        })
    }
}

#[tokio::test]
async fn the_recorded_cases_pass_and_kubectl_accepts_our_certificate() {
    let cluster = Cluster::start().await;
    let mut signer = cluster.signer(Some(&cluster.ca()), &["--approve-node-clients"]).await;
    replay(&cluster, &mut signer).await;
    signer.restart().await;
    kubectl_authenticates(&cluster).await;

    // What the API server stops first, the signer relies on never seeing.
    let mut cases = load("api-rejected");
    if purser_tests::minor_version(&cluster.plane.client()).await < 34 {
        // A server built with an older Go takes this key, and so does its own signer.
        cases.retain(|case| case.name != "key-rsa512");
    }
    for case in cases {
        let Err(kube::Error::Api(status)) = case.submit(&cluster).await else {
            panic!("{} was accepted", case.name);
        };
        assert_eq!(case.expect["httpStatus"], status.code, "{}", case.name);
    }
}

async fn replay(cluster: &Cluster, signer: &mut purser_tests::Running) {
    let cases = load("recorded");
    let began = Timestamp::now().as_second();
    let submit = async |case: &Case| {
        case.submit(cluster).await.unwrap();
        if case.expect["outcome"] != "untouched" {
            cluster.settled(&case.name).await;
        }
    };
    join_all(cases.iter().map(submit)).await;
    cluster.issue(&Draft::client()).await;
    eventually("the refusal", async || {
        let refused = audit(signer, "refused");
        refused
            .iter()
            .any(|line| line["request"] == "node-bootstrap-not-authorised")
            .then_some(())
            .ok_or(refused)
    })
    .await;
    assert!(signer.terminate().await.success());
    assert_nothing_forbidden(signer);

    let (all, ca) = (cluster.list().await, cluster.ca().read().parsed());
    let window = [began, Timestamp::now().as_second()];
    let wrong: BTreeMap<_, _> = (cases.iter())
        .map(|case| (case, case.observe(&all[&case.name], &ca, window)))
        .filter(|(case, seen)| *seen != case.expect)
        .map(|(case, seen)| {
            (&case.name, json!({"about": case.about, "wanted": case.expect, "seen": seen}))
        })
        .collect();
    assert!(wrong.is_empty(), "{:#}", json!(wrong));

    let mut serials = HashSet::new();
    for leaf in all.values().filter_map(certificate).map(Certificate::first) {
        assert!(leaf.serial[0] < 0x80 && leaf.serial.len() <= 17 && serials.insert(leaf.serial));
    }
}

async fn kubectl_authenticates(cluster: &Cluster) {
    let key = rcgen::KeyPair::generate().unwrap();
    cluster.ask("carol", &Draft::new(CLIENT, request_pem(&key, "carol", Some("ops"), &[]))).await;
    cluster.kubectl(&["label", "csr", "carol", "team=ops"], "").await;
    cluster.kubectl(&["certificate", "approve", "carol"], "").await;
    let folder = cluster.plane.folder();
    fs::write(folder.join("carol.crt"), cluster.issued("carol").await).unwrap();
    fs::write(folder.join("carol.key"), key.serialize_pem()).unwrap();
    assert_eq!(cluster.get("carol").await.metadata.labels.unwrap()["team"], "ops");

    let mut kubectl = tool("kubectl");
    kubectl.current_dir(folder).arg(format!("--server={}", cluster.plane.url())).args([
        "--kubeconfig=/dev/null",
        "--cache-dir=carol-cache",
        "--certificate-authority=ca.crt",
        "--client-certificate=carol.crt",
        "--client-key=carol.key",
    ]);
    let answer = run(kubectl, &["auth", "whoami", "-ojson"], "").await.success();
    let user = &serde_json::from_str::<Value>(&answer).unwrap()["status"]["userInfo"];
    assert_eq!(user["username"], "carol");
    assert_eq!(user["groups"], json!(["ops", "system:authenticated"]));
}
