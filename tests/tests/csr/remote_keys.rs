//! CA keys in a real Vault and in SoftHSM.

use std::fs;
use std::process::Command;

use futures::future::join_all;
use purser_tests::certs::ca::Ca;
use purser_tests::certs::pods::{ca_secret, pod_key, pod_signer};
use purser_tests::certs::requests::{Draft, is_settled};
use purser_tests::certs::softhsm::{PIN, SoftHsm};
use purser_tests::certs::vault::Vault;
use purser_tests::{Running, Signal, binary, control_plane_for_pods, run, scenarios};
use serde_json::json;

use crate::cluster::Cluster;
use crate::signers::{for_requests, request, verify};

struct Keys {
    cluster: Cluster,
    /// The issuer of every CA here.
    root: Ca,
}

// Each runs a csr-signer of its own.
scenarios!(InTurn on Keys:
    vault_signs_with_a_token_and_requests_wait_while_it_is_away,
    vault_signs_after_a_kubernetes_login_and_logs_in_again,
    a_pkcs11_token_signs_once_its_pin_is_right,
);

impl Keys {
    async fn start() -> Self {
        let cluster = Cluster::on(control_plane_for_pods().await).await;
        cluster.install_crds().await;
        Self { cluster, root: Ca::new("root") }
    }

    /// Logs all that it can.
    async fn signer(&self, mut command: Command, flags: &[&[String]]) -> Running {
        command.env("RUST_LOG", "trace").args(flags.concat());
        command.arg("--kubeconfig").arg(&self.cluster.kubeconfig);
        let args = ["--namespace=purser", "--leader-elect=false", "--signer-domains=example.com"];
        let mut signer = Running::spawn(command, &args);
        signer.ready().await;
        signer
    }

    /// The flags of the built-in signers, whose root no Signer shares.
    fn builtin(&self, public_key: &str, key: &str) -> (Ca, [String; 2]) {
        let (root, file) =
            (Ca::new("cluster root"), self.cluster.plane.folder().join("remote.crt"));
        fs::write(&file, root.certify("built-in", public_key)).unwrap();
        let certificate = format!("--cluster-signing-cert-file={}", file.display());
        (root, [certificate, format!("--cluster-signing-key-file={key}")])
    }

    async fn add_signer(&self, name: &str, key_name: &str, public_key: &str) {
        let files = json!({"tls.crt": self.root.certify(name, public_key), "ca.crt": self.root.certificate});
        let secrets = "/api/v1/namespaces/purser/secrets";
        self.cluster.call("POST", secrets, ca_secret(name, files)).await;
        self.cluster.add_namespace(name).await;
        let changes = json!({"managedCA": null, "caSecretName": name, "caKeyName": key_name});
        self.cluster.add_signer(pod_signer(name, for_requests(changes))).await;
    }

    /// Gets a certificate of each kind, which the published bundle must vouch for.
    async fn assert_signs(&self, name: &str) {
        let cluster = &self.cluster;
        let bundle = cluster.await_bundle(name, name, 1).await;
        assert_eq!(bundle, self.root.certificate);
        verify(&cluster.issue(&request(name)).await, &bundle, "").await;
        if cluster.serves_pods().await {
            let request = format!("pod-{:x}", rand::random::<u64>());
            cluster.ask_as_pod(name, &request, name).await;
            verify(&cluster.pod_chain(name, &request).await, &bundle, "").await;
        }
    }
}

#[track_caller]
fn assert_not_logged(signer: &Running, secrets: &[&str]) {
    let log = signer.process.log();
    assert!(log.contains("TRACE") && !secrets.iter().any(|secret| log.contains(secret)));
}

async fn vault_signs_with_a_token_and_requests_wait_while_it_is_away(keys: &Keys) {
    let (cluster, mut vault) = (&keys.cluster, Vault::start().await);
    let kinds = ["ecdsa-p256", "ecdsa-p384", "ecdsa-p521", "rsa-2048"];
    for kind in kinds {
        keys.add_signer(kind, kind, &vault.new_key(kind, kind).await).await;
    }
    // The CA's certificate is for the first version.
    vault.post("transit/keys/ecdsa-p256/rotate", json!({})).await;
    let secret_key = vault.new_key("cluster", "ecdsa-p256").await;
    keys.add_signer("unoffered", "vault:transit/cluster", &secret_key).await;
    cluster.add_signer(pod_signer("in-memory", for_requests(json!({})))).await;
    let (root, builtin) = keys.builtin(&secret_key, "vault:transit/cluster");
    let (token_file, token) = vault.new_token_file().await;
    let offered = kinds.map(|kind| format!("--signer-keys={kind}=vault:transit/{kind}"));
    let auth = [format!("--vault-token-file={}", token_file.display())];
    let signer =
        keys.signer(binary("csr-signer"), &[&vault.flags(), &auth, &offered, &builtin]).await;

    join_all(kinds.map(|kind| keys.assert_signs(kind))).await;
    verify(&cluster.issue(&Draft::client()).await, &root.certificate, "").await;
    cluster.await_condition("unoffered", "Ready", "CAProtected", "purser's own").await;
    keys.add_signer("unnamed", "cluster", &vault.new_key("other", "ecdsa-p256").await).await;
    cluster.await_condition("unnamed", "Ready", "CAInvalid", "offers no key named").await;

    vault.process.signal(Signal::STOP);
    cluster.approved("hung", &request("rsa-2048")).await;
    cluster.issue(&request("in-memory")).await;
    cluster.await_condition("rsa-2048", "Ready", "KeyUnavailable", "no answer").await;
    assert!(!is_settled(&cluster.get("hung").await));
    vault.process.signal(Signal::CONT);
    cluster.issued("hung").await;

    vault.post("auth/token/revoke", json!({"token": token})).await;
    cluster.approved("revoked", &Draft::client()).await;
    cluster.event("revoked", "KeyUnavailable", "403").await;
    let (_, next_token) = vault.new_token_file().await;
    cluster.issued("revoked").await;
    assert_not_logged(&signer, &[&token, &next_token]);
}

