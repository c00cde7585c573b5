//! Starts the programs of the control plane and the node.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use purser_tests::{Process, eventually, run, tool};

use super::pki::{Ca, DAY, current};
use super::sandbox::file;
use super::{FOLDER, Node, admin, images};

/// The node's own, where its kubelet and DNS listen.
const NODE_ADDRESS: &str = "192.0.2.1";
/// The API server's. It is not the node's, since no kubelet may have a certificate for it.
pub(super) const API_ADDRESS: &str = "10.244.0.1";

const APISERVER: &str = "
    --etcd-servers=http://127.0.0.1:2379 --service-cluster-ip-range=10.96.0.0/16
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
    --tls-cert-file=apiserver.pem --tls-private-key-file=apiserver.pem --client-ca-file=ca.crt
    --kubelet-client-certificate=admin.pem --kubelet-client-key=admin.pem
    --kubelet-certificate-authority=ca.crt --kubelet-preferred-address-types=InternalIP
    --service-account-issuer=https://kubernetes.default.svc
    --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
    --feature-gates=PodCertificateRequest=true,ClusterTrustBundle=true,ClusterTrustBundleProjection=true
    --runtime-config=certificates.k8s.io/v1alpha1=true,certificates.k8s.io/v1beta1=true
    --audit-policy-file=audit.yaml --audit-log-path=/var/log/audit.log";
const CONTROLLER_MANAGER: &str = "
    --kubeconfig=admin.kubeconfig --secure-port=0 --leader-elect=false
    --controllers=*,-resourcequota,-csrsigning,-csrapproving,-csrcleaner
    --root-ca-file=ca.crt --flex-volume-plugin-dir=/run/node/volume-plugins
    --kube-api-qps=500 --kube-api-burst=500 --pvclaimbinder-sync-period=2s";
const SCHEDULER: &str = "--kubeconfig=admin.kubeconfig --secure-port=0 --leader-elect=false";
const PROXY: &str = "
    --kubeconfig=admin.kubeconfig --oom-score-adj=0 --conntrack-max-per-core=0
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0";
const KUBELET: &str = "
    --config=kubelet.yaml --kubeconfig=kubelet.kubeconfig --bootstrap-kubeconfig=bootstrap.kubeconfig";

pub(super) async fn start() -> Node {
    fs::create_dir_all(format!("{FOLDER}/volume")).unwrap();
    for entry in fs::read_dir(file("")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), Path::new(FOLDER).join(entry.file_name())).unwrap();
    }
    let (ca, now) = (Ca::create(), SystemTime::now());
    ca.enrol("admin", "admin", "system:masters", current());
    ca.enrol("bootstrap", "installer", "system:bootstrappers", current());
    // So near its end that the kubelet asks for the next at once.
    ca.enrol("kubelet", "system:node:worker", "system:nodes", now - DAY * 364..now + DAY);

    let listen = format!("--bind-address={API_ADDRESS} --advertise-address={API_ADDRESS}");
    let mut others = vec![
        spawn("etcd", ""),
        spawn("kube-apiserver", &format!("{APISERVER} {listen}")),
        spawn("containerd", "--config=containerd.toml"),
    ];
    tokio::join!(import_images(), prepare_cluster());
    let kubelet = start_kubelet();
    others.extend([
        spawn("kube-controller-manager", CONTROLLER_MANAGER),
        spawn("kube-scheduler", SCHEDULER),
        spawn("kube-proxy", PROXY),
        spawn("coredns", "-conf=Corefile"),
    ]);
    let node = Node { kubelet, ca, _others: others };
    node.await_field("serviceaccount default", "/kind", "ServiceAccount").await;
    node
}

pub fn start_kubelet() -> Process {
    spawn("kubelet", &format!("{KUBELET} --node-ip={NODE_ADDRESS}"))
}

fn spawn(program: &str, args: &str) -> Process {
    let mut command = tool(program);
    command.current_dir(FOLDER).args(args.split_whitespace());
    Process::spawn(&mut command, Path::new(&format!("/var/log/{program}.log"))).unwrap()
}

async fn import_images() {
    let archive = images::archive();
    let args = ["--namespace=k8s.io", "images", "import", archive.to_str().unwrap()];
    eventually("containerd to take the images", async || {
        let imported = run(tool("ctr"), &args, "").await;
        if imported.code == Some(0) { Ok(()) } else { Err(imported) }
    })
    .await;
}

async fn prepare_cluster() {
    for args in [["get", "--raw=/readyz"], ["apply", "-f=/run/node/cluster.yaml"]] {
        eventually("the API server", async || {
            let answer = admin(&args, "").await;
            if answer.code == Some(0) { Ok(()) } else { Err(answer) }
        })
        .await;
    }
}
