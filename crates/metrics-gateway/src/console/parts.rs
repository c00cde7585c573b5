//! The small parts that views are made of.

use maud::{Markup, html};
use prost_types::Timestamp;
use purser_api_helpers::{coverage_lines, printable};
use purser_proto::stats::v1::Coverage;

const NEARLY_FULL: f64 = 0.8;

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Warning,
    Bad,
    Neutral,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Neutral => "neutral",
        }
    }
}

pub(super) fn card(id: &str, title: &str, content: Markup) -> Markup {
    html! { section.card #(id) { h2 { (printable(title)) } (content) } }
}

pub(super) fn wide_card(id: &str, title: &str, content: Markup) -> Markup {
    html! { section.card.wide #(id) { @if !title.is_empty() { h2 { (title) } } (content) } }
}

pub(super) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (printable(text)) } }
}

pub(super) fn problem(text: &str) -> Markup {
    html! { @if !text.is_empty() { p.problem { (printable(text)) } } }
}

/// Names with their values. An empty value is left out.
pub(super) fn facts<const N: usize>(facts: [(&str, Markup); N]) -> Markup {
    html! { dl { @for (name, value) in facts { @if !value.0.is_empty() { div { dt { (name) } dd { (value) } } } } } }
}

/// What an answer covers, and what it lacks.
pub(super) fn coverage(
    coverage: Option<&Coverage>,
    notes: &[String],
    damaged: &[String],
) -> Markup {
    html! { @for line in coverage_lines(coverage, notes, damaged) { p.note { (line) } } }
}

/// Whether finding nothing in a range means that there was nothing.
pub(super) fn is_whole(coverage: &Coverage) -> bool {
    coverage.gaps.is_empty() && coverage.since != coverage.until
}

/// Past the limit the scale shrinks, and a mark shows where the limit is.
pub(super) fn meter(fullness: f64) -> Markup {
    let tone = match fullness {
        1.0.. => Tone::Bad,
        NEARLY_FULL.. => Tone::Warning,
        _ => Tone::Good,
    };
    let percent = (fullness * 100.0 + 1e-9).floor();
    html! {
        div class={ "meter " (tone.class()) } {
            div.bar {
                div.within style=(format!("width:{:.1}%", 100.0 * fullness.min(fullness.recip()))) {}
                @if fullness > 1.0 { div.over {} }
            }
            span { @if fullness < 100.0 { (percent) "%" } @else { "over" } }
        }
    }
}

pub(super) fn time(time: Option<Timestamp>) -> Markup {
    let time = time.and_then(|it| jiff::Timestamp::from_second(it.seconds).ok());
    html! { @if let Some(time) = time { time datetime=(time) { (time.strftime("%Y-%m-%d %H:%M")) } } }
}

/// `1,234,567`.
pub(super) fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_at_a_glance() {
        assert_eq!([0, 999, 1000, 1_002_003].map(count), ["0", "999", "1,000", "1,002,003"]);
    }

    #[test]
    fn seventeen_of_eight_is_not_drawn_as_eight_of_eight() {
        let [full, over] = [8.0, 17.0].map(|used| meter(used / 8.0).0);
        assert!(full.contains("width:100.0%") && !full.contains("over"), "{full}");
        assert!(
            ["width:47.1%", "class=\"over\"", "212%"].iter().all(|it| over.contains(it)),
            "{over}"
        );
    }
}
