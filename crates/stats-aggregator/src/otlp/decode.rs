//! Hands the points of an `ExportMetricsServiceRequest` to a collector. The field numbers are those
//! of `proto/opentelemetry`.

use std::borrow::Cow;

use purser_stats_core::{Collector, Label, Malformed, Period, Point, Source, Value};

use super::wire::{Field, Garbled, fields, fixed64s, for_each};

const CLUSTER_ATTRIBUTE: &str = "k8s.cluster.name";
const MAX_ATTRIBUTES: usize = 128;
/// More than a valid point has, so that the rules can say what is wrong.
const MAX_BUCKETS: usize = 256;
const DELTA: u64 = 1;
const CUMULATIVE: u64 = 2;
const NO_RECORDED_VALUE: u64 = 1;

const GARBLED: Malformed = Malformed::Other("is not valid protobuf");

#[derive(Clone, Copy, PartialEq)]
enum Data {
    Gauge,
    Sum,
    Histogram,
    ExponentialHistogram,
    Summary,
}

/// One point's fields. The buffers serve every point.
#[derive(Default)]
struct Fields<'a> {
    labels: Vec<Label<'a>>,
    bounds: Vec<f64>,
    counts: Vec<u64>,
    start: u64,
    end: u64,
    count: u64,
    /// A number's value, or a histogram's sum.
    number: Option<f64>,
    flags: u64,
}

/// `cluster` is for resources that name none. Returns whether that cluster's Kyverno was heard.
pub(super) fn collect(
    request: &[u8],
    cluster: &str,
    collector: &mut Collector<'_>,
) -> Result<bool, Garbled> {
    let (mut point, mut is_ours) = (Fields::default(), false);
    for_each(request, 1, |resource_metrics| {
        let (mut attributes, mut readable) = (Vec::new(), Ok(()));
        for_each(resource_metrics, 1, |resource| {
            for_each(resource, 1, |pair| {
                readable = readable.and_then(|()| push_label(&mut attributes, pair));
                Ok(())
            })
        })?;
        let named = attributes.iter().find(|(key, _)| *key == CLUSTER_ATTRIBUTE);
        let named = named.map_or(cluster, |(_, name)| name);
        let before = collector.accepted();
        collector.begin_resource(named, &attributes);
        for_each(resource_metrics, 2, |scope_metrics| {
            for_each(scope_metrics, 2, |metric| {
                collect_metric(metric, readable, &mut point, collector)
            })
        })?;
        // A Kyverno that has evaluated nothing yet may have no point of ours to send.
        let is_kyverno =
            attributes.iter().any(|(key, name)| *key == "service.name" && name == "kyverno");
        is_ours |= named == cluster && (is_kyverno || collector.accepted() > before);
        Ok(())
    })?;
    Ok(is_ours)
}

/// A fault of the resource is one of each of its points.
fn collect_metric<'a>(
    metric: &'a [u8],
    resource: Result<(), Malformed>,
    point: &mut Fields<'a>,
    collector: &mut Collector<'_>,
) -> Result<(), Garbled> {
    let (mut name, mut data) = ("", None);
    for field in fields(metric) {
        match field? {
            (1, Field::Bytes(text)) => name = str::from_utf8(text).unwrap_or_default(),
            (5, Field::Bytes(points)) => data = Some((Data::Gauge, points)),
            (7, Field::Bytes(points)) => data = Some((Data::Sum, points)),
            (9, Field::Bytes(points)) => data = Some((Data::Histogram, points)),
            (10, Field::Bytes(points)) => data = Some((Data::ExponentialHistogram, points)),
            (11, Field::Bytes(points)) => data = Some((Data::Summary, points)),
            _ => {}
        }
    }
    let Some((data, points)) = data.filter(|_| Source::KyvernoPush.reads(name)) else {
        return Ok(());
    };
    let temporality = fields(points).try_fold(0, |found, field| match field? {
        (2, Field::Varint(temporality)) => Ok(temporality),
        _ => Ok(found),
    })?;
    for_each(points, 1, |bytes| {
        let read = resource.and_then(|()| point.read(bytes, data));
        match read.and_then(|()| point.as_point(name, data, temporality)) {
            Ok(Some(point)) => collector.add(&point),
            Ok(None) => {}
            Err(problem) => collector.reject(name, problem),
        }
        Ok(())
    })
}

impl<'a> Fields<'a> {
    fn read(&mut self, bytes: &'a [u8], data: Data) -> Result<(), Malformed> {
        (self.start, self.end, self.count, self.number, self.flags) = Default::default();
        self.labels.clear();
        self.bounds.clear();
        self.counts.clear();
        fields(bytes).try_for_each(|field| self.take(field.map_err(|_| GARBLED)?, data))
    }

