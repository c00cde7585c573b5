//! Latency distributions as small SVG charts.

use maud::{Markup, html};
use purser_api_helpers::{FiguresExt, seconds};
use purser_proto::stats::v1::{Buckets, Figures, Histogram, Latency};

/// Every distribution has one axis, so that rows compare: 10 µs to 10 s in fifths of a decade.
const LOWEST_DECADE: f64 = -5.0;
const BINS_PER_DECADE: f64 = 5.0;
const BINS: usize = 30;
const HEIGHT: f64 = 24.0;

pub(super) fn axis() -> Markup {
    html! { div.axis { span { "100µs" } span { "10ms" } span { "1s" } } }
}

/// The phases' histograms, stacked.
pub(super) fn distribution(figures: &Figures) -> Markup {
    let phases: Vec<_> = figures.phases().map(|(name, phase)| (name, bins(phase))).collect();
    let stack =
        |bin: usize, layers: usize| phases[..layers].iter().map(|it| it.1[bin]).sum::<f64>();
    let unit = HEIGHT / (0..BINS).map(|bin| stack(bin, phases.len())).fold(1.0, f64::max);
    html! {
        svg viewBox={ "0 0 " (BINS) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label="Latency distribution" {
            path.grid d="M5 0V24M15 0V24M25 0V24M0 24H30" {}
            @for (layer, (name, counts)) in phases.iter().enumerate() {
                @for (bin, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
                    // A rare slow call is what one looks for, so it must stay visible.
                    @let height = (count * unit).max(1.5);
                    @let top = HEIGHT - stack(bin, layer) * unit - height;
                    rect class=(name) x=(bin) y=(format!("{top:.1}")) width="0.85" height=(format!("{height:.1}")) {}
                }
            }
        }
    }
}

fn bins(latency: &Latency) -> [f64; BINS] {
    let mut bins = [0.0; BINS];
    latency.histogram.iter().for_each(|histogram| add_fine(&mut bins, histogram));
    latency.buckets.iter().for_each(|buckets| add_coarse(&mut bins, buckets));
    bins
}

fn add_fine(bins: &mut [f64; BINS], histogram: &Histogram) {
    let powers_per_bucket = 0.5f64.powi(histogram.scale);
    for (index, count) in (i64::from(histogram.offset)..).zip(&histogram.counts) {
        bins[bin_of(((index as f64 + 0.5) * powers_per_bucket).exp2())] += *count as f64;
    }
}

/// An engine's bucket is spread evenly over its whole width, since nothing more is known.
fn add_coarse(bins: &mut [f64; BINS], buckets: &Buckets) {
    let ends = buckets.upper_bounds.iter().map(|bound| bin_of(seconds(*bound))).chain([BINS - 1]);
    let mut first = 0;
    for (last, count) in ends.zip(&buckets.counts) {
        let covered = &mut bins[first.min(last)..=last];
        let each = *count as f64 / covered.len() as f64;
        covered.iter_mut().for_each(|bin| *bin += each);
        first = last + 1;
    }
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
            bins(&Latency { histogram, ..Latency::default() }).iter().position(|it| *it == 1.0)
        };
        assert_eq!([1e-9, 0.00012, 0.012, 1.2, 1e5].map(place), [0, 5, 15, 25, 29].map(Some));
    }

    #[test]
    fn a_wide_bucket_is_drawn_wide() {
        let upper_bounds = vec![prost_types::Duration { seconds: 0, nanos: 5_000_000 }];
        let buckets = Some(Buckets { upper_bounds, counts: vec![14, 32] });
        let bins = bins(&Latency { buckets, ..Latency::default() });
        assert_eq!((&bins[..14], &bins[14..]), (&[1.0; 14][..], &[2.0; 16][..]));
    }
}
