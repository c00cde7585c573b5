//! The right that each call needs.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Right {
    Report,
    Read,
    Remove,
}

impl Right {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Report => "report",
            Self::Read => "read",
            Self::Remove => "remove",
        }
    }

    /// `None` for reflection, which every known caller may use, since grpcurl needs it to report.
    pub(super) fn for_rpc(path: &str) -> Option<Self> {
        let (service, method) = path.rsplit_once('/').unwrap_or_default();
        Some(match (service, method) {
            (
                "/grpc.reflection.v1.ServerReflection"
                | "/grpc.reflection.v1alpha.ServerReflection",
                _,
            ) => return None,
            ("/purser.stats.v1.StatsService", "Report" | "ReportStream")
            | ("/opentelemetry.proto.collector.metrics.v1.MetricsService", "Export") => {
                Self::Report
            }
            (_, "ExportStore") => Self::Read,
            _ if ["Get", "List", "Watch", "Explain", "Check"]
                .iter()
                .any(|verb| method.starts_with(verb)) =>
            {
                Self::Read
            }
            // So an RPC that nobody thought about needs the rarest right.
            _ => Self::Remove,
        })
    }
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
            for (service, method) in file
                .service
                .iter()
                .flat_map(|service| service.method.iter().map(move |method| (service, method)))
            {
                let right = Right::for_rpc(&format!(
                    "/{}.{}/{}",
                    file.package(),
                    service.name(),
                    method.name()
                ))
                .unwrap();
                found.extend(
                    (right != Right::Read).then(|| format!("{} {}", right.verb(), method.name())),
                );
            }
        }
        found.sort();
        assert_eq!(
            found,
            [
                "remove ImportStore",
                "remove RemovePolicyStats",
                "report Export",
                "report Report",
                "report ReportStream"
            ]
        );
    }
}