    fn take(&mut self, (number, field): (u32, Field<'a>), data: Data) -> Result<(), Malformed> {
        use Data::{ExponentialHistogram as Exponential, Gauge, Histogram, Sum};
        let at_most = |taken: usize| {
            Ok::<_, Malformed>(
                fixed64s(field).map_err(|_| GARBLED)?.take(MAX_BUCKETS.saturating_sub(taken)),
            )
        };
        match (data, number, field) {
            (Gauge | Sum, 7, Field::Bytes(pair))
            | (Histogram, 9, Field::Bytes(pair))
            | (Exponential, 1, Field::Bytes(pair)) => push_label(&mut self.labels, pair)?,
            (_, 2, Field::Fixed64(time)) => self.start = time,
            (_, 3, Field::Fixed64(time)) => self.end = time,
            (Gauge | Sum, 4, Field::Fixed64(bits))
            | (Histogram | Exponential, 5, Field::Fixed64(bits)) => {
                self.number = Some(f64::from_bits(bits));
            }
            (Gauge | Sum, 6, Field::Fixed64(bits)) => self.number = Some(bits as i64 as f64),
            (Histogram | Exponential, 4, Field::Fixed64(count)) => self.count = count,
            (Histogram, 6, _) => self.counts.extend(at_most(self.counts.len())?),
            (Histogram, 7, _) => {
                self.bounds.extend(at_most(self.bounds.len())?.map(f64::from_bits))
            }
            (Gauge | Sum, 8, Field::Varint(flags))
            | (Histogram | Exponential, 10, Field::Varint(flags)) => self.flags = flags,
            _ => {}
        }
        Ok(())
    }

    /// `None` for the marker of a series that has gone.
    fn as_point<'p>(
        &'p self,
        metric: &'p str,
        data: Data,
        temporality: u64,
    ) -> Result<Option<Point<'p>>, Malformed> {
        if self.flags & NO_RECORDED_VALUE != 0 {
            return Ok(None);
        }
        let period = match (data, temporality) {
            (Data::Summary, _) => return Err(Malformed::Other("has the wrong type of data")),
            (Data::Gauge, _) | (_, CUMULATIVE) => Period::Since(self.start),
            (_, DELTA) => Period::Between(self.start, self.end),
            _ => return Err(Malformed::Other("is neither cumulative nor a delta")),
        };
        let number = self.number.ok_or(Malformed::Other("has no value or sum"))?;
        let value = match data {
            Data::Gauge | Data::Sum => Value::Number(number),
            _ => {
                let (bounds, counts) = (&self.bounds, &self.counts);
                Value::Histogram { count: self.count, sum: number, bounds, counts }
            }
        };
        Ok(Some(Point { metric, labels: &self.labels, period, value }))
    }
}

fn push_label<'a>(labels: &mut Vec<Label<'a>>, pair: &'a [u8]) -> Result<(), Malformed> {
    if labels.len() == MAX_ATTRIBUTES {
        return Err(Malformed::Other("has more than 128 attributes"));
    }
    let mut label = ("", Cow::Borrowed(""));
    for field in fields(pair) {
        match field.map_err(|_| GARBLED)? {
            (1, Field::Bytes(key)) => label.0 = text(key)?,
            (2, Field::Bytes(any)) => label.1 = any_as_text(any)?,
            _ => {}
        }
    }
    labels.push(label);
    Ok(())
}

fn any_as_text(any: &[u8]) -> Result<Cow<'_, str>, Malformed> {
    Ok(match fields(any).next().transpose().map_err(|_| GARBLED)? {
        Some((1, Field::Bytes(string))) => text(string)?.into(),
        Some((2, Field::Varint(flag))) => if flag == 0 { "false" } else { "true" }.into(),
        // No rule reads the other types, which need only keep series apart.
        _ => any.escape_ascii().take(4096).map(char::from).collect(),
    })
}

fn text(bytes: &[u8]) -> Result<&str, Malformed> {
    str::from_utf8(bytes).map_err(|_| Malformed::Other("an attribute is not UTF-8"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use prost::Message;
    use purser_proto::otlp::{self, any_value, metric, number_data_point};

    use super::*;

    fn decode(request: &[u8]) -> Result<(u64, u64), Garbled> {
        let policies = Default::default();
        let mut collector = Collector::new(Source::KyvernoPush, "", Duration::ZERO, &policies);
        collect(request, "", &mut collector)?;
        let (samples, rejections) = collector.finish();
        Ok((samples.points(), rejections.points))
    }

    fn request() -> Vec<u8> {
        with_attributes(1, 0)
    }

    fn with_attributes(of_point: usize, of_resource: usize) -> Vec<u8> {
        let flag = Some(otlp::AnyValue { value: Some(any_value::Value::BoolValue(true)) });
        let pair = otlp::KeyValue { key: "otel.metric.overflow".into(), value: flag };
        let resource = Some(otlp::Resource { attributes: vec![pair.clone(); of_resource] });
        let point = otlp::NumberDataPoint {
            attributes: vec![pair; of_point],
            start_time_unix_nano: 1,
            value: Some(number_data_point::Value::AsInt(3)),
            ..Default::default()
        };
        let gone = otlp::NumberDataPoint { flags: 1, ..Default::default() };
        let data_points = vec![point, gone, Default::default()];
        let data = Some(metric::Data::Sum(otlp::Sum { data_points, aggregation_temporality: 2 }));
        let metrics = ["kyverno_policy_results", "of_no_use"]
            .map(|name| otlp::Metric { name: name.into(), data: data.clone() });
        let scope_metrics = vec![otlp::ScopeMetrics { metrics: metrics.into() }];
        let resource_metrics = vec![otlp::ResourceMetrics { resource, scope_metrics }];
        otlp::ExportMetricsServiceRequest { resource_metrics }.encode_to_vec()
    }

    #[test]
    fn only_a_malformed_point_of_a_known_instrument_is_rejected() {
        assert_eq!(decode(&request()), Ok((1, 1)));
    }

    #[test]
    fn a_cut_message_is_refused_and_no_changed_byte_adds_a_point() {
        let whole = request();
        for at in 1..whole.len() {
            assert_eq!(decode(&whole[..at]), Err(Garbled));
            for byte in [0, 0x7f, 0xff] {
                let mut changed = whole.clone();
                changed[at] = byte;
                assert!(decode(&changed).map_or(true, |(taken, _)| taken <= 1));
            }
        }
    }

    #[test]
    fn a_point_and_its_resource_each_have_at_most_128_attributes() {
        assert_eq!(decode(&with_attributes(128, 128)), Ok((1, 1)));
        assert_eq!(decode(&with_attributes(129, 128)), Ok((0, 2)));
        assert_eq!(decode(&with_attributes(128, 129)), Ok((0, 3)));
    }
}
