//! The manifests in `cases/check`. Each begins with its quota and its right exit code.

use std::fs;

use futures::future::join_all;
use purser_tests::{checkout, eventually};
use serde_json::json;

use crate::{Fixture, check, kubeconfig_flag};

pub async fn each_recorded_manifest_gets_its_exit_code_from_the_service_and_from_the_command(
    fixture: &Fixture,
) {
    let (folder, cluster) = (checkout("tests/cases/check"), &fixture.cluster);
    cluster.team("a", 0, json!({"hard": {"pods": 2}})).await;
    let files = Vec::from_iter(
        fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()).filter(|it| it.is_file()),
    );
    assert_eq!(files.len(), 9);
    let case = async |file: &std::path::PathBuf| {
        let (manifest, name) =
            (fs::read_to_string(file).unwrap(), file.file_stem().unwrap().to_str().unwrap());
        let stated = |label| manifest.lines().find_map(|it| it.strip_prefix(label)).unwrap();
        let namespace = format!("case-{name}");
        cluster.namespace(&namespace, json!({})).await;
        if let Ok(before) = fs::read_to_string(folder.join(format!("before/{name}.yaml"))) {
            cluster.apply(&namespace, &before).await;
            eventually("its pods", async || cluster.rolled_out(&namespace).await).await;
        }
        if let Ok(hard) = stated("# Quota: ").parse() {
            fixture.limit(&namespace, hard).await;
        }
        for target in [fixture.service_flag(), kubeconfig_flag(cluster.plane.kubeconfig())] {
            let output = check(&target, &namespace, &manifest).await;
            assert_eq!(output.code, stated("# Exit: ").parse().ok(), "{name} {target}: {output:?}");
            let over = manifest
                .lines()
                .next()
                .unwrap()
                .split_once("over by ")
                .map(|it| it.1.trim_end_matches('.'));
            assert!(
                over.is_none_or(|it| output.stdout.contains(&format!("over by {it}\n"))),
                "{name}: {output:?}"
            );
        }
    };
    join_all(files.iter().map(case)).await;
}
