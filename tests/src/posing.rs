//! A real API server under another version number, since none newer than 1.34 is packaged.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::IntoResponse;
use purser_service::Cluster;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// Passes every request on with a kubeconfig's rights, and changes only the answer to `/version`.
pub struct Posing {
    pub kubeconfig: PathBuf,
    version: Arc<Mutex<String>>,
    _server: JoinSet<()>,
}

impl Posing {
    pub async fn start(kubeconfig: &std::path::Path, version: &str) -> Self {
        let client = Cluster::from_kubeconfig(kubeconfig).await.unwrap().client;
        let real = crate::send(&client, "GET", "/version", &Value::Null).await.unwrap();
        let version = Arc::new(Mutex::new(version.to_owned()));
        let shown = version.clone();
        let forward = move |request: Request| async move {
            if request.uri().path() == "/version" {
                let mut info = real;
                info["gitVersion"] = json!(*shown.lock().unwrap());
                return Json(info).into_response();
            }
            let (mut head, body) = request.into_parts();
            head.headers.remove("host");
            let body = to_bytes(body, usize::MAX).await.unwrap();
            client.send(Request::from_parts(head, body.into())).await.unwrap().map(Body::new)
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let config = json!({
            "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": server}}],
        });
        let kubeconfig = kubeconfig.with_extension("posing");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let serve =
            async { axum::serve(listener, axum::Router::new().fallback(forward)).await.unwrap() };
        Self { kubeconfig, version, _server: JoinSet::from_iter([serve]) }
    }

    pub fn upgrade_to(&self, version: &str) {
        *self.version.lock().unwrap() = version.into();
    }
}
