//! A control plane with csr-signer's roles in place, and the steps that the tests share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::StreamExt;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use k8s_openapi::api::events::v1::Event;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use purser_tests::certs::ca::Pair;
use purser_tests::certs::requests::{Draft, certificate, is_settled};
use purser_tests::{
    ControlPlane, Running, checkout, control_plane, eventually, kubectl, run, sample,
};
use serde_json::{Value, json};

const ACCOUNT: &str = "system:serviceaccount:purser:csr-signer";
pub const BY_TEST: &str = "ByTheTest";

pub struct Cluster {
    pub plane: ControlPlane,
    pub requests: Api<Csr>,
    /// What csr-signer runs as.
    pub kubeconfig: PathBuf,
}

impl Cluster {
    pub async fn start() -> Self {
        Self::on(control_plane().await).await
    }

    pub async fn on(plane: ControlPlane) -> Self {
        let kubeconfig = plane.kubeconfig_as(ACCOUNT, &[]).unwrap();
        let cluster = Self { requests: Api::all(plane.client()), plane, kubeconfig };
        cluster.kubectl(&["create", "namespace", "purser"], "").await;
        let roles = std::fs::read_to_string(checkout("docs/examples/csr-signer-roles.yaml"));
        cluster.create_all(&roles.unwrap()).await;
        cluster.bind("anyone-may-ask", "system:node-bootstrapper", "system:authenticated").await;
        // The last of the ClusterRoleBindings, and the last of the RoleBindings.
        cluster.await_right(json!({"verb": "create", "group": "certificates.k8s.io", "resource": "certificatesigningrequests"})).await;
        cluster.await_right(json!({"verb": "list", "resource": "configmaps", "namespace": "kube-system", "name": "extension-apiserver-authentication"})).await;
        cluster
    }

    pub async fn kubectl(&self, args: &[&str], stdin: &str) -> String {
        run(kubectl(self.plane.kubeconfig()), args, stdin).await.success()
    }

    pub async fn create_all(&self, manifests: &(impl ToString + ?Sized)) {
        self.kubectl(&["create", "--validate=false", "-f-"], &manifests.to_string()).await;
    }

    pub async fn bind(&self, name: &str, role: &str, group: &str) {
        let (role, group) = (format!("--clusterrole={role}"), format!("--group={group}"));
        self.kubectl(&["create", "clusterrolebinding", name, &role, &group], "").await;
    }

    /// The authorizer learns of a binding a moment after it is made.
    async fn await_right(&self, attributes: Value) {
        self.await_review(attributes, true).await;
    }

    /// Waits until the authorizer gives csr-signer this answer.
    pub async fn await_review(&self, attributes: Value, allowed: bool) {
        let review = json!({"spec": {"user": ACCOUNT, "groups": ["system:authenticated"], "resourceAttributes": attributes}});
        let review: SubjectAccessReview = serde_json::from_value(review).unwrap();
        eventually("the change of roles to count", async || {
            let answer =
                Api::all(self.plane.client()).create(&PostParams::default(), &review).await;
            answer.unwrap().status.filter(|status| status.allowed == allowed).ok_or(!allowed)
        })
        .await;
    }

    /// The CA that the API server trusts.
    pub fn ca(&self) -> Pair {
        Pair { certificate: self.plane.ca_cert_file(), key: self.plane.ca_key_file() }
    }

    /// The only replica, with JSON logs.
    pub async fn signer(&self, ca: Option<&Pair>, args: &[&str]) -> Running {
        self.replica(ca, &[&["--leader-elect=false"], args].concat()).await
    }

    pub async fn replica(&self, ca: Option<&Pair>, args: &[&str]) -> Running {
        let mut all = vec![format!("--kubeconfig={}", self.kubeconfig.display())];
        all.extend(ca.into_iter().flat_map(|ca| ca.flags("")));
        let all = all.iter().map(String::as_str).chain(["--namespace=purser", "--log-format=json"]);
        Running::start("csr-signer", &all.chain(args.iter().copied()).collect::<Vec<_>>()).await
    }

    pub async fn client_as(&self, user: &str, groups: &[&str]) -> Client {
        let kubeconfig = self.plane.kubeconfig_as(user, groups).unwrap();
        purser_service::Cluster::from_kubeconfig(&kubeconfig).await.unwrap().client
    }

    /// Deletes the requests of earlier scenarios.
    pub async fn clear(&self) {
        // The answer is not decoded, since it may hold times that our types cannot.
        self.kubectl(&["delete", "--raw", self.requests.resource_url()], "").await;
    }

    pub async fn ask(&self, name: &str, draft: &Draft) {
        self.requests.create(&PostParams::default(), &draft.object(name)).await.unwrap();
    }

