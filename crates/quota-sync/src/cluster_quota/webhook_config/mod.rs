//! The ValidatingWebhookConfiguration, and the certificate that it trusts.

mod added_terms;
mod certs;
mod entries;
mod live;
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
pub(super) use self::reconciler::keep_configured;
pub(super) use self::settings::Settings;
pub(super) use self::status::{NotReady, WebhookStatus};
