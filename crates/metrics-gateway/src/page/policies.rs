//! The slowest and the most blocking policies.

use maud::{Markup, html};
use purser_api_helpers::{FiguresExt, PrecisionExt, SourceStatusExt, latency_text, seconds};
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{
    Figures, ListPolicyStatsRequest, Order, PolicyFilter, PolicyStats, Precision, SourceStatus,
    Window,
};
use purser_service::Channel;
use tonic::Status;

use super::distribution::{axis, distribution};
use super::parts::{Fetched, ROWS, count};

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
pub(super) enum Period {
    #[default]
    #[serde(rename = "all")]
    All,
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "5m")]
    FiveMinutes,
}

pub(super) struct Rankings {
    slowest: Vec<Ranked>,
    most_blocking: Vec<Ranked>,
    /// What the figures lack.
    warnings: Vec<String>,
}

struct Ranked {
    policy: String,
    /// The policy's engine and cluster.
    origin: String,
    figures: Figures,
}

pub(super) async fn fetch(channel: Channel, period: Period) -> Result<Rankings, Status> {
    let (mut slowest, mut most_blocking, warnings) = tokio::try_join!(
        top(channel.clone(), Order::Slowest, period),
        top(channel.clone(), Order::MostBlocking, period),
        warnings(channel),
    )?;
    slowest.retain(|ranked| ranked.figures.phases().next().is_some());
    most_blocking.retain(|ranked| ranked.figures.blocked() > 0);
    Ok(Rankings { slowest, most_blocking, warnings })
}

async fn warnings(channel: Channel) -> Result<Vec<String>, Status> {
    let filter = PolicyFilter { name_contains: "(overflow)".into(), ..Default::default() };
    let request =
        ListPolicyStatsRequest { filter: Some(filter), totals_only: true, ..Default::default() };
    let page = StatsServiceClient::new(channel).list_policy_stats(request).await?.into_inner();
    let of_engines = page.policies.into_iter().filter(|it| it.overflow && !it.engine.is_empty());
    let overflows = of_engines.filter_map(|PolicyStats { engine, admission, .. }| {
        let lost = count(admission?.total?.evaluations?);
        Some(format!(
            "The metrics of {engine} overflowed, and name no policy for up to {lost} evaluations."
        ))
    });
    let damaged =
        page.damaged.iter().map(|lost| format!("The store is damaged, and has lost {lost}."));
    Ok(page
        .sources
        .iter()
        .filter_map(SourceStatus::warning)
        .chain(overflows)
        .chain(damaged)
        .collect())
}

async fn top(channel: Channel, order: Order, period: Period) -> Result<Vec<Ranked>, Status> {
    let window = match period {
        Period::All => Window::Total,
        Period::Hour => Window::LastHour,
        Period::FiveMinutes => Window::LastFiveMinutes,
    };
    let request = ListPolicyStatsRequest {
        order: order.into(),
        window: window.into(),
        page_size: ROWS as u32,
        ..Default::default()
    };
    let ranked = |PolicyStats { policy, engine, cluster, admission, .. }| {
        let figures = match period {
            Period::All => admission?.total,
            Period::Hour => admission?.last_hour,
            Period::FiveMinutes => admission?.last_five_minutes,
        };
        Some(Ranked {
            policy,
            origin: format!("{engine} {cluster}").trim().into(),
            figures: *figures?,
        })
    };
    let page = StatsServiceClient::new(channel).list_policy_stats(request).await?.into_inner();
    Ok(page.policies.into_iter().filter_map(ranked).collect())
}

pub(super) fn cards(rankings: &Fetched<Rankings>, period: Period) -> Markup {
    let periods = html! {
        @if let Fetched::Answer(_) = rankings {
            nav aria-label="Period" {
                @for (choice, name) in [(Period::FiveMinutes, "5m"), (Period::Hour, "1h"), (Period::All, "all")] {
                    a href={ "?period=" (name) } aria-current=[(choice == period).then_some("true")] { (name) }
                }
            }
        }
    };
    html! {
        section.card #slowest {
            div.title { h2 { "Slowest policies" } (periods) }
            (rankings.show(|it| table(&it.slowest, ["Mean", "Phase p99"], times, "No policy has been timed.")))
        }
        section.card #blocking {
            div.title { h2 { "Most blocking policies" } (periods) }
            (rankings.show(|it| html! {
                @for warning in it.warnings.iter().take(ROWS) { p.problem { (warning) } }
                @let if_empty = if it.warnings.is_empty() { "Nothing has been blocked." } else { "No refusal is known." };
                (table(&it.most_blocking, ["Blocked", "Share"], refusals, if_empty))
            }))
        }
    }
}

/// The mean of an evaluation, and the highest p99 among its phases.
fn times(figures: &Figures) -> [Option<String>; 2] {
    let total: f64 = figures.phases().filter_map(|(_, phase)| phase.sum).map(seconds).sum();
    let mean = per_evaluation(total, figures).map(latency_text);
    let p99s: Option<Vec<_>> = figures.phases().map(|(_, phase)| phase.p99.map(seconds)).collect();
    let p99 = p99s.and_then(|each| each.into_iter().reduce(f64::max)).map(latency_text);
    let is_bound = figures.phases().any(|(_, phase)| phase.buckets.is_some());
    let of_p99 = if is_bound { Precision::AtMost } else { Precision::Exact };
    [mean.map(|mean| figures.precisions().mean().mark(mean)), p99.map(|p99| of_p99.mark(p99))]
}

fn refusals(figures: &Figures) -> [Option<String>; 2] {
    let (blocked, evaluations) =
        (figures.precisions().blocked(), figures.precisions().evaluations());
    let share = per_evaluation(figures.blocked() as f64 * 100.0, figures);
    let share = share.filter(|_| evaluations == Precision::Exact).map(|it| format!("{it:.1}%"));
    [Some(blocked.mark(count(figures.blocked()))), share.map(|share| blocked.mark(share))]
}

fn per_evaluation(amount: f64, figures: &Figures) -> Option<f64> {
    (figures.evaluations() > 0).then(|| amount / figures.evaluations() as f64)
}

fn table(
    policies: &[Ranked],
    headings: [&str; 2],
    cells: fn(&Figures) -> [Option<String>; 2],
    if_empty: &str,
) -> Markup {
    if policies.is_empty() {
        return html! { p.empty { (if_empty) } };
    }
    html! {
        table {
            thead { tr {
                th { "Policy" }
                th.chart { (axis()) }
                @for heading in headings { th.number { (heading) } }
            } }
            tbody { @for Ranked { policy, origin, figures } in policies { tr {
                td { span.name { (policy) } " " span.detail.origin { (origin) } }
                td.chart { (distribution(figures)) }
                @for cell in cells(figures) { td.number { (cell.as_deref().unwrap_or("n/a")) } }
            } } }
        }
        p.legend {
            @for phase in ["mutation", "validation", "generation"] { span class=(phase) { (phase) } }
        }
    }
}
