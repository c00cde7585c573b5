//! The right that each RPC needs, and the code with which it is refused under overload.

use tonic::Code;

pub(crate) const REFLECTION_SERVICES: [&str; 2] =
    ["grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Right {
    Report,
    Read,
    Remove,
}

impl Right {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Report => "report",
            Self::Read => "read",
            Self::Remove => "remove",
        }
    }
}

/// An RPC for which the defaults of [`RpcRules`] are wrong.
pub struct RpcRule {
    /// `/package.Service/Method`.
    pub path: &'static str,
    pub right: Right,
    pub when_busy: Code,
}

/// By default a method named for reading needs the right to read, and any other the rarest right.
#[derive(Clone, Copy, Default)]
pub struct RpcRules(pub &'static [RpcRule]);

impl RpcRules {
    /// `None` for reflection, which every known caller may use, since grpcurl needs it to report.
    pub fn right(self, path: &str) -> Option<Right> {
        const READING: [&str; 5] = ["Get", "List", "Watch", "Explain", "Check"];
        let (service, method) = path.rsplit_once('/').unwrap_or_default();
        match self.find(path) {
            Some(rule) => Some(rule.right),
            None if REFLECTION_SERVICES.iter().any(|it| service.strip_prefix('/') == Some(it)) => {
                None
            }
            None if READING.iter().any(|verb| method.starts_with(verb)) => Some(Right::Read),
            None => Some(Right::Remove),
        }
    }

    pub(crate) fn when_busy(self, path: &str) -> Code {
        self.find(path).map_or(Code::ResourceExhausted, |rule| rule.when_busy)
    }

    fn find(self, path: &str) -> Option<&'static RpcRule> {
        self.0.iter().find(|rule| rule.path == path)
    }
}
