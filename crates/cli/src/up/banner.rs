//! What `purser up` prints once it runs.

use std::path::Path;

use purser_dev_cluster::KUBERNETES;

use super::cluster::Cluster;
use super::services::{Addresses, Listeners};
use crate::output::table;

const NO_CLUSTER: &str = "For quota-sync and csr-signer, install micromamba, mamba, conda or pixi, \
                          or put kube-apiserver and etcd on PATH.";

pub fn text(addresses: &Addresses, cluster: &Cluster, demo: bool) -> String {
    let Addresses { stats, quota, certs, gateway, .. } = addresses;
    let kubeconfig = cluster.kubeconfig();
    let running: &[&Listeners] =
        if kubeconfig.is_some() { &[stats, quota, certs, gateway] } else { &[stats, gateway] };
    let rows = running.iter().map(|service| {
        [service.name.into(), service.grpc.to_string(), format!("http://{}", service.http)]
    });

    let mut steps = things_to_try(addresses, cluster, demo).to_vec();
    if !addresses.are_usual() {
        let variable = |service: &&Listeners| {
            format!("PURSER_{}={}", service.name.to_uppercase().replace('-', "_"), service.grpc)
        };
        steps.insert(
            0,
            format!("export {}", running.iter().map(variable).collect::<Vec<_>>().join(" ")),
        );
    }
    [
        "purser is up.".into(),
        table(["SERVICE", "GRPC", "HTTP"], rows),
        kubeconfig.map_or(NO_CLUSTER.into(), |path| format!("kubeconfig: {}", path.display())),
        format!("Try, in another terminal:\n  {}", steps.join("\n  ")),
        "Ctrl-C stops everything.".into(),
    ]
    .join("\n\n")
}

fn things_to_try(addresses: &Addresses, cluster: &Cluster, demo: bool) -> [String; 3] {
    let purser = std::env::current_exe().map_or("purser".into(), |path| word(&path));
    let first = format!("{purser} {}", if demo { "stats" } else { "status" });
    let second = match cluster.kubeconfig() {
        None => format!("{purser} {}", if demo { "status" } else { "stats" }),
        Some(kubeconfig) if cluster.is_throwaway() => {
            let kubectl =
                KUBERNETES.installed("kubectl").map_or("kubectl".into(), |path| word(&path));
            let kubectl = format!("{kubectl} --kubeconfig {}", word(&kubeconfig));
            if demo {
                format!("{kubectl} get resourcequota,csr --all-namespaces")
            } else {
                format!("{kubectl} create quota team --hard=pods=2 && {purser} quota")
            }
        }
        Some(_) => format!("{purser} quota"),
    };
    [first, second, format!("curl http://{}/metrics", addresses.gateway.http)]
}

/// A path as one word of a shell command.
fn word(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.chars().all(|character| character.is_alphanumeric() || "/._-+".contains(character)) {
        return path.into();
    }
    format!("'{}'", path.replace('\'', r"'\''"))
}
