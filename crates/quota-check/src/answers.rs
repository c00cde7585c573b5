//! From the core's answers to messages.

use purser_proto::quota::v1::{self, FitVerdict};
use purser_quota_core::Quantity;
use purser_quota_core::fit::{Doubt, Fit};

const MAX_REMARKS: usize = 100;

pub fn quantity(amount: Quantity) -> v1::Quantity {
    v1::Quantity { text: amount.to_string(), value: amount.to_f64() }
}

/// With `accepts_unjudged`, a doubt about an object is only a note. One about the quotas never is.
pub fn fit_response(mut fit: Fit, accepts_unjudged: bool) -> v1::CheckFitResponse {
    let accepted = fit.doubts.extract_if(.., |it| accepts_unjudged && !it.object.is_empty());
    let accepted = Vec::from_iter(
        accepted.map(|it| format!("{} is accepted unjudged: {}", it.object, it.reason)),
    );
    fit.notes.splice(..0, accepted);
    let verdict = match (fit.is_refused(), fit.doubts.is_empty()) {
        (true, _) => FitVerdict::Refused,
        (false, true) => FitVerdict::Fits,
        (false, false) => FitVerdict::CannotTell,
    };
    let limits = fit.lines.iter().map(|line| v1::Fit {
        namespace: line.quota.namespace.to_string(),
        quota: line.quota.name.to_string(),
        resource: line.resource.clone(),
        hard: Some(quantity(line.hard)),
        used: Some(quantity(line.used)),
        requested: Some(quantity(line.requested)),
        excess: Some(quantity(line.excess)),
    });
    let doubts =
        fit.doubts.into_iter().map(|Doubt { object, reason, .. }| v1::Doubt { object, reason });
    v1::CheckFitResponse {
        fits: verdict == FitVerdict::Fits,
        verdict: verdict.into(),
        limits: limits.collect(),
        refusals: abridged(fit.refusals.into_iter().map(|it| it.message).collect(), |it| it),
        doubts: abridged(doubts.collect(), |reason| v1::Doubt { object: String::new(), reason }),
        notes: abridged(fit.notes, |it| it),
    }
}

/// Thousands of like remarks help nobody, and could pass the size of a message.
pub(crate) fn abridged<T>(mut remarks: Vec<T>, remark: impl FnOnce(String) -> T) -> Vec<T> {
    let more = remarks.len().saturating_sub(MAX_REMARKS);
    remarks.truncate(MAX_REMARKS);
    remarks.extend((more > 0).then(|| remark(format!("and {more} more"))));
    remarks
}
