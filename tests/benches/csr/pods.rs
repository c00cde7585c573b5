//! Signs a backlog of PodCertificateRequests, as after kubelets have restarted.
//!
//! `tests/bench csr pods [REQUESTS [ROUNDS]]` compares csr-signer with a client that does no work but
//! the writes. `tests/bench csr keys [REQUESTS]` gives its rate with each kind of key.

use std::time::{Duration, Instant, SystemTime};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use purser_tests::certs::ca::Ca;
use purser_tests::certs::pods::{API, ca_secret, pod_key, pod_request, pod_signer, requests_in};
use purser_tests::certs::softhsm::SoftHsm;
use purser_tests::certs::vault::Vault;
use purser_tests::{
    ControlPlane, Process, binary, control_plane_for_pods, cpu_time, eventually, kubectl, median,
    peak_memory_mib, run, send,
};
use rcgen::{CertificateParams, KeyPair};
use serde_json::{Value, json};

use crate::{P256, RSA_2048, TIMEOUT, await_revision, revision};

const NAME: &str = "bench";
const SIGNER_NAME: &str = "example.com/bench";
/// As many as csr-signer's default --workers.
const WRITES_AT_ONCE: usize = 8;

struct Backlog {
    plane: ControlPlane,
    /// Each request as it was stored, with its key.
    requests: Vec<(Value, KeyPair)>,
}

struct Figures {
    from_start: f64,
    from_first: f64,
    cpu_ms: f64,
    memory_mib: f64,
}

pub async fn beside_a_plain_client(numbers: &[usize]) {
    let runs = match *numbers {
        [] => vec![(1000, 3), (10_000, 1)],
        [count] => vec![(count, 1)],
        [count, rounds, ..] => vec![(count, rounds)],
    };
    for (count, rounds) in runs {
        let (mut plain, mut ours) = (Vec::new(), Vec::new());
        for round in 0..rounds {
            for is_plain in [round % 2 == 0, round % 2 == 1] {
                let backlog = Backlog::new(count, json!({})).await;
                match is_plain {
                    true => plain.push(backlog.write_ready_made().await),
                    false => ours.push(backlog.sign(binary("csr-signer")).await),
                }
            }
        }
        let (plain, of) =
            (median(plain), |figure: fn(&Figures) -> f64| median(ours.iter().map(figure)));
        println!(
            "\n| {count} pod requests, median of {rounds} | Plain client | csr-signer | Over the client |"
        );
        println!("|---|--:|--:|--:|");
        for (name, seconds) in [
            ("Seconds from process start", of(|it| it.from_start)),
            ("Seconds from the first certificate", of(|it| it.from_first)),
        ] {
            println!(
                "| {name} | {plain:.2} | {seconds:.2} | {:+.0}% |",
                (seconds / plain - 1.0) * 100.0
            );
        }
        println!("| CPU a certificate, ms | | {:.2} | |", of(|it| it.cpu_ms));
        println!("| Peak memory, MiB | | {:.1} | |", of(|it| it.memory_mib));
    }
}

pub async fn with_each_key(count: usize) {
    let (vault, hsm, root) = (Vault::start().await, SoftHsm::start().await, Ca::new("root"));
    let token = format!("--vault-token-file={}", vault.new_token_file().await.0.display());
    println!(
        "\n| {count} pod requests | Certificates a second | csr-signer's CPU for each, ms | Peak memory, MiB |"
    );
    println!("|---|--:|--:|--:|");
    for ((key_type, algorithm), in_vault) in [(P256, "ecdsa-p256"), (RSA_2048, "rsa-2048")] {
        for place in ["memory", "Vault", "SoftHSM"] {
            let (mut command, mut files) = (binary("csr-signer"), json!({}));
            let mut changes = json!({"managedCA": null, "caSecretName": NAME, "caKeyName": NAME});
            let public_key = match place {
                "Vault" => {
                    let offer = format!("--signer-keys={NAME}=vault:transit/{in_vault}");
                    command.args(vault.flags()).args([&token, &offer]);
                    vault.new_key(in_vault, in_vault).await
                }
                "SoftHSM" => {
                    let offer =
                        format!("--signer-keys={NAME}=pkcs11:token=purser;object={key_type}");
                    command.args(hsm.flags()).arg(offer).envs([hsm.variable()]);
                    hsm.new_key(key_type, algorithm).await
                }
                _ => {
                    let key = KeyPair::generate_for(algorithm).unwrap();
                    (files["tls.key"], changes["caKeyName"]) =
                        (json!(key.serialize_pem()), Value::Null);
                    key.public_key_pem()
                }
            };
            files["tls.crt"] = json!(root.certify(NAME, &public_key));
            let backlog = Backlog::new(count, changes).await;
            backlog.post("/api/v1/namespaces/purser/secrets", &ca_secret(NAME, files)).await;
            let Figures { from_first, cpu_ms, memory_mib, .. } = backlog.sign(command).await;
            let rate = count as f64 / from_first;
            println!("| {key_type} in {place} | {rate:.0} | {cpu_ms:.2} | {memory_mib:.1} |");
        }
    }
}

