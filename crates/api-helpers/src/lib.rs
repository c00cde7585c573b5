//! What the CLI and the gateway share as callers of purser's APIs: paging, and answers as text.

mod figures;
mod pages;
mod status;

pub use figures::*;
pub use pages::{ListRequest, Pages};
pub use status::{HealthLeaseExt, StatusExt};