async fn vault_signs_after_a_kubernetes_login_and_logs_in_again(keys: &Keys) {
    let (cluster, vault) = (&keys.cluster, Vault::start().await);
    let token = async |account: &str, more: &[&str]| {
        let args = [&["create", "token", "-npurser", account], more].concat();
        cluster.kubectl(&args, "").await.trim().to_owned()
    };
    cluster.kubectl(&["create", "serviceaccount", "-npurser", "vault"], "").await;
    let binding = "create clusterrolebinding vault --clusterrole=system:auth-delegator --serviceaccount=purser:vault";
    cluster.kubectl(&Vec::from_iter(binding.split(' ')), "").await;
    vault.post("sys/auth/kubernetes", json!({"type": "kubernetes"})).await;
    let config = json!({
        "kubernetes_host": cluster.plane.url(),
        "kubernetes_ca_cert": cluster.ca().read().certificate,
        "token_reviewer_jwt": token("vault", &[]).await,
        "disable_local_ca_jwt": true,
    });
    vault.post("auth/kubernetes/config", config).await;
    let role = json!({
        "bound_service_account_names": "csr-signer", "bound_service_account_namespaces": "purser",
        "audience": "vault", "token_policies": "purser",
    });
    vault.post("auth/kubernetes/role/purser", role).await;

    let (jwt, file) =
        (token("csr-signer", &["--audience=vault"]).await, cluster.plane.folder().join("jwt"));
    fs::write(&file, &jwt).unwrap();
    let flags = [
        "--vault-kubernetes-role=purser".into(),
        format!("--vault-kubernetes-token-file={}", file.display()),
        "--signer-keys=login=vault:transit/login".into(),
    ];
    keys.add_signer("login", "login", &vault.new_key("login", "ecdsa-p256").await).await;
    let signer = keys.signer(binary("csr-signer"), &[&vault.flags(), &flags]).await;
    keys.assert_signs("login").await;
    vault.post("sys/leases/revoke-prefix/auth/kubernetes", json!({"sync": true})).await;
    keys.assert_signs("login").await;
    assert_not_logged(&signer, &[&jwt, "hvs."]);
}

async fn a_pkcs11_token_signs_once_its_pin_is_right(keys: &Keys) {
    let (cluster, hsm) = (&keys.cluster, SoftHsm::start().await);
    let kinds = [
        ("p256", &rcgen::PKCS_ECDSA_P256_SHA256),
        ("p384", &rcgen::PKCS_ECDSA_P384_SHA384),
        ("p521", &rcgen::PKCS_ECDSA_P521_SHA512),
        ("rsa", &rcgen::PKCS_RSA_SHA256),
    ];
    for (name, kind) in kinds {
        keys.add_signer(name, name, &hsm.new_key(name, kind).await).await;
    }
    keys.add_signer("impostor", "p256", &pod_key().public_key_pem()).await;
    let (root, builtin) =
        keys.builtin(&hsm.new_key("k8s", kinds[3].1).await, "pkcs11:token=purser;id=%6b%38%73");
    let offered =
        kinds.map(|(it, _)| format!("--signer-keys={it}=pkcs11:token=purser;object={it}"));
    hsm.set_pin_file("a-wrong-pin");
    let mut command = binary("csr-signer");
    command.envs([hsm.variable()]);
    let signer = keys.signer(command, &[&hsm.flags(), &offered, &builtin]).await;

    cluster.approved("no-pin", &Draft::client()).await;
    cluster.event("no-pin", "KeyUnavailable", "refused the PIN").await;
    hsm.set_pin_file(PIN);
    verify(&cluster.issued("no-pin").await, &root.certificate, "").await;
    join_all(kinds.map(|(name, _)| keys.assert_signs(name))).await;
    cluster.await_condition("impostor", "Ready", "KeyUnavailable", "not the key of the CA's").await;
    assert_not_logged(&signer, &[PIN, "a-wrong-pin"]);
}

#[tokio::test]
async fn bad_flags_stop_the_start_and_repeat_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("one"), "s3cret").unwrap();
    fs::write(folder.path().join("two"), "s3cret\ns3cret").unwrap();
    let vault = "--vault-address=https://127.0.0.1:1 --vault-token-file";
    let builtin = "--cluster-signing-cert-file=one --cluster-signing-key-file";
    for (flags, words) in [
        ("--signer-keys=a=vault:transit/a", "needs --vault-address"),
        ("--signer-keys=a=pkcs11:token=a;object=b?pin-value=s3cret", "--pkcs11-pin-file"),
        ("--vault-address=https://a:s3cret@127.0.0.1:1 --vault-token-file=one", "must be a URL"),
        ("--vault-address=https://127.0.0.1:1", "--vault-token-file"),
        (&format!("{vault}=two"), "two: must hold one token"),
        (
            &format!("{vault}=one --signer-keys=a=vault:t/a {builtin}=vault:t/a"),
            "built-in signer's key",
        ),
        ("--pkcs11-module=./one --pkcs11-pin-file=one", "cannot load --pkcs11-module"),
        ("--pkcs11-module=./one --pkcs11-pin-file=two", "two: must hold one PIN"),
    ] {
        let mut command = binary("csr-signer");
        command.current_dir(&folder);
        let error = run(command, &Vec::from_iter(flags.split(' ')), "").await.failure();
        assert!(error.contains(words) && !error.contains("s3cret"), "{flags}: {error}");
    }
}
