//! ServiceAccount tokens and RBAC, on a real API server.

use purser_tests::Pki;
use purser_tests::{control_plane, kubectl, run};

use crate::*;

const ROLES: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: report},
 rules: [{apiGroups: [purser.dev], resources: [services], resourceNames: [stats-aggregator], verbs: [report]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: read},
 rules: [{apiGroups: [purser.dev], resources: [services], verbs: [read]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: elsewhere},
 rules: [{apiGroups: [purser.dev], resources: [services], resourceNames: [quota-sync], verbs: ['*']}]}
";

#[tokio::test]
async fn rbac_decides_and_an_outage_lets_no_stranger_in() {
    let (mut cluster, pki) = (control_plane().await, Pki::new());
    let admin = cluster.kubeconfig().to_owned();
    let kubectl = async |line: &str| {
        run(kubectl(&admin), &line.split(' ').collect::<Vec<_>>(), ROLES).await.success()
    };
    kubectl("apply -f -").await;
    kubectl("create clusterrolebinding purser --clusterrole=system:auth-delegator --user=purser")
        .await;
    kubectl("create serviceaccount engine").await;
    kubectl("create rolebinding elsewhere --role=elsewhere --serviceaccount=default:engine").await;
    let kubeconfig = cluster.kubeconfig_as("purser", &[]).unwrap();
    let args = [
        "--auth-kubernetes",
        "--client-ca-file=@ca.crt",
        "--kubeconfig",
        kubeconfig.to_str().unwrap(),
    ];
    let service = pki.serve("stats-aggregator", &args).await;
    let with_token = |file, token: &str| connect(&service, &pki.with_token(file, token));

    let token = kubectl("create token engine --audience=purser").await;
    let engine = with_token("ours", &token);
    comes_to(&engine, NO_RIGHTS).await;
    kubectl("create rolebinding report --role=report --serviceaccount=default:engine").await;
    comes_to(&engine, REPORT_ONLY).await;

    assert_eq!(
        answers(&with_token("plain", &kubectl("create token engine").await)).await,
        REPORT_ONLY
    );
    assert_eq!(
        answers(&with_token("other", &kubectl("create token engine --audience=vault").await)).await,
        UNKNOWN
    );
    assert_eq!(answers(&with_token("made-up", "made-up")).await, UNKNOWN);

    kubectl("create rolebinding read --role=read --group=auditors").await;
    comes_to(&connect(&service, &pki.issue("auditor", "auditors", 4000)), READ_ONLY).await;

    cluster.apiserver().kill();
    assert_eq!(answers(&with_token("new", "never-seen")).await, [Code::Unavailable; 3]);
    assert_eq!(
        answers(&connect(&service, &pki.issue("peer", "purser:report", 4000))).await[0],
        Code::Ok
    );
    assert!(!service.process.log().contains(token.trim()));
}
