//! What the page's cards share.

use maud::{Markup, html};

/// The most rows that a card shows.
pub(super) const ROWS: usize = 8;

/// What a service said; the other two hold its name.
pub(super) enum Fetched<T> {
    Answer(T),
    NotConnected(&'static str),
    Failed(&'static str, String),
}

impl<T> Fetched<T> {
    pub(super) fn show(&self, answer: impl FnOnce(&T) -> Markup) -> Markup {
        match self {
            Self::Answer(content) => answer(content),
            Self::NotConnected(service) => html! {
                p.empty { "Not connected. Start the gateway with " code { "--" (service) " URL" } "." }
            },
            Self::Failed(service, error) => html! {
                p.problem { strong { (service) " did not answer" } ": " (error) }
            },
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Warning,
    Bad,
    Neutral,
}

impl Tone {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Warning => "warning",
            Self::Bad => "bad",
            Self::Neutral => "neutral",
        }
    }
}

pub(super) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span class={ "badge " (tone.class()) } { (text) } }
}

pub(super) fn more(total: usize, what: &str) -> Markup {
    html! {
        @if total > ROWS { p.more { "and " (count((total - ROWS) as u64)) " more " (what) } }
    }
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
}
