//! The CustomResourceDefinitions. Comments on the types' fields become what `kubectl explain` shows.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceSubresourceStatus,
};
use kube::api::ApiResource;
use purser_quota_core::cluster_quota::Spec;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::{EFFECTIVE, QuotaStatus, READY, ShareStatus, quota_resource, share_resource};

/// The definitions of ClusterQuota and ClusterQuotaShare.
pub fn cluster_quota_crds() -> Vec<CustomResourceDefinition> {
    vec![quota_definition(), share_definition()]
}

fn quota_definition() -> CustomResourceDefinition {
    let condition = |type_, field| format!(r#".status.conditions[?(@.type=="{type_}")].{field}"#);
    let columns = json!([
        {"name": "Ready", "type": "string", "jsonPath": condition(READY, "status")},
        {"name": "Effective", "type": "string", "jsonPath": condition(EFFECTIVE, "status")},
        {"name": "Enforcement", "type": "string", "jsonPath": ".spec.enforcement"},
        {"name": "Namespaces", "type": "integer", "jsonPath": ".status.namespaceCount"},
        {"name": "Used", "type": "string", "jsonPath": ".status.summary"},
        {"name": "Reason", "type": "string", "priority": 1, "jsonPath": condition(READY, "reason")},
        {"name": "Effect", "type": "string", "priority": 1, "jsonPath": condition(EFFECTIVE, "message")},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    // The name becomes a label's value.
    let metadata =
        json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 63}}});
    let schema = json!({
        "description": "One budget across all the namespaces that it selects.",
        "type": "object",
        "required": ["spec"],
        "properties": {"metadata": metadata, "spec": schema_of::<Spec>(), "status": schema_of::<QuotaStatus>()},
    });
    let mut definition = definition(&quota_resource(), "Cluster", &columns, &schema);
    definition.spec.versions[0].subresources.get_or_insert_default().status =
        Some(CustomResourceSubresourceStatus(json!({})));
    definition
}

fn share_definition() -> CustomResourceDefinition {
    let columns = json!([
        {"name": "Enforcement", "type": "string", "jsonPath": ".status.enforcement"},
        {"name": "This namespace", "type": "string", "jsonPath": ".status.shareSummary"},
        {"name": "All namespaces", "type": "string", "jsonPath": ".status.summary"},
        {"name": "Updated", "type": "date", "jsonPath": ".status.updatedAt"},
    ]);
    let schema = json!({
        "description": "The ClusterQuota of the same name, as this namespace may see it. quota-sync \
            writes it for people to read; admission does not depend on it.",
        "type": "object",
        "properties": {"status": schema_of::<ShareStatus>()},
    });
    definition(&share_resource(), "Namespaced", &columns, &schema)
}

fn definition(
    ApiResource { group, version, kind, plural, .. }: &ApiResource,
    scope: &str,
    columns: &Value,
    schema: &Value,
) -> CustomResourceDefinition {
    let names = json!({"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "categories": ["purser"]});
    let version = json!({
        "name": version, "served": true, "storage": true,
        "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema},
    });
    let definition = json!({
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": names, "versions": [version]},
    });
    serde_json::from_value(definition).expect("a built-in definition is valid")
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
