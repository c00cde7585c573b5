//! One policy over time.

use std::sync::Arc;

use maud::{Markup, html};
use purser_api_helpers::{FiguresExt, PrecisionExt, latency_text, printable, seconds};
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{
    Activity, Figures, GetPolicyStatsRequest, GetPolicyStatsResponse, PolicyStats, Precision,
    RuleFigures,
};

use super::policies::{highest_p99, marked, mean, p99};
use super::violations;
use crate::console::chart::{Axis, Series, Style, joint_precision};
use crate::console::distribution::distribution;
use crate::console::list::{Cell, Table};
use crate::console::page::Page;
use crate::console::parts::{card, count, coverage, facts, wide_card};
use crate::sources::ServiceName;

pub(in crate::console) async fn view(page: Arc<Page>) -> Markup {
    let url = &page.url;
    let request = GetPolicyStatsRequest {
        policy: url.get("name").into(),
        engine: url.given("engine"),
        cluster: url.given("cluster"),
        range: Some(page.range),
    };
    let fetch = |channel| {
        let request = request.clone();
        async move { Ok(StatsServiceClient::new(channel).get_policy_stats(request).await?.into_inner()) }
    };
    let mut all = url.to("violations", &[("policy", url.get("name"))]);
    for (name, value) in
        ["engine", "cluster"].into_iter().filter_map(|it| Some((it, url.given(it)?)))
    {
        all = all.with(name, &value);
    }
    let (answer, violations) =
        tokio::join!(page.ask(ServiceName::Stats, fetch), violations::card(&page, &all));
    html! {
        @match answer {
            Ok(answer) => (cards(&page, answer)),
            Err(problem) => (wide_card("figures", "", problem)),
        }
        (violations)
    }
}

fn cards(
    page: &Page,
    GetPolicyStatsResponse { stats, coverage: covered, notes }: GetPolicyStatsResponse,
) -> Markup {
    let PolicyStats {
        engine,
        cluster,
        admission,
        background_scan,
        standing_violations,
        damaged,
        ..
    } = stats.unwrap_or_default();
    let activity = admission.unwrap_or_default();
    let (total, axis) = (
        activity.total.clone().unwrap_or_default(),
        Axis::new(page.seconds(), &covered.clone().unwrap_or_default()),
    );
    let [evaluations, _, refused, warned, audited, errors, failed_open] =
        total.counts().map(|(_, number, precision)| html! { @if precision.is_available() { (marked(number, precision)) } });
    let summary = facts([
        ("Engine", html! { (printable(&engine)) }),
        ("Cluster", html! { (printable(&cluster)) }),
        ("Evaluations", evaluations),
        ("Refused", refused),
        ("Warned", warned),
        ("Audited", audited),
        ("Errors", errors),
        ("Failed open", failed_open),
        (
            "Background scans",
            html! { @if let Some(it) = background_scan.and_then(|it| it.total) { (marked(it.evaluations(), it.precisions().evaluations())) } },
        ),
        (
            "Objects that violate now",
            html! { @if let Some(it) = standing_violations { (count(it)) } },
        ),
        ("Mean", html! { (mean(&total)) }),
        ("p99", html! { (p99(&total)) }),
        ("Latency", html! { @if total.phases().next().is_some() { (distribution(&total)) } }),
    ]);
    html! {
        (wide_card("figures", "", html! { (summary) (coverage(covered.as_ref(), &notes, &damaged)) }))
        (card("refusals", "Refusals", refusals(&axis, &activity.periods, &total)))
        (card("latency", "Latency", latency(&axis, &activity.periods)))
        (card("namespaces", "Where it refuses", page.personal(|| namespaces(page, &activity))))
        (card("rules", "Rules", rules(&activity)))
    }
}

fn refusals(axis: &Axis, periods: &[Figures], total: &Figures) -> Markup {
    let series = |name, style, wanted: &str| {
        let of = |it: &Figures| {
            it.counts().into_iter().find(|it| it.0 == wanted).filter(|it| it.2.is_available())
        };
        let points = axis.points(
            periods,
            |it| it.since,
            |column| {
                let each = column.iter().map(of).collect::<Option<Vec<_>>>()?;
                Some((
                    each.iter().map(|it| it.1 as f64).sum(),
                    joint_precision(each.iter().map(|it| it.2)),
                ))
                .filter(|it| it.0 > 0.0)
            },
        );
        Series { name, style, points }
    };
    let all = [
        series("refused", Style::Columns, "blocked"),
        series("warned", Style::Line, "warned"),
        series("audited", Style::Limit, "audited"),
    ];
    html! {
        @if total.precisions().blocked().is_available() { (axis.draw(&all, |it| count(it as u64))) }
        @else { p.empty { "No source says what this policy refuses." } }
    }
}

fn latency(axis: &Axis, periods: &[Figures]) -> Markup {
    let mean = |column: &[Figures]| -> Option<(f64, Precision)> {
        let time = column
            .iter()
            .flat_map(|it| it.phases())
            .filter_map(|it| it.1.sum)
            .map(seconds)
            .sum::<f64>();
        let evaluations = column.iter().map(|it| it.evaluations() as f64).sum::<f64>();
        (time > 0.0 && evaluations > 0.0).then(|| {
            (time / evaluations, joint_precision(column.iter().map(|it| it.precisions().mean())))
        })
    };
    let all = [
        Series {
            name: "mean",
            style: Style::Columns,
            points: axis.points(periods, |it| it.since, mean),
        },
        Series {
            name: "highest p99",
            style: Style::Line,
            points: axis.points(periods, |it| it.since, highest_p99),
        },
    ];
    html! {
        @if all.iter().all(|it| it.points.is_empty()) { p.empty { "It was not timed in this range." } }
        @else { (axis.draw(&all, latency_text)) }
    }
}

fn namespaces(page: &Page, activity: &Activity) -> Markup {
    let rows = activity.most_blocked_namespaces.iter().map(|it| {
        let [least, most] = [it.blocked_at_least, it.blocked_at_most].map(count);
        [
            super::namespaces::link(&page.url, &it.namespace),
            Cell::text(if least == most { least } else { format!("{least} to {most}") }),
        ]
    });
    Table {
        headings: ["Namespace", ">Refused"],
        rows: rows.collect(),
        if_empty: "No namespace is known.",
    }
    .render(|_| None)
}

fn rules(activity: &Activity) -> Markup {
    let row = |it: &RuleFigures| {
        [Cell::text(&it.rule), Cell::text(count(it.evaluations)), Cell::text(count(it.blocked))]
    };
    let rows = activity.rules.iter().map(row).collect();
    Table { headings: ["Rule", ">Evaluations", ">Refused"], rows, if_empty: "No rule is named." }
        .render(|_| None)
}
