//! The `purser_quota_*` families.

use purser_api_helpers::Pages;
use purser_proto::quota::v1::quota_service_client::QuotaServiceClient;
use purser_proto::quota::v1::{CountState, GetStatusRequest, Kind, ListQuotasRequest, Mode, Quota};
use purser_service::Channel;
use tonic::Status;

use crate::exposition::{Family, Labels};

pub(super) async fn collect(channel: Channel) -> Result<Vec<Family>, Status> {
    let mut client = QuotaServiceClient::new(channel.clone());
    let status = client.get_status(GetStatusRequest {}).await?.into_inner();
    if status.mode() == Mode::Off {
        return Ok(Vec::new());
    }
    let mut amounts = amount_families();
    let mut pages =
        Pages::new(channel, ListQuotasRequest { page_size: 1000, ..Default::default() });
    while let Some(page) = pages.next().await? {
        page.quotas.iter().for_each(|quota| add_amounts(&mut amounts, quota));
    }
    Ok(amounts.into_iter().chain(kind_families(&status.kinds)).collect())
}

fn amount_families() -> [Family; 4] {
    [
        Family::gauge("purser_quota_hard", "The limit, in cores, bytes or objects."),
        Family::gauge("purser_quota_used", "The usage on record, which admission goes by."),
        Family::gauge("purser_quota_counted", "What the objects really use."),
        Family::gauge(
            "purser_quota_drift",
            "Used less counted, once they have differed for a while.",
        ),
    ]
}

/// An amount that is unknown gets no series.
fn add_amounts(families: &mut [Family; 4], quota: &Quota) {
    let labels = Labels::new([("namespace", &quota.namespace), ("quota", &quota.name)]);
    for resource in &quota.resources {
        let labels = labels.clone().with("resource", &resource.name);
        let amounts = [&resource.hard, &resource.used, &resource.counted, &resource.drift];
        for (family, amount) in families.iter_mut().zip(amounts) {
            if let Some(amount) = amount {
                family.sample(&labels, amount.value);
            }
        }
    }
}

fn kind_families(kinds: &[Kind]) -> [Family; 2] {
    let mut synced = Family::gauge(
        "purser_quota_kind_synced",
        "Whether a kind that some quota names is being counted.",
    );
    let mut stalled = Family::gauge(
        "purser_quota_kind_stalled",
        "1 for each kind that cannot be read, with the cause.",
    );
    for kind in kinds.iter().filter(|kind| kind.state() != CountState::Untracked) {
        let labels = Labels::new([("kind", &kind.name)]);
        synced.sample(&labels, u8::from(kind.state() == CountState::Synced));
        if kind.state() == CountState::Stalled {
            stalled.sample(&labels.with("cause", &kind.cause), 1);
        }
    }
    [synced, stalled]
}
