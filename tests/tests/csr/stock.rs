//! Gives the same seeded random requests to kube-controller-manager and to csr-signer.

use std::collections::BTreeMap;

use futures::StreamExt;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::api::{DeleteParams, ListParams, PostParams};
use purser_tests::certs::requests::{Draft, certificate, condition};
use purser_tests::certs::x509::Certificate;
use purser_tests::{controller_manager, minor_version};

use crate::cluster::Cluster;
use crate::random::Generator;

const DURATION: &str = "--cluster-signing-duration=1000h0m0s";

/// All of an outcome but the serial, the signature and the moment of signing.
fn outcome(csr: &Csr) -> String {
    let Some(pem) = certificate(csr) else {
        let failed = condition(csr, "Failed").unwrap();
        return format!("failed: {:?} {:?}", failed.reason, failed.message);
    };
    let chain = Certificate::chain(pem);
    let Certificate { algorithm, issuer, subject, public_key, extensions, .. } = &chain[0];
    let (lifetime, readable) =
        (chain[0].not_after - chain[0].not_before, chain[0].describe_extensions());
    let bytes = (chain.len(), algorithm, issuer, subject, public_key, extensions);
    format!("issued for {lifetime} s: {} {readable:?} {bytes:02x?}", chain[0].describe_subject())
}

/// Approves those that the API server accepts, and returns their outcomes.
async fn outcomes(cluster: &Cluster, drafts: &[Draft]) -> BTreeMap<String, String> {
    let submit = async |(number, draft): (usize, &Draft)| {
        let name = number.to_string();
        match cluster.requests.create(&PostParams::default(), &draft.object(&name)).await {
            Ok(_) => cluster.decide(&name, "Approved", None).await,
            Err(error) => {
                assert!(matches!(&error, kube::Error::Api(s) if s.code == 422), "{error}")
            }
        }
    };
    futures::stream::iter(drafts.iter().enumerate()).for_each_concurrent(8, submit).await;
    let all = cluster.all_settled().await;
    cluster
        .requests
        .delete_collection(&DeleteParams::default(), &ListParams::default())
        .await
        .unwrap();
    all.iter().map(|(name, csr)| (name.clone(), outcome(csr))).collect()
}

/// `CSR_SEED` and `CSR_COUNT` widen the search.
#[tokio::test]
async fn random_requests_come_out_as_from_the_stock_signer() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let cluster = Cluster::start().await;
    let any_t61 = minor_version(&cluster.plane.client()).await >= 34;
    let mut generator = Generator::new(setting("CSR_SEED", 1), any_t61);
    let drafts: Vec<_> = (0..setting("CSR_COUNT", 400)).map(|_| generator.draft()).collect();

    let [certificate, key] = cluster.ca().flags("");
    let stock = controller_manager(&cluster.plane, "csrsigning", &[&certificate, &key, DURATION]);
    let expected = outcomes(&cluster, &drafts).await;
    drop(stock);
    let _signer = cluster.signer(Some(&cluster.ca()), &[DURATION]).await;
    let found = outcomes(&cluster, &drafts).await;

    assert_eq!(found.len(), expected.len());
    for (name, expected) in &expected {
        assert_eq!(&found[name], expected, "{:?}", drafts[name.parse::<usize>().unwrap()]);
    }
    let issued = expected.values().filter(|outcome| outcome.starts_with("issued")).count();
    let failed = expected.len() - issued;
    println!("{issued} issued and {failed} failed alike, of {}", drafts.len());
    assert!(
        issued > drafts.len() / 3 && failed > drafts.len() / 10,
        "too few of one kind to compare"
    );
}
