//! The files that flags name.

use std::fs;

use purser_tests::{Port, run};

use crate::{MIB, capped};

/// Each file is followed by a second mistake, whose message shows that the file was accepted.
#[tokio::test]
async fn each_file_may_be_1_mib_and_saved_on_windows() {
    let folder = tempfile::tempdir().unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let pair = params.self_signed(&key).unwrap().pem() + &key.serialize_pem();
    fs::write(folder.path().join("pair"), &pair).unwrap();
    fs::write(folder.path().join("empty"), "").unwrap();
    let (gateway, signer) = ("metrics-gateway --config=empty", "csr-signer");
    let closed = Port::reserve().unwrap();
    let cli = &format!("purser stats --stats-aggregator=https://{closed}");
    let (no_cluster, no_peer) = ("needs a cluster", "cannot reach");

    for (program, flags, text, accepted) in [
        ("metrics-gateway", "--config=@", "nodes: false\nkinds:\n", no_cluster),
        (gateway, "--token-auth-file=@", "a,b,1\nc,d,2\n", no_cluster),
        (gateway, "--tls-cert-file=@ --tls-private-key-file=@", &pair, no_cluster),
        (
            gateway,
            "--tls-cert-file=pair --tls-private-key-file=pair --client-ca-file=@",
            &pair,
            no_cluster,
        ),
        (cli, "--peer-ca-file=@ --peer-cert-file=@ --peer-key-file=@", &pair, no_peer),
        (cli, "--peer-ca-file=pair --peer-token-file=@", "token\n", no_peer),
        (signer, "--cluster-signing-cert-file=@ --cluster-signing-key-file=@", &pair, no_cluster),
    ] {
        let start = async |file: &str| {
            let line = format!("{program} {}", flags.replace('@', file));
            let words: Vec<_> = line.split(' ').collect();
            let mut command = capped(words[0], 200);
            command.current_dir(&folder);
            command.envs(
                ["PURSER_GRPC_LISTEN", "PURSER_HTTP_LISTEN"].map(|name| (name, "127.0.0.1:0")),
            );
            run(command, &words[1..], "").await.failure()
        };
        let saved = format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n"));
        for (length, expected) in [(MIB, accepted), (MIB + 1, "file: is larger than 1 MiB")] {
            fs::write(
                folder.path().join("file"),
                saved.clone() + &"\n".repeat(length - saved.len()),
            )
            .unwrap();
            let error = start("file").await;
            assert!(error.contains(expected), "{flags}: {error}");
        }
        let error = start("/dev/zero").await;
        assert!(error.contains("is larger than 1 MiB"), "{flags}: {error}");
    }
}
