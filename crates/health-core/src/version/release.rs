//! One version of a cluster.

use serde_json::Value;

use crate::UnixSeconds;
use crate::json::{text, time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release {
    pub version: String,
    pub image: String,
    /// When it was built.
    pub created: Option<UnixSeconds>,
}

impl Release {
    /// Reads the release from the API server's `/version`.
    pub fn of_api_server(info: &Value) -> Self {
        let (version, created) = (text(&info["gitVersion"]).into(), time(&info["buildDate"]));
        Self { version, image: String::new(), created }
    }

    pub(super) fn read(value: &Value) -> Self {
        let (version, image) = (text(&value["version"]).into(), text(&value["image"]).into());
        Self { version, image, created: None }
    }
}
