//! Figures over time. The drawing stretches to any width, so its labels are outside it.

use std::ops::Range;

use maud::{Markup, html};
use purser_api_helpers::{PrecisionExt, time_text};
use purser_proto::stats::v1::{Coverage, Precision};

use super::page::timestamp;
use super::parts::time;

const MAX_COLUMNS: i64 = 96;
/// In hundredths of the width. The last minute is often not in yet, which is no gap worth drawing.
const NARROWEST_EDGE: f64 = 0.5;

/// The time axis.
pub(super) struct Axis {
    range: Range<i64>,
    /// The length of a column, which is a whole number of the answer's periods.
    step: i64,
    /// Nothing is known of these times, which is not zero.
    gaps: Vec<Range<i64>>,
}

pub(super) struct Series {
    pub(super) name: &'static str,
    pub(super) style: Style,
    pub(super) points: Vec<Point>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Columns,
    Line,
    Limit,
}

pub(super) struct Point {
    pub(super) since: i64,
    pub(super) value: f64,
    pub(super) precision: Precision,
}

impl Axis {
    /// A range that starts at 0 starts where the coverage does.
    pub(super) fn new(asked: Range<i64>, coverage: &Coverage) -> Self {
        let span = |since: Option<prost_types::Timestamp>,
                    until: Option<prost_types::Timestamp>| {
            since.unwrap_or_default().seconds..until.unwrap_or_default().seconds
        };
        let covered = span(coverage.since, coverage.until);
        let start = if asked.start == 0 { covered.start } else { asked.start };
        let (range, period) =
            (start.min(asked.end - 1)..asked.end, coverage.step.map_or(1, |it| it.seconds.max(1)));
        let length = range.end - range.start;
        let edges = [range.start..covered.start, covered.end..range.end];
        let edges = edges
            .into_iter()
            .filter(|it| 100.0 * (it.end - it.start) as f64 / length as f64 >= NARROWEST_EDGE);
        let gaps = edges.chain(coverage.gaps.iter().map(|it| span(it.since, it.until))).collect();
        Self { range, step: period * ((length - 1) / (period * MAX_COLUMNS) + 1), gaps }
    }

    /// One point for each column that has periods, which come in order. `merge` gives a column's value.
    pub(super) fn points<T>(
        &self,
        periods: &[T],
        since: impl Fn(&T) -> Option<prost_types::Timestamp>,
        mut merge: impl FnMut(&[T]) -> Option<(f64, Precision)>,
    ) -> Vec<Point> {
        let start =
            |it: &T| since(it).unwrap_or_default().seconds.div_euclid(self.step) * self.step;
        let point = |column: &[T]| {
            merge(column).map(|(value, precision)| Point {
                since: start(&column[0]),
                value,
                precision,
            })
        };
        periods.chunk_by(|one, other| start(one) == start(other)).filter_map(point).collect()
    }

    /// Each column's sum of its own points and all earlier ones.
    pub(super) fn running_totals(&self, points: &[Point]) -> Vec<Point> {
        let starts = (self.range.start.div_euclid(self.step) * self.step..self.range.end)
            .step_by(self.step as usize);
        let total = |since| {
            let earlier = points.iter().filter(|it| it.since <= since);
            let has_gap = self.gaps.iter().any(|it| it.start < since + self.step);
            Point {
                since,
                value: earlier.map(|it| it.value).sum(),
                precision: if has_gap { Precision::AtLeast } else { Precision::Exact },
            }
        };
        starts.map(total).collect()
    }

    /// The left edge and the width, in hundredths.
    fn place(&self, span: &Range<i64>) -> (f64, f64) {
        let Range { start, end } = self.range;
        let [left, right] = [span.start, span.end]
            .map(|it| 100.0 * (it.clamp(start, end) - start) as f64 / (end - start) as f64);
        (left, right - left)
    }

    /// `show` gives a value as text.
    pub(super) fn draw(&self, all: &[Series], show: impl Fn(f64) -> String) -> Markup {
        let points = || all.iter().flat_map(|it| &it.points);
        let top = points().map(|it| it.value).fold(0.0, f64::max);
        let class = |style| match style {
            Style::Columns => "columns",
            Style::Line => "line",
            Style::Limit => "limit",
        };
        html! {
            figure.chart {
                div.scale { (show(top)) }
                div.plot role="img" aria-label={ (Vec::from_iter(all.iter().map(|it| it.name)).join(" and ")) " over time" } {
                    @for (left, width) in self.gaps.iter().map(|it| self.place(it)) {
                        div.gap style=(format!("left:{left:.2}%;width:{width:.2}%")) title="Not known" {}
                    }
                    @for Series { name, style, points } in all { @for Point { since, value, precision } in points {
                        @let (left, width) = self.place(&(*since..since + self.step));
                        @let height = if *value > 0.0 { 100.0 * value / top } else { 0.0 };
                        @if *value > 0.0 || *style == Style::Limit {
                            div.(class(*style)).bound[*precision != Precision::Exact] style=(format!("left:{left:.2}%;width:{width:.2}%;height:{height:.1}%"))
                                title={ (time_text(Some(timestamp(*since)))) " " (name) ": " (precision.mark(show(*value))) } {}
                        }
                    } }
                }
                div.scale { (time(Some(timestamp(self.range.start)))) (time(Some(timestamp(self.range.end)))) }
                figcaption.legend {
                    @for series in all.iter().filter(|it| !it.points.is_empty()) { span { i.(class(series.style)) {} (series.name) } }
                    @if points().any(|it| it.precision != Precision::Exact) { span { i.columns.bound {} "only a bound" } }
                    @if !self.gaps.is_empty() { span { i.gap {} "not known" } }
                }
            }
        }
    }
}

/// How far a sum of figures can be trusted.
pub(super) fn joint_precision(each: impl Iterator<Item = Precision>) -> Precision {
    each.fold(Precision::Exact, |one, other| match (one, other) {
        (Precision::Exact, it) | (it, Precision::Exact) => it,
        _ if one == other => one,
        _ => Precision::Estimate,
    })
}

#[cfg(test)]
mod tests {
    use purser_proto::stats::v1::Gap;

    use super::*;

    #[test]
    fn periods_merge_into_columns_and_gaps_and_bounds_are_drawn_as_such() {
        let at = |it| Some(timestamp(it));
        let gaps = vec![Gap { since: at(2500), until: at(2600), ..Gap::default() }];
        let step = Some(prost_types::Duration { seconds: 10, nanos: 0 });
        let axis =
            Axis::new(2000..3000, &Coverage { since: at(2200), until: at(2999), step, gaps });
        let periods =
            [(2200, Precision::Exact), (2210, Precision::AtLeast), (2300, Precision::Exact)];
        let points = axis.points(
            &periods,
            |it| at(it.0),
            |it| Some((it.len() as f64, joint_precision(it.iter().map(|it| it.1)))),
        );
        let drawn = axis
            .draw(&[Series { name: "refusals", style: Style::Columns, points }], |it| {
                it.to_string()
            })
            .0;
        for part in [
            r#"class="gap" style="left:0.00%;width:20.00%""#,
            r#"class="gap" style="left:50.00%;width:10.00%""#,
            r#"class="columns bound" style="left:20.00%;width:2.00%;height:100.0%""#,
            r#"class="columns" style="left:30.00%;width:2.00%;height:50.0%""#,
            "refusals: ≥2",
        ] {
            assert!(drawn.contains(part), "{part} in {drawn}");
        }
        assert_eq!(drawn.matches("Not known").count(), 2);
    }
}
