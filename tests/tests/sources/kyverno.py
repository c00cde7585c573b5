"""Stands in for one Kyverno process: its instruments, through the real OpenTelemetry SDK.

Each line of input is a JSON list of evaluations. They are recorded and pushed, and a line is
printed once that is done. The exporter takes its other settings from OTEL_* variables.
"""

import argparse
import json
import math
import sys

from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from prometheus_client import start_http_server

BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 20, 25, 30]
KINDS = ["policy", "validating_policy", "mutating_policy", "generating_policy"]
# As Kyverno's chart sets it.
DROPPED_FROM_HISTOGRAMS = {"resource_namespace", "resource_request_operation"}


def readers() -> list[MetricReader]:
    parser = argparse.ArgumentParser()
    parser.add_argument("--push", metavar="HOST:PORT")
    parser.add_argument("--serve", metavar="PORT", type=int)
    parser.add_argument("--tls", nargs=2, metavar=("CERT", "KEY"), default=[None, None])
    flags = parser.parse_args()
    found: list[MetricReader] = []
    if flags.push:
        exporter = OTLPMetricExporter(flags.push, insecure=True, timeout=100)
        found.append(PeriodicExportingMetricReader(exporter, export_interval_millis=math.inf))
    if flags.serve:
        found.append(PrometheusMetricReader())
        start_http_server(flags.serve, addr="127.0.0.1", certfile=flags.tls[0], keyfile=flags.tls[1])
    return found


def main() -> None:
    resource = Resource({"service.name": "kyverno", "service.version": "v1.19.0"})
    provider = MeterProvider(readers(), resource, shutdown_on_exit=False)
    meter = provider.get_meter("kyverno")
    results = {kind: meter.create_counter(f"kyverno_{kind}_results") for kind in KINDS}
    times = {
        kind: meter.create_histogram(
            f"kyverno_{kind}_execution_duration_seconds", explicit_bucket_boundaries_advisory=BOUNDS
        )
        for kind in KINDS
    }
    for line in sys.stdin:
        for evaluation in json.loads(line):
            kind, attributes = evaluation["kind"], evaluation["attributes"]
            kept = {key: attributes[key] for key in attributes if key not in DROPPED_FROM_HISTOGRAMS}
            for _ in range(evaluation["times"]):
                results[kind].add(1, attributes)
                times[kind].record(evaluation["seconds"], kept)
        provider.force_flush(timeout_millis=100_000)
        print("done", flush=True)


main()
