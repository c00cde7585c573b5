//! Update graphs in the Cincinnati format.
//!
//! Updates are the versions one edge away; conditional edges do not count. A build such as
//! `v1.34.3+k3s1` falls back to `1.34.3`.

use std::collections::BTreeSet;

use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    #[error("the answer is not an update graph")]
    Malformed(#[from] serde_json::Error),
    #[error("an edge of the update graph leads to node {0}, which does not exist")]
    LooseEdge(usize),
    #[error("version {0} is not in this channel")]
    VersionNotFound(String),
}

#[derive(Deserialize)]
struct Graph {
    nodes: Vec<Node>,
    edges: Vec<(usize, usize)>,
}

#[derive(Deserialize)]
struct Node {
    version: String,
}

/// How many versions are one unconditional edge away from `running`. A leading `v` does not
/// matter, and a vendor's build, such as `v1.34.3+k3s1`, falls back to its release.
pub fn count_updates(graph: &[u8], running: &str) -> Result<usize, GraphError> {
    let Graph { nodes, edges } = serde_json::from_slice(graph)?;
    let versions: Vec<_> = nodes.iter().map(|node| node.version.trim_start_matches('v')).collect();
    let exact = running.trim_start_matches('v');
    let current = [Some(exact), exact.split(['-', '+']).next()]
        .into_iter()
        .flatten()
        .find(|version| versions.contains(version))
        .ok_or_else(|| GraphError::VersionNotFound(running.into()))?;

    let version_at = |index: usize| versions.get(index).ok_or(GraphError::LooseEdge(index));
    let mut targets = BTreeSet::new();
    for (from, to) in edges {
        let (from, to) = (version_at(from)?, version_at(to)?);
        if *from == current && *to != current {
            targets.insert(to);
        }
    }
    Ok(targets.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRAPH: &[u8] =
        br#"{"nodes": [{"version": "1.0.0"}, {"version": "1.1.0"}, {"version": "v2.0.0"}],
        "edges": [[0, 1], [0, 1], [0, 2], [1, 2], [0, 0]], "conditionalEdges": []}"#;

    #[test]
    fn only_direct_and_distinct_targets_count() {
        let counts = ["v1.0.0", "1.1.0+k3s1", "2.0.0"].map(|it| count_updates(GRAPH, it).unwrap());
        assert_eq!(counts, [2, 1, 0]);
    }

    #[test]
    fn what_cannot_be_known_is_not_zero() {
        assert!(matches!(count_updates(GRAPH, "3.0.0"), Err(GraphError::VersionNotFound(_))));
        assert!(matches!(count_updates(b"<html>", "1"), Err(GraphError::Malformed(_))));
        let loose = br#"{"nodes": [{"version": "1"}], "edges": [[0, 9]]}"#;
        assert!(matches!(count_updates(loose, "1"), Err(GraphError::LooseEdge(9))));
    }
}
