//! The `purser_csr_*` families.

use purser_proto::certs::v1::certs_service_client::CertsServiceClient;
use purser_proto::certs::v1::{GetSummaryRequest, GetSummaryResponse, RotationPhase};
use purser_service::Channel;
use tonic::Status;

use crate::exposition::{Family, Labels};

pub(super) async fn collect(channel: Channel) -> Result<Vec<Family>, Status> {
    let summary = CertsServiceClient::new(channel).get_summary(GetSummaryRequest {}).await?;
    Ok(families(summary.get_ref(), crate::cluster_state::now()))
}

fn families(summary: &GetSummaryResponse, now: i64) -> Vec<Family> {
    let mut requests =
        Family::gauge("purser_csr_requests", "Certificate requests that exist, by state.");
    let mut oldest = Family::gauge(
        "purser_csr_oldest_pending_age_seconds",
        "Age of the oldest request that awaits approval or signing, or zero if none does.",
    );
    let mut decisions = Family::counter(
        "purser_csr_decisions_total",
        "What csr-signer's leader decided, by outcome.",
    );
    let mut ready =
        Family::gauge("purser_csr_ca_ready", "Whether csr-signer can sign for the signer.");
    let mut stale = Family::gauge(
        "purser_csr_ca_stale",
        "Whether the last good CA is in use because its replacement is bad.",
    );
    let mut expiry = Family::gauge(
        "purser_csr_ca_expiration_timestamp_seconds",
        "When the signer's CA expires.",
    );

    for signer in &summary.signers {
        let labels = Labels::new([("signer", &signer.signer_name)]);
        for count in &signer.requests {
            requests.sample(
                &labels.clone().with("state", &label(count.state().as_str_name())),
                count.count,
            );
        }
        oldest.sample(
            &labels,
            signer.oldest_pending_time.map_or(0, |time| (now - time.seconds).max(0)),
        );
        // A standby has not seen the leader's decisions, and unknown is not zero.
        for count in signer.outcomes.iter().filter(|_| summary.leader) {
            decisions.sample(
                &labels.clone().with("outcome", &label(count.outcome().as_str_name())),
                count.count,
            );
        }
        if signer.signs {
            ready.sample(&labels, u8::from(signer.ready));
            stale.sample(&labels, u8::from(signer.ready && !signer.problem.is_empty()));
        }
        if let Some(time) = signer.ca_expire_time {
            expiry.sample(&labels, time.seconds);
        }
    }
    let mut families = vec![requests, oldest, decisions, ready, stale, expiry];
    families.extend(rotations(summary));
    families
}

fn rotations(summary: &GetSummaryResponse) -> [Family; 4] {
    let mut phases = Family::gauge(
        "purser_csr_ca_rotation_phase",
        "1 for the phase that the Signer's CAs are in.",
    );
    let mut next_step = Family::gauge(
        "purser_csr_ca_next_step_timestamp_seconds",
        "When the next step of the Signer's rotation is due.",
    );
    let mut managed =
        Family::gauge("purser_csr_ca_managed", "Whether csr-signer makes the Signer's CAs.");
    let mut published = Family::gauge(
        "purser_csr_trust_published",
        "Whether every trust bundle of the Signer is up to date.",
    );
    for signer in &summary.signers {
        let Some(rotation) = &signer.rotation else { continue };
        let labels = Labels::new([("signer", &signer.signer_name)]);
        for phase in [RotationPhase::Steady, RotationPhase::Publishing, RotationPhase::Retiring] {
            let labels = labels.clone().with("phase", &label(phase.as_str_name()));
            phases.sample(&labels, u8::from(rotation.phase() == phase));
        }
        if let Some(time) = rotation.next_step_time {
            next_step.sample(&labels, time.seconds);
        }
        managed.sample(&labels, u8::from(rotation.managed));
        published.sample(&labels, u8::from(rotation.published));
    }
    [phases, next_step, managed, published]
}

/// `REQUEST_STATE_PENDING` becomes `pending`.
fn label(enum_value: &str) -> String {
    enum_value.rsplit('_').next().unwrap_or_default().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use purser_proto::certs::v1::{Outcome, OutcomeCount, RequestState, SignerSummary, StateCount};

    use super::*;
    use crate::exposition::render;

    fn summary(leader: bool) -> GetSummaryResponse {
        let time = |seconds| Some(prost_types::Timestamp { seconds, nanos: 0 });
        let signing = SignerSummary {
            signer_name: "example.com/a".into(),
            signs: true,
            ready: true,
            ca_expire_time: time(5000),
            oldest_pending_time: time(940),
            requests: vec![StateCount { state: RequestState::Pending.into(), count: 2 }],
            outcomes: vec![OutcomeCount { outcome: Outcome::Issued.into(), count: 7 }],
            ..SignerSummary::default()
        };
        let other = SignerSummary { signer_name: "other".into(), ..SignerSummary::default() };
        GetSummaryResponse { signers: vec![signing, other], leader, start_time: None }
    }

    #[test]
    fn a_summary_becomes_these_series() {
        insta::assert_snapshot!(render(families(&summary(true), 1000)));
    }

    #[test]
    fn a_standby_gives_no_decisions() {
        let text = render(families(&summary(false), 1000));
        assert!(text.contains("purser_csr_requests") && !text.contains("purser_csr_decisions"));
    }
}
