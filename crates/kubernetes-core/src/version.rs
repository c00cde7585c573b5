//! The version of Kubernetes that an API server runs.

use std::fmt;

/// A minor release, such as 1.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KubernetesVersion(pub u32, pub u32);

impl KubernetesVersion {
    /// The newest release whose rules purser follows.
    pub const NEWEST_KNOWN: Self = Self(1, 37);

    /// Reads the `gitVersion` of `/version`, such as `v1.34.3-eks-473151a`.
    pub fn parse(git_version: &str) -> Option<Self> {
        let mut numbers = git_version.trim_start_matches('v').split(['.', '+', '-']);
        Some(Self(numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    pub fn warning(self) -> Option<String> {
        (self > Self::NEWEST_KNOWN).then(|| {
            format!(
                "Kubernetes {self} is newer than this purser, which follows the rules of {}; \
                 upgrade purser",
                Self::NEWEST_KNOWN
            )
        })
    }
}

impl fmt::Display for KubernetesVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_platforms_version_is_read() {
        for text in ["v1.36.2", "v1.36.2-eks-473151a", "v1.36.0-gke.1", "v1.36.1+k3s1", "1.36+"] {
            assert_eq!(KubernetesVersion::parse(text), Some(KubernetesVersion(1, 36)), "{text}");
        }
        for text in ["", "v1", "one.two", "v1.99999999999"] {
            assert_eq!(KubernetesVersion::parse(text), None, "{text}");
        }
    }

    #[test]
    fn only_an_unknown_release_is_warned_of() {
        assert_eq!(KubernetesVersion(1, 9).warning(), None);
        assert_eq!(KubernetesVersion::NEWEST_KNOWN.warning(), None);
        assert!(KubernetesVersion(2, 0).warning().unwrap().starts_with("Kubernetes 2.0 is newer"));
    }
}
