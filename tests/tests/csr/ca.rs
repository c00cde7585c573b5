//! Loading and reloading CAs.

use std::fs;
use std::os::unix::fs::symlink;

use jiff::Timestamp;
use purser_tests::certs::ca::{Ca, Pair};
use purser_tests::certs::requests::{CLIENT, Draft, is_settled};
use purser_tests::certs::x509::Certificate;
use purser_tests::{Running, binary, eventually, openssl, run, scenarios, v1_certificate};
use rcgen::{IsCa, date_time_ymd};

use crate::cluster::{Cluster, audit};

scenarios! {
    InTurn on Cluster:
    every_key_format_signs,
    a_v1_ca_signs_what_openssl_accepts,
    a_chain_is_chosen_by_key_and_appended,
    each_signer_has_its_own_pair_or_is_off,
    a_symlink_swap_reloads_and_a_bad_pair_does_not,
    an_expired_ca_stalls_until_it_is_replaced,
}

async fn every_key_format_signs(cluster: &Cluster) {
    let folder = cluster.plane.folder();
    let pair = Pair::at(folder, "format");
    for (generate, label, algorithm) in [
        (
            "genrsa -traditional -out format.key 2048",
            "BEGIN RSA PRIVATE KEY",
            "sha256WithRSAEncryption",
        ),
        ("genpkey -algorithm RSA -out format.key", "BEGIN PRIVATE KEY", "sha256WithRSAEncryption"),
        ("ecparam -genkey -name P-256 -out format.key", "BEGIN EC PARAMETERS", "ecdsa-with-SHA256"),
        (
            "ecparam -genkey -noout -name P-384 -out format.key",
            "BEGIN EC PRIVATE KEY",
            "ecdsa-with-SHA384",
        ),
        (
            "ecparam -genkey -noout -name P-521 -out format.key",
            "BEGIN EC PRIVATE KEY",
            "ecdsa-with-SHA512",
        ),
        (
            "genpkey -algorithm EC -pkeyopt group:P-521 -out format.key",
            "BEGIN PRIVATE KEY",
            "ecdsa-with-SHA512",
        ),
        ("genpkey -algorithm Ed25519 -out format.key", "BEGIN PRIVATE KEY", "ED25519"),
    ] {
        openssl(folder, generate).await;
        openssl(folder, "req -x509 -key format.key -subj /CN=format -days 2 -text -out format.crt")
            .await;
        let ca = pair.read();
        assert!(ca.key.contains(label), "{generate}");
        // Both in one file, as a Windows editor would save it.
        let both = folder.join("both.pem");
        fs::write(&both, format!("\u{feff}{}\n{}", ca.key, ca.certificate).replace('\n', "\r\n"))
            .unwrap();

        let _signer =
            cluster.signer(Some(&Pair { certificate: both.clone(), key: both }), &[]).await;
        let pem = cluster.issue(&Draft::client()).await;
        fs::write(folder.join("leaf.crt"), &pem).unwrap();
        openssl(folder, "verify -CAfile format.crt leaf.crt").await;
        let text = openssl(folder, "x509 -noout -text -in leaf.crt").await;
        assert!(text.contains(&format!("Signature Algorithm: {algorithm}")), "{generate}: {text}");
        assert_eq!(Certificate::first(&pem).not_after, ca.parsed().not_after, "clamped to the CA");
    }
}

async fn a_v1_ca_signs_what_openssl_accepts(cluster: &Cluster) {
    let folder = cluster.plane.folder();
    v1_certificate(folder, "old", "/CN=old", "-key old.key -days 2").await;
    let _signer = cluster.signer(Some(&Pair::at(folder, "old")), &[]).await;
    fs::write(folder.join("leaf.crt"), cluster.issue(&Draft::client()).await).unwrap();
    openssl(folder, "verify -CAfile old.crt leaf.crt").await;
}

async fn a_chain_is_chosen_by_key_and_appended(cluster: &Cluster) {
    let folder = cluster.plane.folder();
    let root = Ca::new("root");
    let middle = Ca::make("middle", Some(&root), |_| {});
    let mut issuing = Ca::make("issuing", Some(&middle), |_| {});
    let file = [&Ca::new("issuing"), &root, &issuing, &middle].map(|ca| ca.certificate.clone());
    issuing.certificate = file.concat();
    root.write(folder, "root");

    let _signer = cluster.signer(Some(&issuing.write(folder, "chain")), &[]).await;
    let pem = cluster.issue(&Draft::client()).await;
    assert_eq!(Certificate::chain(&pem).len(), 3);
    fs::write(folder.join("leaf.crt"), pem).unwrap();
    openssl(folder, "verify -CAfile root.crt -untrusted leaf.crt leaf.crt").await;
}

async fn each_signer_has_its_own_pair_or_is_off(cluster: &Cluster) {
    let (clients, servers) = (Ca::new("clients"), Ca::new("servers"));
    let flags = [
        clients.write(cluster.plane.folder(), "clients").flags("-kubelet-client"),
        servers.write(cluster.plane.folder(), "servers").flags("-kubelet-serving"),
    ];
    let flags: Vec<_> = flags.iter().flatten().map(String::as_str).collect();
    let mut signer = cluster.signer(None, &flags).await;
    cluster.approved("off", &Draft::client()).await;
    cluster.approved("off-and-invalid", &Draft::invalid()).await;
    assert!(clients.signed(&cluster.issue(&Draft::kubelet("a", &[])).await));
    assert!(servers.signed(&cluster.issue(&Draft::kubelet("a", &["a"])).await));
    signer.terminate().await;
    assert!(
        !is_settled(&cluster.get("off").await)
            && !is_settled(&cluster.get("off-and-invalid").await)
    );
}

