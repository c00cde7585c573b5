//! Latency distributions as small SVG charts.

use std::ops::Range;

use maud::{Markup, html};
use purser_api_helpers::{FiguresExt, seconds};
use purser_proto::stats::v1::{Buckets, Figures, Histogram, Latency};

/// Every distribution has one axis, so that rows compare: 10 µs to 10 s in fifths of a decade.
const LOWEST_DECADE: f64 = -5.0;
const BINS_PER_DECADE: f64 = 5.0;
const BINS: usize = 30;
const HEIGHT: f64 = 24.0;

/// So many times for each bin of a stretch of the axis.
#[derive(Debug, PartialEq)]
struct Bar {
    bins: Range<usize>,
    density: f64,
    is_bucket: bool,
}

/// The phases' histograms, over each other.
pub(super) fn distribution(figures: &Figures) -> Markup {
    let phases = Vec::from_iter(figures.phases().map(|(name, phase)| (name, bars(phase))));
    let unit = HEIGHT
        / phases.iter().flat_map(|it| &it.1).map(|it| it.density).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        div.distribution {
            svg viewBox={ "0 0 " (BINS) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label="Latency distribution" {
                path.grid d="M5 0V24M15 0V24M25 0V24M0 24H30" {}
                @for (name, bars) in &phases { @for Bar { bins, density, is_bucket } in bars {
                    // A rare slow call is what one looks for, so it must stay visible.
                    @let height = (density * unit).max(1.5);
                    rect.(name).bucket[*is_bucket] x=(bins.start) y=(format!("{:.1}", HEIGHT - height))
                        width=(format!("{:.2}", bins.len() as f64 - 0.15)) height=(format!("{height:.1}")) { title { (name) } }
                } }
            }
            div.axis { span { "100µs" } span { "10ms" } span { "1s" } }
        }
    }
}

fn bars(latency: &Latency) -> Vec<Bar> {
    let all =
        latency.histogram.iter().flat_map(fine).chain(latency.buckets.iter().flat_map(coarse));
    all.filter(|it| it.density > 0.0).collect()
}

fn fine(histogram: &Histogram) -> impl Iterator<Item = Bar> {
    let (mut bins, powers_per_bucket) = ([0.0; BINS], 0.5f64.powi(histogram.scale));
    for (index, count) in (i64::from(histogram.offset)..).zip(&histogram.counts) {
        bins[bin_of(((index as f64 + 0.5) * powers_per_bucket).exp2())] += *count as f64;
    }
    bins.into_iter().enumerate().map(|(bin, density)| Bar {
        bins: bin..bin + 1,
        density,
        is_bucket: false,
    })
}

/// An engine's bucket is one bar over its whole width, since nothing more is known.
fn coarse(buckets: &Buckets) -> Vec<Bar> {
    let ends = buckets.upper_bounds.iter().map(|bound| bin_of(seconds(*bound))).chain([BINS - 1]);
    let mut bars = Vec::<Bar>::new();
    for (last, count) in ends.zip(&buckets.counts) {
        match bars.last_mut() {
            Some(bar) if last < bar.bins.end => {
                bar.density += *count as f64 / bar.bins.len() as f64
            }
            before => {
                let bins = before.map_or(0, |it| it.bins.end)..last + 1;
                bars.push(Bar {
                    density: *count as f64 / bins.len() as f64,
                    bins,
                    is_bucket: true,
                });
            }
        }
    }
    bars
}

/// Times beyond the axis go to its ends.
fn bin_of(seconds: f64) -> usize {
    (((seconds.log10() - LOWEST_DECADE) * BINS_PER_DECADE) as usize).min(BINS - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_lands_under_its_place_on_the_axis() {
        let place = |seconds: f64| {
            let offset = (seconds.log2() * 8.0).floor() as i32;
            let histogram = Some(Histogram { scale: 3, offset, counts: vec![1] });
            bars(&Latency { histogram, ..Latency::default() })[0].bins.start
        };
        assert_eq!([1e-9, 0.00012, 0.012, 1.2, 1e5].map(place), [0, 5, 15, 25, 29]);
    }

    #[test]
    fn a_wide_bucket_is_one_wide_bar() {
        let upper_bounds = vec![prost_types::Duration { seconds: 0, nanos: 5_000_000 }];
        let buckets = Some(Buckets { upper_bounds, counts: vec![14, 32] });
        let expected = [(0..14, 1.0), (14..30, 2.0)].map(|(bins, density)| Bar {
            bins,
            density,
            is_bucket: true,
        });
        assert_eq!(bars(&Latency { buckets, ..Latency::default() }), expected);
    }
}