    pub async fn ask_as(&self, user: &str, groups: &[&str], name: &str, draft: &Draft) {
        let requests = Api::all(self.client_as(user, groups).await);
        requests.create(&PostParams::default(), &draft.object(name)).await.unwrap();
    }

    pub async fn decide(&self, name: &str, decision: &str, at: Option<&str>) {
        let condition =
            json!({"type": decision, "status": "True", "reason": BY_TEST, "lastUpdateTime": at});
        let patch = Patch::Merge(json!({"status": {"conditions": [condition]}}));
        // Decoded as metadata alone, since the generated type cannot hold every time.
        let requests = Api::<kube::api::PartialObjectMeta<Csr>>::all(self.plane.client());
        requests
            .patch_subresource("approval", name, &PatchParams::default(), &patch)
            .await
            .unwrap();
    }

    pub async fn approved(&self, name: &str, draft: &Draft) {
        self.ask(name, draft).await;
        self.decide(name, "Approved", None).await;
    }

    /// Approved requests named `PREFIX-0000` and so on.
    pub async fn backlog(&self, prefix: &str, count: usize, draft: &Draft) {
        let one = async |number| self.approved(&format!("{prefix}-{number:04}"), draft).await;
        futures::stream::iter(0..count).for_each_concurrent(8, one).await;
    }

    pub async fn get(&self, name: &str) -> Csr {
        self.requests.get(name).await.unwrap()
    }

    pub async fn list(&self) -> BTreeMap<String, Csr> {
        let all = self.requests.list(&ListParams::default()).await.unwrap();
        all.into_iter().map(|csr| (csr.name_any(), csr)).collect()
    }

    /// Waits until the request is issued or failed.
    pub async fn settled(&self, name: &str) -> Csr {
        eventually(&format!("{name} to settle"), async || {
            let csr = self.get(name).await;
            if is_settled(&csr) { Ok(csr) } else { Err(csr.status) }
        })
        .await
    }

    pub async fn all_settled(&self) -> BTreeMap<String, Csr> {
        eventually("all requests to settle", async || {
            let all = self.list().await;
            let open = all.values().find(|csr| !is_settled(csr)).map(ResourceExt::name_any);
            open.map_or(Ok(all), Err)
        })
        .await
    }

    pub async fn issued(&self, name: &str) -> Vec<u8> {
        let csr = self.settled(name).await;
        certificate(&csr).unwrap_or_else(|| panic!("{name}: {:?}", csr.status)).to_vec()
    }

    /// Approves a new request and waits for its certificate. By then the signer has seen every
    /// earlier change to a request.
    pub async fn issue(&self, draft: &Draft) -> Vec<u8> {
        let name = format!("fresh-{:016x}", rand::random::<u64>());
        self.approved(&name, draft).await;
        self.issued(&name).await
    }

    /// Waits for an Event about the object, with this reason and these words.
    pub async fn event(&self, name: &str, reason: &str, words: &str) {
        let events = Api::<Event>::all(self.plane.client());
        let about = ListParams::default().fields(&format!("regarding.name={name}"));
        eventually(&format!("an Event {reason} on {name} that says {words:?}"), async || {
            let all = events.list(&about).await.unwrap().into_iter();
            let seen: Vec<_> =
                all.map(|event| (event.reason.unwrap(), event.note.unwrap())).collect();
            let found = seen.iter().any(|(given, note)| given == reason && note.contains(words));
            if found { Ok(()) } else { Err(seen) }
        })
        .await;
    }

    /// Waits for the Event of a refusal, and checks that the request is still pending.
    pub async fn refused(&self, name: &str, words: &str) {
        self.event(name, "NotApproved", words).await;
        assert_eq!(self.get(name).await.status.unwrap_or_default().conditions, None, "{name}");
    }
}

/// The audit lines with this decision.
pub fn audit(signer: &Running, decision: &str) -> Vec<Value> {
    let log = signer.process.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["target"] == "audit" && line["decision"] == decision).collect()
}

/// Waits until a run in the queue of refused requests has ended with this result.
pub async fn ran_among_refused(signer: &Running, result: &str) {
    let series = format!(r#"purser_workqueue_runs_total{{queue="refused",result="{result}"}}"#);
    eventually(&series, async || {
        let runs = sample(&signer.metrics().await, &series);
        if runs >= Some(1.0) { Ok(()) } else { Err(runs) }
    })
    .await;
}

#[track_caller]
pub fn assert_nothing_forbidden(signer: &Running) {
    let log = signer.process.log();
    assert!(!log.contains("forbidden"), "{log}");
}
