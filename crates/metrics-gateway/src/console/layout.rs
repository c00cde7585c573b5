//! What is around every view: the sections, and the choice of a time range.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use purser_api_helpers::printable;

use super::page::timestamp;
use super::parts::time;
use super::url::{ALL, Url};
use crate::cluster_state;

const STYLE: &str = include_str!("style.css");
/// Each with its own path first.
const SECTIONS: [(&str, &[&str]); 8] = [
    ("Overview", &[""]),
    ("Policies", &["policies", "policy"]),
    ("Violations", &["violations"]),
    ("Quotas", &["quotas", "quota"]),
    ("Namespaces", &["namespaces", "namespace"]),
    ("Usage", &["usage"]),
    ("Signers", &["signers", "signer", "requests"]),
    ("Health", &["health", "changes"]),
];
const RANGES: [&str; 6] = ["1h", "6h", "24h", "7d", "30d", ALL];

pub(super) fn document(url: &Url, content: Markup) -> Markup {
    let section = SECTIONS.iter().find(|it| it.1.contains(&url.path)).map_or("", |it| it.0);
    let title = url.given("name").map_or(section.into(), |it| printable(&it));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · purser" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    a.brand href=(url.to("", &[]).href()) { "purser" }
                    nav aria-label="Sections" {
                        @for (name, paths) in SECTIONS {
                            a href=(url.to(paths[0], &[]).href()) aria-current=[(name == section).then_some("page")] { (name) }
                        }
                    }
                }
                div.heading { h1 { (title) } (range_picker(url)) }
                main { (content) }
                footer { "Times are in UTC. As of " (time(Some(timestamp(cluster_state::now())))) " · " a href="metrics" { "metrics" } }
            }
        }
    }
}

fn range_picker(url: &Url) -> Markup {
    let others = url.without(&["since", "until"]);
    html! {
        form.range {
            nav aria-label="Time range" {
                @for range in RANGES {
                    @let is_chosen = range == url.since() && url.get("until").is_empty();
                    a href=(others.with("since", range).href()) aria-current=[is_chosen.then_some("true")] { (range) }
                }
            }
            (others.hidden_inputs())
            label { "From " input name="since" value=(url.since()) title="7d, 02:00 or 2026-01-31 02:00"; }
            label { "to " input name="until" value=(url.get("until")) placeholder="now"; }
            button { "Show" }
        }
    }
}
