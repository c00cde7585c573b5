"""Reports policy statistics to purser from Python.

    pip install grpcio-tools
    python -m grpc_tools.protoc -I proto --python_out=. --grpc_python_out=. purser/stats/v1/stats.proto
    PYTHONPATH=. python docs/examples/report.py 127.0.0.1:7070
"""

import sys
import time
import uuid
from datetime import timedelta

import grpc
from purser.stats.v1 import stats_pb2, stats_pb2_grpc

FINAL = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.OUT_OF_RANGE)


class Reporter:
    """Sends batches so that each counts once. Call it off the admission path."""

    def __init__(self, stub: stats_pb2_grpc.StatsServiceStub, name: str) -> None:
        self._stub = stub
        # New at each start, since the sequence starts again.
        self._sender = f"{name}-{uuid.uuid4().hex}"
        self._sequence = 0

    def report(self, stats: list[stats_pb2.PolicyStat], tries: int = 8) -> stats_pb2.ReportResponse:
        self._sequence += 1
        request = stats_pb2.ReportRequest(sender=self._sender, sequence=self._sequence, stats=stats)
        for attempt in range(tries - 1):
            try:
                return self._stub.Report(request, timeout=10)
            except grpc.RpcError as error:
                if error.code() in FINAL:
                    raise
                time.sleep(min(0.1 * 2**attempt, 2))
        return self._stub.Report(request, timeout=10)


def main(address: str) -> None:
    stat = stats_pb2.PolicyStat(
        policy="require-labels",
        engine="python-example",
        validation_time=timedelta(milliseconds=3),
        rules_applied=2,
        blocked=True,
    )
    with grpc.insecure_channel(address) as channel:
        stub = stats_pb2_grpc.StatsServiceStub(channel)
        Reporter(stub, "python-example").report([stat])
        request = stats_pb2.GetPolicyStatsRequest(policy=stat.policy, engine=stat.engine)
        total = stub.GetPolicyStats(request, timeout=10).stats.admission.total
    print(f"{stat.policy}: {total.evaluations} evaluated, {total.blocked} blocked")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7070")
