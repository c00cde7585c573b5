//! Writes Prometheus's text format.
//!
//! The `prometheus` crate merges label sets that look alike and copies every label at each scrape,
//! so series that users name are written here.

use std::fmt::{Display, Write};

/// One metric's samples. The format wants them together, so each family has its own buffer.
pub(crate) struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    samples: String,
}

/// A label set, escaped once however many samples carry it.
#[derive(Clone, Default)]
pub(crate) struct Labels(String);

impl Labels {
    pub(crate) fn new<const N: usize>(pairs: [(&'static str, &str); N]) -> Self {
        pairs.into_iter().fold(Self::default(), |labels, (name, value)| labels.with(name, value))
    }

    #[must_use]
    pub(crate) fn with(mut self, name: &'static str, value: &str) -> Self {
        let text = &mut self.0;
        text.extend([if text.is_empty() { "" } else { "," }, name, "=\""]);
        for character in value.chars() {
            match character {
                '\\' => text.push_str("\\\\"),
                '"' => text.push_str("\\\""),
                '\n' => text.push_str("\\n"),
                other => text.push(other),
            }
        }
        text.push('"');
        self
    }
}

impl Family {
    pub(crate) fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "counter", help, samples: String::new() }
    }

    pub(crate) fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { kind: "gauge", ..Self::counter(name, help) }
    }

    pub(crate) fn histogram(name: &'static str, help: &'static str) -> Self {
        Self { kind: "histogram", ..Self::counter(name, help) }
    }

    /// `value` is an integer or a finite float.
    pub(crate) fn sample(&mut self, labels: &Labels, value: impl Display) {
        self.line("", labels, None, value);
    }

    /// `buckets` are upper bounds with their cumulative counts, without `+Inf`.
    pub(crate) fn distribution<'a>(
        &mut self,
        labels: &Labels,
        buckets: impl Iterator<Item = (&'a str, u64)>,
        sum: f64,
        count: u64,
    ) {
        for (bound, at_most) in buckets.chain([("+Inf", count)]) {
            self.line("_bucket", labels, Some(bound), at_most);
        }
        self.line("_sum", labels, None, sum);
        self.line("_count", labels, None, count);
    }

    fn line(
        &mut self,
        suffix: &str,
        Labels(labels): &Labels,
        bound: Option<&str>,
        value: impl Display,
    ) {
        let text = &mut self.samples;
        text.extend([self.name, suffix]);
        match bound {
            Some(bound) => text.extend([
                "{",
                labels,
                if labels.is_empty() { "" } else { "," },
                "le=\"",
                bound,
                "\"}",
            ]),
            None if labels.is_empty() => {}
            None => text.extend(["{", labels, "}"]),
        }
        // Writing to a String cannot fail.
        let _ = writeln!(text, " {value}");
    }
}

/// A family with no samples is left out.
pub(crate) fn render(families: impl IntoIterator<Item = Family>) -> String {
    let mut text = String::new();
    for Family { name, kind, help, samples } in
        families.into_iter().filter(|family| !family.samples.is_empty())
    {
        text.extend(["# HELP ", name, " ", help, "\n# TYPE ", name, " ", kind, "\n", &samples]);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_stay_text() {
        let mut family = Family::gauge("m", "Help.");
        family.sample(&Labels::new([("a", "x\"} 1\nfake{b=\"\\"), ("b", "é")]), 2);
        family.sample(&Labels::default(), 0.5);
        let expected = "# HELP m Help.\n# TYPE m gauge\nm{a=\"x\\\"} 1\\nfake{b=\\\"\\\\\",b=\"é\"} 2\nm 0.5\n";
        assert_eq!(render([family, Family::counter("empty", "Help.")]), expected);
    }
}