impl Backlog {
    /// On a fresh control plane.
    async fn new(count: usize, signer_changes: Value) -> Self {
        let mut backlog = Self { plane: control_plane_for_pods().await, requests: Vec::new() };
        let crds = run(binary("purser"), &["crds"], "").await.success();
        let create = ["create", "--validate=false", "-f-"];
        run(kubectl(backlog.plane.kubeconfig()), &create, &crds).await.success();
        for name in ["purser", NAME] {
            backlog.post("/api/v1/namespaces", &json!({"metadata": {"name": name}})).await;
        }
        let (client, signer) = (backlog.plane.client(), pod_signer(NAME, signer_changes));
        let signers = "/apis/purser.dev/v1alpha1/signers";
        eventually("Signers to be served", async || send(&client, "POST", signers, &signer).await)
            .await;
        let ask = async |number| {
            let key = pod_key();
            let request = pod_request(&format!("req-{number:05}"), SIGNER_NAME, &key);
            (backlog.post(&requests_in(NAME), &request).await, key)
        };
        backlog.requests = stream::iter(0..count).map(ask).buffered(16).collect().await;
        backlog
    }

    async fn post(&self, path: &str, object: &Value) -> Value {
        send(&self.plane.client(), "POST", path, object).await.unwrap()
    }

    /// Seconds for the writes alone: it lists, watches and signs nothing meanwhile.
    async fn write_ready_made(&self) -> f64 {
        let mut ca = CertificateParams::default();
        ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let ca = rcgen::Issuer::new(ca, pod_key());
        let writes = Vec::from_iter(self.requests.iter().map(|(it, key)| ready_made(it, key, &ca)));
        let (client, began) = (&self.plane.client(), Instant::now());
        let write = async |request| drop(client.request_text(request).await.unwrap());
        stream::iter(writes).for_each_concurrent(WRITES_AT_ONCE, write).await;
        began.elapsed().as_secs_f64()
    }

    async fn sign(&self, mut command: std::process::Command) -> Figures {
        command.arg("--kubeconfig").arg(self.plane.kubeconfig()).args([
            "--namespace=purser",
            "--signer-domains=example.com",
            "--leader-elect=false",
            "--grpc-listen=127.0.0.1:0",
            "--http-listen=127.0.0.1:0",
        ]);
        let (count, base, began) =
            (self.requests.len(), revision(&self.plane).await, Instant::now());
        let process = Process::spawn(&mut command, &self.plane.folder().join("log")).unwrap();
        let issued = || process.log().matches(r#"decision="issued""#).count();
        let until = async |wanted| {
            while issued() < wanted {
                assert!(began.elapsed() < TIMEOUT, "{}", process.log_tail());
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        until(1).await;
        let first = Instant::now();
        // Reading a long log is costly, and counting etcd's writes is not.
        await_revision(&self.plane, base + count, &process).await;
        until(count).await;
        let figures = Figures {
            from_start: began.elapsed().as_secs_f64(),
            from_first: first.elapsed().as_secs_f64(),
            cpu_ms: cpu_time(process.id()).as_secs_f64() * 1000.0 / count as f64,
            memory_mib: peak_memory_mib(process.id()),
        };
        let all = http::Request::get(format!("{API}/podcertificaterequests")).body(Vec::new());
        let all = self.plane.client().request_text(all.unwrap()).await.unwrap();
        assert_eq!(all.matches(r#""certificateChain":"#).count(), count);
        figures
    }
}

/// As small a write as csr-signer's.
fn ready_made(
    request: &Value,
    key: &KeyPair,
    ca: &rcgen::Issuer<KeyPair>,
) -> http::Request<Vec<u8>> {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let [refresh, end] = [12, 24].map(|hours| now + Duration::from_hours(hours));
    let mut leaf = CertificateParams::default();
    let id = format!("spiffe://example.com/ns/{NAME}/sa/web");
    leaf.subject_alt_names.push(rcgen::SanType::URI(id.try_into().unwrap()));
    (leaf.not_before, leaf.not_after) =
        (SystemTime::from(now).into(), SystemTime::from(end).into());
    let metadata = &request["metadata"];
    let update = json!({
        "apiVersion": request["apiVersion"],
        "kind": request["kind"],
        "metadata": {"name": metadata["name"], "resourceVersion": metadata["resourceVersion"]},
        "spec": {"signerName": SIGNER_NAME},
        "status": {
            "conditions": [{"type": "Issued", "status": "True", "reason": "Issued", "message": "", "lastTransitionTime": now}],
            "certificateChain": leaf.signed_by(key, ca).unwrap().pem(),
            "notBefore": now, "beginRefreshAt": refresh, "notAfter": end,
        },
    });
    let path = format!("{}/{}/status", requests_in(NAME), metadata["name"].as_str().unwrap());
    let put = http::Request::put(path).header("content-type", "application/json");
    put.body(update.to_string().into()).unwrap()
}
