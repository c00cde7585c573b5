//! One pass over all of a source's processes.

/// How one collection of all of a source's processes went.
pub(super) struct SourceRound {
    pub(super) expected: usize,
    pub(super) reached: usize,
    pub(super) problem: Option<String>,
}

impl SourceRound {
    pub(super) const WHOLE: Self = Self { expected: 1, reached: 1, problem: None };

    pub(super) fn failed(problem: String) -> Self {
        Self { expected: 1, reached: 0, problem: Some(problem) }
    }
}

pub(super) fn host_and_port(host: &str, port: i32) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
