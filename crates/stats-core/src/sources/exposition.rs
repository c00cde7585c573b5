//! Reads the wanted families from Prometheus's text format, and skips the rest cheaply.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::point::{Label, Malformed, Period, Point, Shape, Value, whole};

const UNREADABLE: Malformed = Malformed::Other("a line is not in Prometheus's text format");
const MAX_LABELS: usize = 128;

/// A histogram's lines, which need not be together.
#[derive(Default)]
struct Lines {
    buckets: Vec<(f64, f64)>,
    sum: Option<f64>,
    count: Option<f64>,
    /// A bucket is missing. With other bounds the series would pass for new, and count from zero
    /// again.
    lacks_a_bound: bool,
}

/// Visits each point with its family's name.
pub(super) fn read(
    text: &str,
    shape: impl Fn(&str) -> Option<Shape>,
    mut visit: impl FnMut(&str, Result<Point<'_>, Malformed>),
) {
    let mut histograms = BTreeMap::<_, Lines>::new();
    for (name, rest) in lines(text) {
        if matches!(shape(name), Some(Shape::Counter | Shape::Gauge)) {
            match sample(rest) {
                Some((labels, value)) => {
                    visit(name, Ok(point(name, &labels, Value::Number(value))));
                }
                None => visit(name, Err(UNREADABLE)),
            }
        } else if let Some((family, part)) = name.rsplit_once('_')
            && shape(family) == Some(Shape::Histogram)
        {
            let Some((mut labels, value)) = sample(rest) else {
                visit(family, Err(UNREADABLE));
                continue;
            };
            let bound = labels.iter().position(|(name, _)| *name == "le");
            let bound = bound.and_then(|at| labels.remove(at).1.parse().ok());
            histograms.entry((family, labels)).or_default().add(part, bound, value);
        }
    }
    for ((family, labels), lines) in histograms {
        match lines.finish() {
            Ok((count, sum, bounds, counts)) => {
                let value = Value::Histogram { count, sum, bounds: &bounds, counts: &counts };
                visit(family, Ok(point(family, &labels, value)));
            }
            Err(problem) => visit(family, Err(problem)),
        }
    }
}

/// `process_start_time_seconds`.
pub(super) fn process_start(text: &str) -> Option<f64> {
    let (_, rest) = lines(text).find(|(name, _)| *name == "process_start_time_seconds")?;
    Some(sample(rest)?.1).filter(|seconds| (1.0..1e10).contains(seconds))
}

fn point<'a>(metric: &'a str, labels: &'a [Label<'a>], value: Value<'a>) -> Point<'a> {
    Point { metric, labels, period: Period::Process, value }
}

/// Each line's name, and the rest of it. A comment's name is wanted by nobody.
fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = text.lines().map(str::trim_ascii);
    lines.map(|line| line.split_at(line.find(['{', ' ', '\t']).unwrap_or(line.len())))
}

/// The labels in order, and the value.
fn sample(text: &str) -> Option<(Vec<Label<'_>>, f64)> {
    let (mut labels, mut rest) = (Vec::new(), text.trim_ascii_start());
    if let Some(mut inside) = rest.strip_prefix('{') {
        rest = loop {
            inside = inside.trim_start_matches([',', ' ', '\t']);
            if let Some(after) = inside.strip_prefix('}') {
                break after;
            }
            let (name, after) = inside.split_once('=').filter(|_| labels.len() < MAX_LABELS)?;
            let (value, after) = quoted(after.trim_ascii_start())?;
            labels.push((name.trim_ascii_end().trim_matches('"'), value));
            inside = after;
        };
    }
    labels.sort_unstable();
    Some((labels, rest.split_ascii_whitespace().next()?.parse().ok()?))
}

fn quoted(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let text = text.strip_prefix('"')?;
    let plain = text.find(['"', '\\'])?;
    if let Some(after) = text[plain..].strip_prefix('"') {
        return Some((text[..plain].into(), after));
    }
    let (mut value, mut rest) = (text[..plain].to_owned(), text[plain..].chars());
    loop {
        match rest.next()? {
            '"' => return Some((value.into(), rest.as_str())),
            '\\' => value.push(rest.next().map(|next| if next == 'n' { '\n' } else { next })?),
            other => value.push(other),
        }
    }
}

