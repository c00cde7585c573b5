//! The rights that the manual lists.

use crate::{ControlPlane, kubectl, run};

/// The `--kubeconfig` flag of a user who has only the rights that the manual lists for `flag`.
pub async fn with_documented_rights(cluster: &ControlPlane, flag: &str) -> String {
    let manual = include_str!("../../docs/statistics-sources.md");
    let section = manual.split_once(&format!("\n# {flag}\n")).unwrap().1;
    let rules: Vec<_> = section.lines().take_while(|line| line.starts_with("- ")).collect();
    let name = flag.trim_start_matches('-');
    let role = format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {name}}}\nrules:\n{}",
        rules.join("\n")
    );
    let admin = || kubectl(cluster.kubeconfig());
    run(admin(), &["create", "--validate=false", "--filename=-"], &role).await.success();
    let binding = ["create", "clusterrolebinding", name, "--clusterrole", name, "--user", name];
    run(admin(), &binding, "").await.success();
    let kubeconfig = cluster.kubeconfig_as(name, &["system:authenticated"]).unwrap();
    format!("--kubeconfig={}", kubeconfig.display())
}