async fn logged(signer: &Running, words: &str) {
    eventually(words, async || signer.process.log().contains(words).then_some(()).ok_or("not yet"))
        .await;
}

async fn a_symlink_swap_reloads_and_a_bad_pair_does_not(cluster: &Cluster) {
    let volume = tempfile::tempdir().unwrap();
    let volume = volume.path();
    // As the kubelet updates a mounted Secret.
    let mount = |version: &str, ca: &Ca| {
        fs::create_dir(volume.join(version)).unwrap();
        ca.write(&volume.join(version), "tls");
        symlink(version, volume.join("..data_tmp")).unwrap();
        fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
    };
    let (old, new) = (Ca::new("old"), Ca::new("new"));
    mount("..1", &old);
    for file in ["tls.crt", "tls.key"] {
        symlink(format!("..data/{file}"), volume.join(file)).unwrap();
    }
    let pair = Pair::at(volume, "tls");
    let signer = cluster.signer(Some(&pair), &[]).await;

    fs::write(&pair.certificate, &new.certificate).unwrap();
    logged(&signer, "matches the private key").await;
    assert!(old.signed(&cluster.issue(&Draft::client()).await));
    fs::write(&pair.key, &new.key[..100]).unwrap();
    logged(&signer, "tls.key: a PEM block is cut short").await;
    assert!(old.signed(&cluster.issue(&Draft::client()).await));

    mount("..2", &new);
    eventually("the new CA", async || {
        new.signed(&cluster.issue(&Draft::client()).await).then_some(()).ok_or("old")
    })
    .await;
    assert!(!signer.process.log().contains(new.key.lines().nth(1).unwrap().trim()));
}

async fn an_expired_ca_stalls_until_it_is_replaced(cluster: &Cluster) {
    cluster.clear().await;
    let folder = cluster.plane.folder();
    let expired = Ca::make("expired", None, |ca| ca.not_after = date_time_ymd(2020, 1, 1));
    let signer = cluster.signer(Some(&expired.write(folder, "expiring")), &[]).await;
    let metric = async |name| {
        signer.metric(&format!("purser_csr_replica_ca_{name}{{signer=\"{CLIENT}\"}}")).await
    };

    cluster.approved("stalled", &Draft::client()).await;
    cluster.event("stalled", "CAExpired", "the CA expired at 2020-01-01T00:00:00Z").await;
    assert!(!is_settled(&cluster.get("stalled").await));
    assert_eq!(audit(&signer, "stalled").len(), 1);
    assert_eq!(metric("ready").await, Some(0.0));
    let expiry = "2020-01-01T00:00:00Z".parse::<Timestamp>().unwrap().as_second();
    assert_eq!(metric("expiration_timestamp_seconds").await, Some(expiry as f64));

    let fresh = Ca::new("fresh");
    fresh.write(folder, "expiring");
    assert!(fresh.signed(&cluster.issued("stalled").await));
    assert_eq!(metric("ready").await, Some(1.0));
}

#[tokio::test]
async fn a_bad_start_names_the_file_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    Ca::new("good").write(folder, "good");
    Ca::make("leaf", None, |ca| ca.is_ca = IsCa::ExplicitNoCa).write(folder, "leaf");
    openssl(folder, "pkey -in good.key -aes128 -passout pass:x -out pkcs8.key").await;
    openssl(folder, "ec -in good.key -aes128 -passout pass:x -out legacy.key").await;
    openssl(folder, "genrsa -out small.key 1024").await;
    fs::write(folder.join("huge.crt"), vec![b'\n'; 2 << 20]).unwrap();
    let pair = |certificate, key| {
        format!("--cluster-signing-cert-file={certificate} --cluster-signing-key-file={key}")
    };
    let serving = "--cluster-signing-kubelet-serving-cert-file=a --cluster-signing-kubelet-serving-key-file=b";

    for (args, message) in [
        (
            pair("good.crt", "leaf.key"),
            "good.crt: no certificate in it matches the private key in leaf.key",
        ),
        (pair("leaf.crt", "leaf.key"), "leaf.crt: the certificate is not a CA"),
        (pair("good.crt", "pkcs8.key"), "pkcs8.key: the private key is encrypted"),
        (pair("good.crt", "legacy.key"), "legacy.key: the private key is encrypted"),
        (
            pair("good.crt", "small.key"),
            "small.key: the private key is damaged, or is not RSA of 2048",
        ),
        (pair("good.key", "good.crt"), "good.key: it holds no PEM block labelled CERTIFICATE"),
        (pair("good.crt", "absent.key"), "absent.key: No such file"),
        (pair("huge.crt", "good.key"), "huge.crt: is larger than 1 MiB"),
        (format!("{} {serving}", pair("good.crt", "good.key")), "cannot be mixed"),
        ("--cluster-signing-kubelet-client-key-file=a".into(), "kubelet-client-cert-file and"),
        ("--approve-kubelet-serving".into(), "needs --kubelet-serving-dns-names"),
        ("--kubelet-serving-dns-names=nodes.example.com".into(), "must hold one of {node}"),
        ("--signer-domains=example.com,kubernetes.io".into(), "are reserved"),
    ] {
        let mut command = binary("csr-signer");
        command.current_dir(folder);
        let error = run(command, &args.split(' ').collect::<Vec<_>>(), "").await.failure();
        assert!(error.contains(message), "{args}: {error}");
    }
}
