//! Settings that a service refuses to start with.

use purser_tests::Pki;
use purser_tests::{binary, run};

const TLS: [&str; 2] = ["--tls-cert-file=@server.crt", "--tls-private-key-file=@server.key"];
/// From a range reserved for documentation, so it is off loopback and yet can never be bound.
const OFF_LOOPBACK: &str = "--grpc-listen=192.0.2.1:7070";

async fn refusal(pki: &Pki, service: &str, args: &[&str]) -> String {
    let mut command = binary(service);
    command
        .current_dir(pki.path(""))
        .env("PURSER_GRPC_LISTEN", "127.0.0.1:0")
        .env("PURSER_HTTP_LISTEN", "127.0.0.1:0");
    command.args(pki.expand(args));
    run(command, &[], "").await.failure()
}

#[tokio::test]
async fn off_loopback_needs_both_tls_and_authentication_or_else_insecure() {
    let pki = Pki::new();
    pki.write("tokens.csv", "token-1,user,1");
    let tokens = "--token-auth-file=@tokens.csv";
    for service in ["stats-aggregator", "quota-sync", "csr-signer", "metrics-gateway"] {
        for partial in [&[][..], &TLS, &[tokens]] {
            let error = refusal(&pki, service, &[&[OFF_LOOPBACK], partial].concat()).await;
            assert!(
                error.contains("is not on loopback") && error.contains("--insecure"),
                "{error}"
            );
        }
        for enough in [&["--insecure"][..], &[TLS[0], TLS[1], tokens]] {
            let error = refusal(&pki, service, &[&[OFF_LOOPBACK], enough].concat()).await;
            assert!(error.contains("cannot listen on 192.0.2.1"), "{error}");
        }
    }
}

#[tokio::test]
async fn each_mistake_is_named() {
    let pki = Pki::new();
    let _ = pki.issue("other", "", 4000);
    pki.write("token", "s3cret");
    for (args, expected) in [
        (&[TLS[0]][..], "--tls-private-key-file"),
        (
            &[TLS[0], "--tls-private-key-file=@other.key"],
            "other.key: holds a key that does not match",
        ),
        (&[TLS[0], TLS[1], "--client-ca-file=@missing.crt"], "missing.crt: No such file"),
        (&["--token-auth-file=@token"], "token: line 1: expected"),
        (&["--tls-only"], "--tls-only needs --tls-cert-file"),
        (&["--http-auth"], "--http-auth needs"),
        (&["--auth-kubernetes"], "--auth-kubernetes needs a cluster"),
        (&["--stats-aggregator=https://127.0.0.1:1"], "--peer-ca-file"),
    ] {
        let error = refusal(&pki, "metrics-gateway", args).await;
        assert!(error.contains(expected) && !error.contains("s3cret"), "{args:?}: {error}");
    }
}
