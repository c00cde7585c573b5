//! OTLP exports shaped as Kyverno's Go SDK sends them, for sizes that an SDK in Python is too slow for.

use purser_proto::otlp::{self, any_value, metric, number_data_point};

const BOUNDS: [f64; 15] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 25.0, 30.0];

/// One cumulative export of one replica. Replicas differ only in `start`.
pub struct KyvernoExport {
    start: u64,
    pub resource: Vec<(&'static str, &'static str)>,
    pub results: Vec<otlp::NumberDataPoint>,
    pub times: Vec<otlp::HistogramDataPoint>,
}

impl KyvernoExport {
    /// `start` is in nanoseconds since 1970.
    pub fn new(start: u64) -> Self {
        Self { start, resource: vec![("service.name", "kyverno")], results: vec![], times: vec![] }
    }

    /// Adds a classic policy's refusals in each namespace, which took 3 ms each.
    pub fn refused(&mut self, policy: &str, namespaces: impl IntoIterator<Item = (String, u64)>) {
        let mut count = 0;
        let shared = attributes(&[
            ("dry_run", "false"),
            ("policy_background_mode", "true"),
            ("policy_name", policy),
            ("policy_namespace", "-"),
            ("policy_type", "cluster"),
            ("policy_validation_mode", "enforce"),
            ("resource_kind", "Deployment"),
            ("rule_execution_cause", "admission_request"),
            ("rule_name", "autogen-check-required-labels"),
            ("rule_result", "fail"),
            ("rule_type", "validate"),
        ]);
        for (namespace, refusals) in namespaces {
            count += refusals;
            let own =
                [("resource_namespace", &*namespace), ("resource_request_operation", "create")];
            self.results.push(otlp::NumberDataPoint {
                attributes: [shared.clone(), attributes(&own)].concat(),
                start_time_unix_nano: self.start,
                value: Some(number_data_point::Value::AsInt(refusals as i64)),
                ..Default::default()
            });
        }
        self.times.push(otlp::HistogramDataPoint {
            attributes: shared,
            start_time_unix_nano: self.start + 1000,
            count,
            sum: Some(count as f64 * 0.003),
            bucket_counts: [&[count][..], &[0; BOUNDS.len()]].concat(),
            explicit_bounds: BOUNDS.into(),
            ..Default::default()
        });
    }

    /// Adds the point into which the SDK folds a counter's attribute sets past its cap.
    pub fn overflowed(&mut self, count: i64) {
        let value = Some(otlp::AnyValue { value: Some(any_value::Value::BoolValue(true)) });
        self.results.push(otlp::NumberDataPoint {
            attributes: vec![otlp::KeyValue { key: "otel.metric.overflow".into(), value }],
            start_time_unix_nano: self.start,
            value: Some(number_data_point::Value::AsInt(count)),
            ..Default::default()
        });
    }

    pub fn into_request(self) -> otlp::ExportMetricsServiceRequest {
        let aggregation_temporality = otlp::AggregationTemporality::Cumulative.into();
        let results = otlp::Sum { data_points: self.results, aggregation_temporality };
        let times = otlp::Histogram { data_points: self.times, aggregation_temporality };
        let metrics = [
            ("kyverno_policy_results", metric::Data::Sum(results)),
            ("kyverno_policy_execution_duration_seconds", metric::Data::Histogram(times)),
        ];
        let metrics =
            metrics.map(|(name, data)| otlp::Metric { name: name.into(), data: Some(data) });
        let resource_metrics = otlp::ResourceMetrics {
            resource: Some(otlp::Resource { attributes: attributes(&self.resource) }),
            scope_metrics: vec![otlp::ScopeMetrics { metrics: metrics.into() }],
        };
        otlp::ExportMetricsServiceRequest { resource_metrics: vec![resource_metrics] }
    }
}

fn attributes(pairs: &[(&str, &str)]) -> Vec<otlp::KeyValue> {
    let text =
        |value: &str| otlp::AnyValue { value: Some(any_value::Value::StringValue(value.into())) };
    pairs
        .iter()
        .map(|(key, value)| otlp::KeyValue { key: (*key).into(), value: Some(text(value)) })
        .collect()
}
