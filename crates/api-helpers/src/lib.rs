//! What the CLI and the gateway share as callers of purser's APIs: paging, and answers as text.

mod coverage;
mod figures;
mod pages;
mod status;
mod text;
mod times;

pub use coverage::coverage_lines;
pub use figures::*;
pub use pages::{ListRequest, Pages};
pub use status::{HealthLeaseExt, ServiceStateExt, StatusExt};
pub use text::{is_bytes, printable, show_amount};
pub use times::{parse_time, time_text};
