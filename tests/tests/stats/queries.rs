//! Get, list, watch and remove.

use purser_proto::stats::v1::{
    GetPolicyStatsRequest, ListPolicyStatsRequest, Order, PolicyFilter, PolicyStat,
    RemovePolicyStatsRequest, WatchPolicyStatsRequest, Window,
};
use tonic::Code;

use crate::{Aggregator, blocked, stat};

async fn pages(aggregator: &Aggregator, mut request: ListPolicyStatsRequest) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    loop {
        let page =
            aggregator.client().list_policy_stats(request.clone()).await.unwrap().into_inner();
        pages.push(page.policies.into_iter().map(|stats| stats.policy).collect());
        if page.next_page_token.is_empty() {
            return pages;
        }
        request.page_token = page.next_page_token;
    }
}

fn named(name_contains: &str) -> Option<PolicyFilter> {
    Some(PolicyFilter { name_contains: name_contains.into(), ..Default::default() })
}

#[tokio::test]
async fn lists_are_sorted_filtered_and_paged() {
    let aggregator = Aggregator::start(&[]).await;
    aggregator
        .record([
            stat("slow", 50),
            stat("idle", 0),
            PolicyStat { engine: "other".into(), ..blocked(stat("mid", 9), "a") },
        ])
        .await;
    aggregator.record(vec![blocked(stat("strict", 1), "b"); 99]).await;
    let sorted = |order: Order| ListPolicyStatsRequest {
        order: order.into(),
        page_size: 3,
        ..Default::default()
    };
    let list = async |request| pages(&aggregator, request).await;

    assert_eq!(list(sorted(Order::Name)).await, [vec!["idle", "mid", "slow"], vec!["strict"]]);
    assert_eq!(list(sorted(Order::Slowest)).await, [vec!["slow", "mid", "strict"], vec!["idle"]]);
    let recent =
        ListPolicyStatsRequest { window: Window::LastHour.into(), ..sorted(Order::MostBlocking) };
    assert_eq!(list(recent.clone()).await, [vec!["strict", "mid", "idle"], vec!["slow"]]);

    assert_eq!(
        list(ListPolicyStatsRequest { filter: named("id"), ..recent.clone() }).await,
        [["mid", "idle"]]
    );
    let engine = Some(PolicyFilter { engine: Some("other".into()), ..Default::default() });
    assert_eq!(list(ListPolicyStatsRequest { filter: engine, ..recent.clone() }).await, [["mid"]]);
    assert_eq!(
        list(ListPolicyStatsRequest { blocked_in_namespace: "b".into(), ..recent.clone() }).await,
        [["strict"]]
    );

    let forged = ListPolicyStatsRequest { page_token: "nonsense".into(), ..recent };
    assert_eq!(
        aggregator.client().list_policy_stats(forged).await.unwrap_err().code(),
        Code::InvalidArgument
    );
}

#[tokio::test]
async fn large_policies_come_in_pages_that_a_default_client_accepts() {
    let aggregator = Aggregator::start(&[]).await;
    for first in (0..300).step_by(100) {
        let rules = |policy| {
            (0..64).map(move |rule| PolicyStat {
                rule: format!("{rule:0256}"),
                ..stat(&format!("{policy:03}"), 1)
            })
        };
        aggregator.record((first..first + 100).flat_map(rules)).await;
    }
    let pages =
        pages(&aggregator, ListPolicyStatsRequest { page_size: 1000, ..Default::default() }).await;
    assert!(pages.len() > 1);
    assert_eq!(pages.concat(), (0..300).map(|policy| format!("{policy:03}")).collect::<Vec<_>>());
}

#[tokio::test]
async fn one_name_in_two_engines_is_two_policies() {
    let aggregator = Aggregator::start(&[]).await;
    aggregator
        .record(["a", "b", "b"].map(|engine| PolicyStat { engine: engine.into(), ..stat("p", 1) }))
        .await;
    assert!(aggregator.get("p").await.unwrap_err().message().contains(r#"["a", "b"]"#));

    let of_b = GetPolicyStatsRequest {
        policy: "p".into(),
        engine: Some("b".into()),
        ..Default::default()
    };
    let stats =
        aggregator.client().get_policy_stats(of_b).await.unwrap().into_inner().stats.unwrap();
    assert_eq!(stats.admission.unwrap().total.unwrap().evaluations(), 2);
}

#[tokio::test]
async fn a_watch_sees_the_present_then_reports_and_removals_and_ends_at_shutdown() {
    let mut aggregator = Aggregator::start(&[]).await;
    aggregator.record([stat("watched-1", 1), stat("other", 1)]).await;
    let request = WatchPolicyStatsRequest { filter: named("watched") };
    let mut events = aggregator.client().watch_policy_stats(request).await.unwrap().into_inner();
    let mut next = async || {
        let event = events.message().await.map_err(|status| status.code())?.unwrap();
        let stats = event.stats.unwrap();
        Ok((
            stats.policy,
            stats.admission.map(|activity| activity.total.unwrap().evaluations()),
            event.removed,
        ))
    };
    assert_eq!(next().await, Ok(("watched-1".into(), Some(1), false)));
    aggregator.record([stat("watched-2", 1), stat("other", 1)]).await;
    assert_eq!(next().await, Ok(("watched-2".into(), Some(1), false)));
    aggregator.record([stat("watched-1", 1)]).await;
    assert_eq!(next().await, Ok(("watched-1".into(), Some(2), false)));

    let removal = RemovePolicyStatsRequest { policy: "watched-1".into(), ..Default::default() };
    aggregator.client().remove_policy_stats(removal.clone()).await.unwrap();
    assert_eq!(next().await, Ok(("watched-1".into(), None, true)));
    assert_eq!(
        aggregator.client().remove_policy_stats(removal).await.unwrap_err().code(),
        Code::NotFound
    );

    let (exit, last) = tokio::join!(aggregator.service.terminate(), next());
    assert!(exit.success());
    assert_eq!(last, Err(Code::Unavailable));
}
