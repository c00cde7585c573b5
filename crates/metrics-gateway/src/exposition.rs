//! Writes Prometheus's text format.
//!
//! The `prometheus` crate merges label sets that look alike and copies every label at each scrape,
//! so series that users name are written here.

use std::fmt::{Display, Write};
use std::sync::Arc;

use crate::compress::{KeptText, Piece};

/// One metric's samples. The format wants them together, so each family has its own buffer.
pub(crate) struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    /// These come before `samples`.
    kept: Vec<Arc<KeptText>>,
    samples: String,
    series: usize,
}

/// Samples that serve for many scrapes.
pub(crate) struct Samples {
    text: Arc<KeptText>,
    series: usize,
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
        if value.contains(['\\', '"', '\n']) {
            text.push_str(&value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
        } else {
            text.push_str(value);
        }
        text.push('"');
        self
    }
}

impl Family {
    pub(crate) fn counter(name: &'static str, help: &'static str) -> Self {
        Self { name, kind: "counter", help, kept: Vec::new(), samples: String::new(), series: 0 }
    }

    pub(crate) fn gauge(name: &'static str, help: &'static str) -> Self {
        Self { kind: "gauge", ..Self::counter(name, help) }
    }

    pub(crate) fn histogram(name: &'static str, help: &'static str) -> Self {
        Self { kind: "histogram", ..Self::counter(name, help) }
    }

    /// `value` is an integer or a finite float.
    pub(crate) fn sample(&mut self, labels: &Labels, value: impl Display) {
        self.line("", labels, value);
    }

    /// `buckets` are upper bounds with their cumulative counts, without `+Inf`.
    pub(crate) fn distribution<'a>(
        &mut self,
        labels: &Labels,
        buckets: impl Iterator<Item = (&'a str, u64)>,
        sum: f64,
        count: u64,
    ) {
        // Most lines of a scrape are these.
        let comma = if labels.0.is_empty() { "" } else { "," };
        let start = [self.name, "_bucket{", &labels.0, comma, "le=\""].concat();
        let mut digits = itoa::Buffer::new();
        for (bound, at_most) in buckets.chain([("+Inf", count)]) {
            self.series += 1;
            for part in [&start, bound, "\"} ", digits.format(at_most), "\n"] {
                self.samples.push_str(part);
            }
        }
        self.line("_sum", labels, sum);
        self.line("_count", labels, count);
    }

    pub(crate) fn keep(self) -> Samples {
        Samples { text: KeptText::new(self.samples).into(), series: self.series }
    }

    pub(crate) fn add_kept(&mut self, samples: &Samples) {
        self.kept.extend((samples.series > 0).then(|| samples.text.clone()));
        self.series += samples.series;
    }

    pub(crate) fn series(&self) -> usize {
        self.series
    }

    /// Keeps the first series, and of a histogram only whole distributions.
    fn truncate(&mut self, most: usize) {
        if self.series <= most {
            return;
        }
        self.samples.insert_str(
            0,
            &String::from_iter(std::mem::take(&mut self.kept).iter().map(|it| it.as_str())),
        );
        let (mut bytes, mut kept) = (0, (0, 0));
        for (count, line) in (1..).zip(self.samples.split_inclusive('\n').take(most)) {
            bytes += line.len();
            if self.kind != "histogram" || line[self.name.len()..].starts_with("_count") {
                kept = (bytes, count);
            }
        }
        self.samples.truncate(kept.0);
        self.series = kept.1;
    }

    fn line(&mut self, suffix: &str, Labels(labels): &Labels, value: impl Display) {
        self.series += 1;
        let text = &mut self.samples;
        text.extend([self.name, suffix]);
        if !labels.is_empty() {
            text.extend(["{", labels, "}"]);
        }
        // Writing to a String cannot fail.
        let _ = writeln!(text, " {value}");
    }
}

/// Cuts the families down to `limit` series in all, and returns how many were cut. Each is due an
/// equal share, and what small ones leave goes to the larger, so the largest pay first.
pub(crate) fn cap(families: &mut [Family], limit: usize) -> usize {
    let mut by_size: Vec<_> = families.iter_mut().collect();
    by_size.sort_by_key(|family| family.series);
    let (mut room, mut cut) = (limit, 0);
    for (sharers, family) in (1..=by_size.len()).rev().zip(by_size) {
        let before = family.series;
        family.truncate(room / sharers);
        room -= family.series;
        cut += before - family.series;
    }
    cut
}

/// The text in pieces, so that megabytes of samples are not copied. An empty family is left out.
pub(crate) fn pieces(families: impl IntoIterator<Item = Family>) -> Vec<Piece> {
    let filled = families.into_iter().filter(|family| family.series > 0);
    let with_heading = |Family { name, kind, help, kept, samples, .. }| {
        let heading = Piece::New(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        [heading].into_iter().chain(kept.into_iter().map(Piece::Kept)).chain([Piece::New(samples)])
    };
    filled.flat_map(with_heading).collect()
}

#[cfg(test)]
pub(crate) fn render(families: impl IntoIterator<Item = Family>) -> String {
    pieces(families).iter().map(Piece::as_str).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_spares_small_families_and_splits_no_histogram() {
        let capped = |limit| {
            let mut families = [Family::histogram("h", ""), Family::gauge("g", "")];
            for name in ["a_count", "b", "c"] {
                let labels = Labels::new([("n", name)]);
                families[0].distribution(&labels, [("1", 0)].into_iter(), 0.0, 0);
                families[1].sample(&labels, 0);
            }
            let cut = cap(&mut families, limit);
            (families.map(|family| family.samples.lines().count()), cut)
        };
        assert_eq!(
            [15, 14, 7, 4].map(capped),
            [([12, 3], 0), ([8, 3], 4), ([4, 3], 8), ([0, 2], 13)]
        );
    }

    #[test]
    fn kept_samples_are_counted_and_cut_like_any() {
        let [mut earlier, mut family] = [(); 2].map(|()| Family::gauge("g", ""));
        (1..3).for_each(|it| earlier.sample(&Labels::default(), it));
        family.add_kept(&earlier.keep());
        family.sample(&Labels::default(), 3);
        assert_eq!(cap(std::slice::from_mut(&mut family), 1), 2);
        assert!(render([family]).ends_with("gauge\ng 1\n"));
    }

    #[test]
    fn label_values_stay_text() {
        let mut family = Family::gauge("m", "Help.");
        family.sample(&Labels::new([("a", "x\"} 1\nfake{b=\"\\"), ("b", "é")]), 2);
        family.sample(&Labels::default(), 0.5);
        let expected = "# HELP m Help.\n# TYPE m gauge\nm{a=\"x\\\"} 1\\nfake{b=\\\"\\\\\",b=\"é\"} 2\nm 0.5\n";
        assert_eq!(render([family, Family::counter("empty", "Help.")]), expected);
    }
}
