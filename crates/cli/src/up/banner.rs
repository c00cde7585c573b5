//! What `purser up` prints once it runs.

use std::path::Path;

use purser_dev_cluster::KUBERNETES;

use super::control_plane::Cluster;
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

    let [first, second, third] = things_to_try(addresses, cluster, demo);
    let steps = [export(addresses, running, cluster), first, second, third];
    [
        format!("purser is up. Open the console at http://{}", gateway.http),
        table(["SERVICE", "GRPC", "HTTP"], rows),
        kubeconfig.map_or(NO_CLUSTER.into(), |path| format!("kubeconfig: {}", path.display())),
        format!("Try, in another terminal:\n  {}", steps.join("\n  ")),
        "Ctrl-C stops everything.".into(),
    ]
    .join("\n\n")
}

/// Makes the commands of the manual work as they are written.
fn export(addresses: &Addresses, running: &[&Listeners], cluster: &Cluster) -> String {
    let kubeconfig = cluster.kubeconfig().filter(|_| cluster.is_throwaway());
    let kubectl = kubeconfig.as_ref().and_then(|_| KUBERNETES.installed("kubectl"));
    // One that is on PATH already may be in /usr/bin, which must not move to the front.
    let path = std::env::var_os("PATH").unwrap_or_default();
    let kubectl = kubectl
        .filter(|kubectl| std::env::split_paths(&path).all(|it| Some(&*it) != kubectl.parent()));
    let programs = std::env::current_exe().into_iter().chain(kubectl);
    let folders = programs.filter_map(|program| Some(format!("{}:", word(program.parent()?))));
    let mut settings = vec![format!("PATH={}\"$PATH\"", String::from_iter(folders))];
    settings.extend(kubeconfig.map(|path| format!("KUBECONFIG={}", word(&path))));
    settings.extend(running.iter().filter(|_| !addresses.are_usual()).map(|service| {
        format!("PURSER_{}={}", service.name.to_uppercase().replace('-', "_"), service.grpc)
    }));
    format!("export {}", settings.join(" "))
}

fn things_to_try(addresses: &Addresses, cluster: &Cluster, demo: bool) -> [String; 3] {
    let (first, other) = if demo {
        ("purser violations --since 24h", "purser stats")
    } else {
        ("purser status", "purser stats")
    };
    let second = match cluster {
        Cluster::None => other,
        Cluster::Throwaway(_) if demo => "purser why deployment/checkout -n demo-shop",
        Cluster::Throwaway(_) => "kubectl create quota team --hard=pods=2 && purser quota",
        Cluster::Existing(_) => "purser quota",
    };
    [first.into(), second.into(), format!("curl http://{}/metrics", addresses.gateway.http)]
}

/// A path as one word of a shell command.
fn word(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.chars().all(|character| character.is_alphanumeric() || "/._-+".contains(character)) {
        return path.into();
    }
    format!("'{}'", path.replace('\'', r"'\''"))
}
