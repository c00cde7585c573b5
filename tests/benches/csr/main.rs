//! Signs a backlog of approved requests with kube-controller-manager and with csr-signer.
//!
//! `tests/bench csr [p256|rsa] [REQUESTS [ROUNDS]]`. Each run gets a fresh control plane, and the two signers
//! take turns to go first. `tests/bench csr pods` and `tests/bench csr keys` are in [`pods`].

mod pods;

use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use k8s_openapi::api::core::v1::PodTemplate;
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use purser_tests::{
    ControlPlane, Process, binary, control_plane, controller_manager, cpu_time, median,
    peak_memory_mib,
};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SignatureAlgorithm,
};
use serde_json::json;

type KeyType = (&'static str, &'static SignatureAlgorithm);
const P256: KeyType = ("P-256", &rcgen::PKCS_ECDSA_P256_SHA256);
const RSA_2048: KeyType = ("RSA-2048", &rcgen::PKCS_RSA_SHA256);
const POLL: Duration = Duration::from_millis(25);
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug)]
enum Signer {
    Stock,
    Purser,
}

/// Each is better when lower.
const FIGURES: [&str; 5] = [
    "Seconds from process start",
    "Seconds from the first certificate",
    "CPU a certificate, ms",
    "Peak memory, MiB",
    "API server's CPU a certificate, ms",
];
type Figures = [f64; FIGURES.len()];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let numbers: Vec<usize> = std::env::args().filter_map(|arg| arg.parse().ok()).collect();
    if std::env::args().any(|arg| arg == "pods") {
        return pods::beside_a_plain_client(&numbers).await;
    }
    if std::env::args().any(|arg| arg == "keys") {
        return pods::with_each_key(numbers.first().copied().unwrap_or(1000)).await;
    }
    let ca = if std::env::args().any(|arg| arg == "rsa") { RSA_2048 } else { P256 };
    match numbers[..] {
        [] => {
            compare(P256, 1000, 5).await;
            compare(RSA_2048, 1000, 3).await;
            compare(P256, 10_000, 1).await;
        }
        [count] => compare(ca, count, 1).await,
        [count, rounds, ..] => compare(ca, count, rounds).await,
    }
}

async fn compare((key_type, algorithm): KeyType, count: usize, rounds: usize) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca =
        CertifiedIssuer::self_signed(params, KeyPair::generate_for(algorithm).unwrap()).unwrap();
    let ca = [ca.pem(), ca.key().serialize_pem()];

    let mut runs: [Vec<Figures>; 2] = Default::default();
    let mut order = [Signer::Stock, Signer::Purser];
    for _ in 0..rounds {
        for signer in order {
            let figures = measure(signer, &ca, count).await;
            eprintln!("{signer:?}: {figures:.2?}");
            runs[signer as usize].push(figures);
        }
        order.reverse();
    }
    println!(
        "\n| {count} requests, {key_type} CA, median of {rounds} | Stock | csr-signer | Ratio |\n|---|--:|--:|--:|"
    );
    for (index, name) in FIGURES.iter().enumerate() {
        let [stock, ours] = runs.each_ref().map(|runs| median(runs.iter().map(|run| run[index])));
        println!("| {name} | {stock:.2} | {ours:.2} | {:.2}x |", stock / ours);
    }
}

async fn measure(signer: Signer, ca: &[String; 2], count: usize) -> Figures {
    let mut plane = control_plane().await;
    let requests = Api::<Csr>::all(plane.client());
    futures::stream::iter(0..count)
        .for_each_concurrent(16, |number| approved(&requests, number))
        .await;

    let apiserver = plane.apiserver().id();
    let (base, apiserver_before) = (revision(&plane).await, cpu_time(apiserver));
    let began = Instant::now();
    let process = start(signer, ca, &plane);
    // The API server renews a Lease of its own now and then, so one write proves nothing.
    await_revision(&plane, base + 3, &process).await;
    let first = Instant::now();
    await_revision(&plane, base + count, &process).await;
    loop {
        let per_certificate = |time: Duration| time.as_secs_f64() * 1000.0 / count as f64;
        let figures = [
            began.elapsed().as_secs_f64(),
            first.elapsed().as_secs_f64(),
            per_certificate(cpu_time(process.id())),
            peak_memory_mib(process.id()),
            per_certificate(cpu_time(apiserver) - apiserver_before),
        ];
        let all = requests.list(&ListParams::default()).await.unwrap();
        if all.iter().filter_map(|csr| csr.status.as_ref()?.certificate.as_ref()).count() == count {
            return figures;
        }
        assert!(began.elapsed() < TIMEOUT, "{}", process.log_tail());
    }
}

async fn approved(requests: &Api<Csr>, number: usize) {
    let name = format!("user-{number}");
    let mut subject = CertificateParams::default();
    subject.distinguished_name.push(DnType::CommonName, &name);
    let pem =
        subject.serialize_request(&KeyPair::generate_for(P256.1).unwrap()).unwrap().pem().unwrap();
    let spec = json!({
        "request": ByteString(pem.into()),
        "signerName": "kubernetes.io/kube-apiserver-client",
        "usages": ["digital signature", "client auth"],
    });
    let csr = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
    requests.create(&PostParams::default(), &csr).await.unwrap();
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    requests.patch_approval(&name, &PatchParams::default(), &Patch::Merge(approval)).await.unwrap();
}

fn start(signer: Signer, ca: &[String; 2], plane: &ControlPlane) -> Process {
    let [certificate, key] = [("cert", &ca[0]), ("key", &ca[1])].map(|(kind, pem)| {
        let path = plane.folder().join(format!("signing.{kind}"));
        std::fs::write(&path, pem).unwrap();
        format!("--cluster-signing-{kind}-file={}", path.display())
    });
    if let Signer::Stock = signer {
        return controller_manager(plane, "csrsigning", &[&certificate, &key]);
    }
    let mut command = binary("csr-signer");
    command.args([&certificate, &key]).arg("--kubeconfig").arg(plane.kubeconfig());
    command.args([
        "--leader-elect=false",
        "--grpc-listen=127.0.0.1:0",
        "--http-listen=127.0.0.1:0",
    ]);
    Process::spawn(&mut command, &plane.folder().join("csr-signer.log")).unwrap()
}

/// Counts etcd's writes with a list of nothing. A watch would add work for every certificate.
async fn revision(plane: &ControlPlane) -> usize {
    let nothing = Api::<PodTemplate>::all(plane.client());
    let list = nothing.list(&ListParams::default().limit(1)).await.unwrap();
    list.metadata.resource_version.unwrap().parse().unwrap()
}

async fn await_revision(plane: &ControlPlane, wanted: usize, signer: &Process) {
    let deadline = Instant::now() + TIMEOUT;
    while revision(plane).await < wanted {
        assert!(Instant::now() < deadline, "{}", signer.log_tail());
        tokio::time::sleep(POLL).await;
    }
}
