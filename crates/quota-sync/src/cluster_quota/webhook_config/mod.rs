//! The webhook configurations, and the certificate that they trust.

mod added_terms;
mod certs;
mod entries;
mod live;
mod mutating;
mod per_quota;
mod plan;
mod probe;
mod reconciler;
mod repairs;
mod rules;
mod settings;
mod shared;
mod status;
mod upgrade;

pub(super) use self::certs::{Pair, SECRET_NAME, serving_pair};
pub(crate) use self::entries::ENTRY_SUFFIX;
pub(super) use self::mutating::may_patch_pods;
pub(super) use self::reconciler::keep_configured;
pub(super) use self::settings::Settings;
pub use self::settings::turn_off;
pub(super) use self::status::{NotReady, WebhookStatus};
