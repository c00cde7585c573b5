//! The RPCs that need another right, or another code under overload, than their names imply.

use purser_service::{Right, RpcRule, RpcRules};
use tonic::Code;

pub(crate) const RPC_RULES: RpcRules = RpcRules(&[
    needs(Right::Report, "/purser.stats.v1.StatsService/Report"),
    needs(Right::Report, "/purser.stats.v1.StatsService/ReportStream"),
    needs(Right::Report, "/purser.stats.v1.RecordService/ReportUsage"),
    needs(Right::Report, "/purser.stats.v1.RecordService/ReportCertificates"),
    needs(Right::Read, "/purser.stats.v1.BackupService/ExportStore"),
    RpcRule {
        path: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        right: Right::Report,
        // OTLP exporters drop what gets RESOURCE_EXHAUSTED.
        when_busy: Code::Unavailable,
    },
]);

const fn needs(right: Right, path: &'static str) -> RpcRule {
    RpcRule { path, right, when_busy: Code::ResourceExhausted }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_types::FileDescriptorSet;

    use super::*;

    #[test]
    fn only_these_rpcs_need_more_than_reading() {
        let mut found = Vec::new();
        for file in FileDescriptorSet::decode(purser_proto::DESCRIPTORS).unwrap().file {
            for service in &file.service {
                for method in service.method.iter().map(|method| method.name()) {
                    let path = format!("/{}.{}/{method}", file.package(), service.name());
                    let right = RPC_RULES.right(&path).unwrap();
                    found.extend((right != Right::Read).then(|| format!("{right:?}: {method}")));
                }
            }
        }
        found.sort();
        let expected = [
            "Remove: ImportStore",
            "Remove: RemovePolicyStats",
            "Report: Export",
            "Report: Report",
            "Report: ReportCertificates",
            "Report: ReportStream",
            "Report: ReportUsage",
        ];
        assert_eq!(found, expected);
    }
}
