//! The `purser` command with nothing but a kubeconfig.

use purser_tests::chart::{SERVICES, merged};
use purser_tests::{Output, binary, eventually, run};
use serde_json::json;

use crate::harness::pki::current;
use crate::harness::{FOLDER, Release, on_a_node, signing};

/// `command` is split at spaces.
async fn purser_as(user: &str, command: &str) -> Output {
    let mut purser = binary("purser");
    purser.env("KUBECONFIG", format!("{FOLDER}/{user}.kubeconfig"));
    run(purser, &command.split(' ').collect::<Vec<_>>(), "").await
}

#[test]
#[ignore = "needs root: run tests/node"]
fn a_kubeconfig_reaches_an_install_with_the_rights_of_its_user() {
    on_a_node(async |node| {
        for group in ["readers", "removers", "strangers"] {
            node.ca.enrol(group, group, group, current());
        }
        let group = |name| json!([{"kind": "Group", "name": name}]);
        let access = json!({"cliRead": group("readers"), "cliRemove": group("removers")});
        let release = Release { node, name: "ours", namespace: "tools" };
        release.install(merged(signing(), json!({"access": access}))).await;
        node.await_serving_kubelet().await;
        node.kubectl("create quota team --hard=pods=3").await.success();
        let ask = async |user: &str, command: &str| {
            purser_as(user, &format!("{command} --purser-namespace=tools")).await
        };

        for (command, expected) in [
            ("status", &SERVICES[..]),
            ("quota", &["team"]),
            ("csr", &["kubelet-serving"]),
            ("stats", &["csr-signer"]),
        ] {
            eventually(command, async || {
                let answer = ask("readers", command).await;
                let is_whole = expected.iter().all(|text| answer.stdout.contains(text));
                if answer.code == Some(0) && is_whole { Ok(()) } else { Err(answer) }
            })
            .await;
        }

        let backup = format!("{FOLDER}/backup");
        ask("readers", &format!("stats export {backup}")).await.success();
        let import = format!("stats import --replace {backup}");
        assert!(ask("readers", &import).await.failure().contains("access.cliRemove"));
        ask("removers", &import).await.success();
        assert!(ask("strangers", "status").await.failure().contains("access.cliRead"));

        let lost =
            purser_as("nobody", &format!("status --kubeconfig={FOLDER}/admin.kubeconfig")).await;
        assert!(lost.failure().contains("--purser-namespace tools --release ours"));

        let strange_ca = std::fs::read_to_string(format!("{FOLDER}/ca.crt")).unwrap();
        let metadata = json!({"name": "ours-purser-ca", "namespace": "tools"});
        let data = json!({"ca.crt": strange_ca});
        node.apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        )
        .await;
        assert!(ask("readers", "status").await.failure().contains("invalid peer certificate"));
    });
}
