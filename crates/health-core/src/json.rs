use serde_json::Value;

use crate::UnixSeconds;

/// Empty if it is not a string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty if it is not a list.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn time(value: &Value) -> Option<UnixSeconds> {
    Some(value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_second())
}

/// Argo Rollouts writes it as a string.
pub(crate) fn generation(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}
