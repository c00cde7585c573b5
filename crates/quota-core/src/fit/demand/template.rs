//! Whether applying a pod template changes the stored one, and so starts a rollout.
//!
//! The stored template has the API server's defaults. Any other difference counts as a change, which
//! asks for more quota and never for less.

use serde::Deserialize;
use serde_json::Value;

use crate::model::Amount;

/// Fields that the API server fills in, with their values as JSON. An empty value stands for any.
const DEFAULTS: [(&str, &str); 23] = [
    ("apiVersion", r#""v1""#),
    ("defaultMode", "420"),
    ("divisor", r#""0""#),
    ("dnsPolicy", r#""ClusterFirst""#),
    ("expirationSeconds", "3600"),
    ("failureThreshold", "3"),
    ("imagePullPolicy", ""),
    ("kubectl.kubernetes.io/restartedAt", ""),
    ("path", r#""/""#),
    ("periodSeconds", "10"),
    ("pod-template-hash", ""),
    ("protocol", r#""TCP""#),
    ("restartPolicy", r#""Always""#),
    ("rollouts-pod-template-hash", ""),
    ("schedulerName", r#""default-scheduler""#),
    ("scheme", r#""HTTP""#),
    ("serviceAccount", ""),
    ("successThreshold", "1"),
    ("terminationGracePeriodSeconds", "30"),
    ("terminationMessagePath", r#""/dev/termination-log""#),
    ("terminationMessagePolicy", r#""File""#),
    ("timeoutSeconds", "1"),
    ("volumeMode", r#""Filesystem""#),
];
/// Fields that are not stored when they are false or zero.
const OMITTED_WHEN_ZERO: [&str; 8] = [
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "initialDelaySeconds",
    "readOnly",
    "stdin",
    "stdinOnce",
    "tty",
];

pub(super) fn is_same(given: &Value, stored: &Value) -> bool {
    !stored.is_null() && matches("", given, stored, false)
}

fn matches(key: &str, given: &Value, stored: &Value, is_quantity: bool) -> bool {
    let is_quantity = is_quantity || matches!(key, "requests" | "limits" | "sizeLimit" | "divisor");
    match (given, stored) {
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let own = given.as_object().into_iter().flatten().map(|it| it.0);
            let others = stored
                .as_object()
                .into_iter()
                .flatten()
                .map(|it| it.0)
                .filter(|it| given.get(it).is_none());
            // `serviceAccount` is the older spelling, and the API server stores both.
            let others = others
                .filter(|it| *it != "serviceAccountName" || given["serviceAccount"] != stored[it]);
            own.chain(others).all(|key| matches(key, &given[key], &stored[key], is_quantity))
        }
        (Value::Array(given), Value::Array(stored)) => {
            given.len() == stored.len()
                && given.iter().zip(stored).all(|(it, stored)| matches(key, it, stored, false))
        }
        (Value::Array(given), Value::Null) => given.is_empty(),
        (Value::Null, _) => {
            let stored = stored.to_string();
            matches!(&*stored, "null" | "\"\"")
                || DEFAULTS.iter().any(|it| it.0 == key && (it.1.is_empty() || it.1 == stored))
        }
        (_, Value::Null) => {
            given == "" || OMITTED_WHEN_ZERO.contains(&key) && (given == false || given == 0)
        }
        _ if is_quantity => {
            let [given, stored] =
                [given, stored].map(|it| Amount::deserialize(it).ok()?.value().ok());
            given.is_some() && given == stored
        }
        _ => given == stored,
    }
}
