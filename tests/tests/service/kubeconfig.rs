//! A kubeconfig and the files that it names, as people save them.

use std::fs;

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use purser_service::{Cluster, error_chain};
use purser_tests::{control_plane, eventually};
use serde_json::Value;

fn on_windows(text: &str) -> String {
    format!("\u{feff}\r\n{}\r\n", text.replace('\n', "\r\n\r\n"))
}

#[tokio::test]
async fn a_kubeconfig_and_its_files_read_however_they_were_saved() {
    let plane = control_plane().await;
    let admin: Value = fs::read_to_string(plane.kubeconfig()).unwrap().parse().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (path, token) = (folder.path().join("kubeconfig"), folder.path().join("token"));
    let ca = fs::read_to_string(plane.ca_cert_file()).unwrap();
    fs::write(folder.path().join("ca.crt"), format!("\u{feff}{}\r\n", ca.replace('\n', "\r\n")))
        .unwrap();
    let text = on_windows(&format!(
        "current-context: a\n\
         clusters: [{{name: a, cluster: {{server: '{}', certificate-authority: ca.crt}}}}]\n\
         users: [{{name: a, user: {{tokenFile: token}}}}]\n\
         contexts: [{{name: a, context: {{cluster: a, user: a}}}}]",
        plane.url()
    ));
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();

    for saved in [text.as_bytes(), &utf16] {
        fs::write(&path, saved).unwrap();
        fs::write(&token, "outdated\n").unwrap();
        let cluster = Cluster::discover(Some(&path), None).await.unwrap().unwrap();
        let namespaces = Api::<Namespace>::all(cluster.client);
        let refusal = namespaces.list(&Default::default()).await.unwrap_err();
        assert!(matches!(&refusal, kube::Error::Api(status) if status.code == 401), "{refusal}");

        fs::write(&token, on_windows(admin["users"][0]["user"]["token"].as_str().unwrap()))
            .unwrap();
        eventually("the new token", async || namespaces.list(&Default::default()).await).await;
    }

    fs::write(&path, [&utf16[..], b"\n"].concat()).unwrap();
    let error = error_chain(&Cluster::discover(Some(&path), None).await.err().unwrap());
    assert!(error.contains("save it as UTF-8"), "{error}");
}
