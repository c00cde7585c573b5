//! The CustomResourceDefinitions. Objects are read more leniently than these types would read them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceValidation,
};
use kube::{CustomResource, CustomResourceExt};
use purser_quota_core::cluster_quota::Spec;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::status::{QuotaStatus, ShareStatus};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "purser.dev", version = "v1alpha1", kind = "ClusterQuota", root = "QuotaResource")]
#[kube(plural = "clusterquotas", category = "purser", status = "QuotaStatus", schema = "disabled")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Effective","type":"string","jsonPath":".status.conditions[?(@.type==\"Effective\")].status"}"#,
    printcolumn = r#"{"name":"Enforcement","type":"string","jsonPath":".spec.enforcement"}"#,
    printcolumn = r#"{"name":"Namespaces","type":"integer","jsonPath":".status.namespaceCount"}"#,
    printcolumn = r#"{"name":"Used","type":"string","jsonPath":".status.summary"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","priority":1,"jsonPath":".status.queue.waitingPods"}"#,
    printcolumn = r#"{"name":"Hours left","type":"string","priority":1,"jsonPath":".status.budget.remaining"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Effect","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Effective\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
pub struct QuotaDefinition {}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(
    group = "purser.dev",
    version = "v1alpha1",
    kind = "ClusterQuotaShare",
    root = "ShareResource"
)]
#[kube(namespaced, category = "purser", schema = "disabled")]
#[kube(
    printcolumn = r#"{"name":"Enforcement","type":"string","jsonPath":".status.enforcement"}"#,
    printcolumn = r#"{"name":"This namespace","type":"string","jsonPath":".status.shareSummary"}"#,
    printcolumn = r#"{"name":"All namespaces","type":"string","jsonPath":".status.summary"}"#,
    printcolumn = r#"{"name":"Waiting","type":"integer","priority":1,"jsonPath":".status.queue.waitingPods"}"#,
    printcolumn = r#"{"name":"Hours left","type":"string","priority":1,"jsonPath":".status.budget.remaining"}"#,
    printcolumn = r#"{"name":"Updated","type":"date","jsonPath":".status.updatedAt"}"#
)]
pub struct ShareDefinition {}

/// The definitions of ClusterQuota and ClusterQuotaShare. kube's own schema cannot bound a name or
/// leave out the spec, so the derived schemas of the parts are put together here.
pub fn cluster_quota_crds() -> Vec<CustomResourceDefinition> {
    // The name becomes a label's value.
    let metadata =
        json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}});
    let quota = json!({
        "description": "One budget across all the namespaces that it selects.",
        "type": "object",
        "required": ["spec"],
        "properties": {"metadata": metadata, "spec": schema_of::<Spec>(), "status": schema_of::<QuotaStatus>()},
    });
    let share = json!({
        "description": "The ClusterQuota of the same name, as this namespace may see it. quota-sync \
            writes it for people to read; admission does not depend on it.",
        "type": "object",
        "properties": {"status": schema_of::<ShareStatus>()},
    });
    vec![with_schema(QuotaResource::crd(), quota), with_schema(ShareResource::crd(), share)]
}

fn with_schema(
    mut definition: CustomResourceDefinition,
    schema: Value,
) -> CustomResourceDefinition {
    let open_api_v3_schema =
        Some(serde_json::from_value(schema).expect("a built-in schema is valid"));
    definition.spec.versions[0].schema = Some(CustomResourceValidation { open_api_v3_schema });
    definition
}

fn schema_of<T: JsonSchema>() -> Schema {
    // The API server would write the empty values that serde assumes into every object.
    let drop_defaults = RecursiveTransform(|schema: &mut Schema| {
        if schema.get("default").and_then(Value::as_str).is_none_or(str::is_empty) {
            schema.remove("default");
        }
    });
    let settings =
        SchemaSettings::openapi3().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    let mut schema =
        settings.with_transform(drop_defaults).into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema
}
