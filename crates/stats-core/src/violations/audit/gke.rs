//! GKE writes a Cloud Logging entry in place of an audit event, with the annotations as its labels.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::event::{Event, ObjectRef, Status, User};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry {
    insert_id: String,
    timestamp: String,
    labels: Option<BTreeMap<String, String>>,
    proto_payload: Payload,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Payload {
    authentication_info: Authentication,
    /// `GROUP/VERSION/namespaces/NAMESPACE/RESOURCE/NAME`, of which the namespace or the name may lack.
    resource_name: String,
    status: Option<Status>,
    request: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Authentication {
    principal_email: String,
}

impl From<Entry> for Event {
    fn from(Entry { insert_id, timestamp, labels, proto_payload: payload }: Entry) -> Self {
        let path = Vec::from_iter(payload.resource_name.splitn(7, '/'));
        let (group, namespace, rest) = match &path[..] {
            [group, _, "namespaces", namespace, rest @ ..] if !rest.is_empty() => {
                (*group, *namespace, rest)
            }
            [group, _, rest @ ..] => (*group, "", rest),
            _ => ("", "", &[][..]),
        };
        let object_ref = rest.first().map(|resource| ObjectRef {
            api_group: if group == "core" { "" } else { group }.into(),
            resource: (*resource).into(),
            namespace: namespace.into(),
            name: rest.get(1).copied().unwrap_or_default().into(),
        });
        Self {
            audit_id: insert_id,
            user: User { username: payload.authentication_info.principal_email },
            object_ref,
            response_status: payload.status,
            stage_timestamp: timestamp,
            annotations: labels,
            request_object: payload.request,
            ..Self::default()
        }
    }
}