impl Lines {
    fn add(&mut self, part: &str, bound: Option<f64>, value: f64) {
        match (part, bound) {
            ("bucket", Some(bound)) => self.buckets.push((bound, value)),
            ("bucket", None) => self.lacks_a_bound = true,
            ("sum", _) => self.sum = Some(value),
            ("count", _) => self.count = Some(value),
            _ => {}
        }
    }

    /// The count, the sum, the bounds and what lies between them.
    fn finish(mut self) -> Result<(u64, f64, Vec<f64>, Vec<u64>), Malformed> {
        if self.lacks_a_bound {
            return Err(Malformed::Other("a bucket has no number for le"));
        }
        let (count, sum) =
            self.count.zip(self.sum).ok_or(Malformed::Other("_count or _sum is missing"))?;
        self.buckets.retain(|(bound, _)| *bound != f64::INFINITY);
        self.buckets.sort_by(|(lower, _), (higher, _)| lower.total_cmp(higher));
        let (bounds, running): (Vec<_>, Vec<_>) = self.buckets.into_iter().unzip();
        let mut below = 0.0;
        let counts = running.into_iter().chain([count]).map(|at_most| {
            let within = at_most - std::mem::replace(&mut below, at_most);
            whole(within).map_err(|_| Malformed::Other("the buckets are not running counts"))
        });
        Ok((whole(count)?, sum, bounds, counts.collect::<Result<_, _>>()?))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn points(text: &str) -> Vec<String> {
        let shape = |name: &str| match name {
            "c_count" => Some(Shape::Counter),
            "h" => Some(Shape::Histogram),
            _ => None,
        };
        let mut points = Vec::new();
        read(text, shape, |name, point| {
            points.push(match point {
                Ok(point) => format!("{name} {:?} {:?}", point.labels, point.value),
                Err(problem) => format!("{name}: {problem}"),
            });
        });
        points
    }

    #[test]
    fn labels_are_unescaped_and_sorted_however_the_page_was_saved() {
        let text =
            "c_count { z=\"}\\\"\\n\\\\,\" , \"a.b\"=\"é\",} 1e+03 17\r\n\r\n# c_count 1\nother 2";
        assert_eq!(points(text), [r#"c_count [("a.b", "é"), ("z", "}\"\n\\,")] Number(1000.0)"#]);
    }

    #[test]
    fn a_histograms_lines_become_one_point() {
        let text = "h_count 7\nh_bucket{le=\"+Inf\"} 7\nh_bucket{le=\"1\"} 5\nh_bucket{le=\"5e-1\"} 2\nh_sum 9.5";
        let expected =
            "h [] Histogram { count: 7, sum: 9.5, bounds: [0.5, 1.0], counts: [2, 3, 2] }";
        assert_eq!(points(text), [expected]);
    }

    #[test]
    fn a_bad_line_costs_only_its_own_point() {
        let text = "c_count{a=\"1} 2\nc_count 3\nh_bucket{le=\"1\"} 5\nh_count 4\nh_sum 1\nh_sum{a=\"b\"} 1";
        let expected = [
            "c_count: a line is not in Prometheus's text format",
            "c_count [] Number(3.0)",
            "h: the buckets are not running counts",
            "h: _count or _sum is missing",
        ];
        assert_eq!(points(text), expected);
    }

    #[test]
    fn a_bucket_without_a_bound_rejects_its_histogram_once() {
        for text in ["h_bucket 1", "h_bucket{le=\"x\"} 1\nh_count 1\nh_sum 1"] {
            assert_eq!(points(text), ["h: a bucket has no number for le"]);
        }
    }

    #[test]
    fn a_point_has_at_most_128_labels() {
        let is_read = |count| {
            points(&format!("c_count{{{}}} 1", "a=\"\",".repeat(count)))[0].ends_with("Number(1.0)")
        };
        assert_eq!([128, 129].map(is_read), [true, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_label_value_comes_back(value in "[\"\\\\\n\r{},= #né]{0,12}") {
            let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let expected = format!("c_count [(\"a\", {value:?})] Number(1.0)");
            prop_assert_eq!(points(&format!("c_count{{a=\"{escaped}\"}} 1\n")), [expected]);
        }
    }
}
