//! A small client for objects of any kind, and ways to start quota-sync.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use kube::Client;
use purser_quota_core::Quantity;
use purser_tests::{ControlPlane, Running, eventually};
use serde_json::{Value, json};

/// Bound to the stock controller's role in every cluster.
const STOCK_ACCOUNT: &str = "system:serviceaccount:kube-system:resourcequota-controller";

/// quota-sync with exactly the stock controller's rights, and its health Lease.
pub async fn manager(cluster: &ControlPlane, args: &[&str]) -> Running {
    let kubeconfig = kubeconfig_with_leases(cluster, STOCK_ACCOUNT).await;
    quota_sync(&kubeconfig, &[&["--resource-quotas=manage", "--leader-elect=false"], args].concat())
        .await
}

/// A controller is ready only once it has stamped its health Lease.
pub async fn kubeconfig_with_leases(cluster: &ControlPlane, user: &str) -> PathBuf {
    let admin = Namespace { name: "default".into(), client: cluster.client() };
    let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{user}-leases");
    if admin.send("GET", &role, &Value::Null).await.is_err() {
        grant(&admin, user, &["delete", "get", "create", "update"], &["leases"]).await;
    }
    cluster.kubeconfig_as(user, &["system:authenticated"]).unwrap()
}

pub async fn quota_sync(kubeconfig: &Path, args: &[&str]) -> Running {
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    Running::start("quota-sync", &[&[kubeconfig.as_str()], args].concat()).await
}

/// A resource list by value.
pub fn values(list: &Value) -> BTreeMap<String, Quantity> {
    let entries = list.as_object().into_iter().flatten();
    entries.map(|(name, text)| (name.clone(), text.as_str().unwrap().parse().unwrap())).collect()
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !spec.is_null() {
        object["spec"] = spec;
    }
    object
}

pub fn pod(name: &str, cpu: &str) -> Value {
    let container =
        json!({"name": "app", "image": "pause", "resources": {"requests": {"cpu": cpu}}});
    object("v1", "Pod", name, json!({"containers": [container]}))
}

pub fn quota(name: &str, hard: Value) -> Value {
    object("v1", "ResourceQuota", name, json!({"hard": hard}))
}

/// An administrator's client, bound to one namespace.
#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    pub client: Client,
}

impl Namespace {
    pub async fn new(cluster: &ControlPlane, name: &str) -> Self {
        let namespace = Self { name: name.into(), client: cluster.client() };
        namespace.create(&object("v1", "Namespace", name, Value::Null)).await;
        namespace
    }

    pub async fn send(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        purser_tests::send(&self.client, method, path, body).await
    }

    pub async fn get_protobuf(&self, path: &str) -> bytes::Bytes {
        let request =
            http::Request::get(path).header("accept", "application/vnd.kubernetes.protobuf");
        let response = self.client.send(request.body(kube::client::Body::empty()).unwrap()).await;
        response.unwrap().into_body().collect_bytes().await.unwrap()
    }

    /// The path of the collection that holds objects like `object`.
    pub async fn collection(&self, object: &Value) -> String {
        let version = object["apiVersion"].as_str().unwrap();
        let root = if version.contains('/') {
            format!("/apis/{version}")
        } else {
            format!("/api/{version}")
        };
        let (plural, namespaced) = match object["kind"].as_str().unwrap() {
            "Pod" => ("pods".into(), true),
            "ResourceQuota" => ("resourcequotas".into(), true),
            kind => eventually(kind, async || self.discover(&root, kind).await).await,
        };
        if namespaced {
            format!("{root}/namespaces/{}/{plural}", self.name)
        } else {
            format!("{root}/{plural}")
        }
    }

    async fn discover(&self, root: &str, kind: &str) -> Result<(String, bool), String> {
        let list = self.send("GET", root, &Value::Null).await.map_err(|error| error.to_string())?;
        let name = |resource: &Value| resource["name"].as_str().unwrap().to_owned();
        let mut resources = list["resources"].as_array().unwrap().iter();
        let found = resources
            .find(|it| it["kind"] == kind && !name(it).contains('/'))
            .ok_or("not served")?;
        Ok((name(found), found["namespaced"] == true))
    }

    pub async fn try_create(&self, object: &Value) -> kube::Result<Value> {
        self.send(
            "POST",
            &format!("{}?fieldValidation=Strict", self.collection(object).await),
            object,
        )
        .await
    }

    pub async fn create(&self, object: &Value) -> Value {
        self.try_create(object).await.unwrap_or_else(|error| panic!("{object}: {error}"))
    }

    /// `path` is below the namespace in the core group, as in `pods/a/status`.
    pub async fn core(&self, method: &str, path: &str, body: Value) -> Value {
        let path = format!("/api/v1/namespaces/{}/{path}", self.name);
        self.send(method, &path, &body).await.unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub async fn delete_pod(&self, name: &str) {
        self.core("DELETE", &format!("pods/{name}"), Value::Null).await;
    }

    pub async fn status(&self, quota: &str) -> Value {
        self.core("GET", &format!("resourcequotas/{quota}"), Value::Null).await["status"].take()
    }

    pub async fn used_is(&self, quota: &str, used: &Value) -> Result<(), Value> {
        let status = self.status(quota).await;
        if values(&status["used"]) == values(used) { Ok(()) } else { Err(status) }
    }

    pub async fn expect_used(&self, quota: &str, used: Value) {
        let what = format!("{}/{quota} to use {used}", self.name);
        eventually(&what, async || self.used_is(quota, &used).await).await;
    }
}

/// Gives a user verbs on resources of any group, in all namespaces, and waits until they count.
pub async fn grant(admin: &Namespace, user: &str, verbs: &[&str], resources: &[&str]) {
    let (rbac, name) =
        ("rbac.authorization.k8s.io/v1", format!("{user}-{}", resources[0].replace('/', "-")));
    let mut role = object(rbac, "ClusterRole", &name, Value::Null);
    role["rules"] = json!([{"apiGroups": ["*"], "resources": resources, "verbs": verbs}]);
    let mut binding = object(rbac, "ClusterRoleBinding", &name, Value::Null);
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": name});
    binding["subjects"] = json!([{"kind": "User", "name": user}]);
    admin.create(&role).await;
    admin.create(&binding).await;

    let (resource, subresource) = resources[0].split_once('/').unwrap_or((resources[0], ""));
    let attributes = json!({"verb": verbs[0], "resource": resource, "subresource": subresource});
    let review = object(
        "authorization.k8s.io/v1",
        "SubjectAccessReview",
        "",
        json!({"user": user, "resourceAttributes": attributes}),
    );
    let allowed = async || admin.create(&review).await["status"]["allowed"] == true;
    eventually(&name, async || allowed().await.then_some(()).ok_or("denied")).await;
}
