//! The accounting rules that differ between versions of Kubernetes.

use purser_kubernetes_core::KubernetesVersion;

use crate::Measure;

/// The default is the rules up to 1.34.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    /// A claim's devices are also charged as the extended resources of their DeviceClass. Before
    /// 1.36, a class has an `extendedResourceName` only where that feature is turned on.
    pub(crate) charges_claims_as_extended_resources: bool,
    /// A resize is charged by the pod's sums, and not container by container.
    pub(crate) compares_pod_sums: bool,
}

impl Rules {
    pub fn of(version: KubernetesVersion) -> Self {
        Self {
            charges_claims_as_extended_resources: version >= KubernetesVersion(1, 35),
            compares_pod_sums: version >= KubernetesVersion(1, 37),
        }
    }

    /// Whether this version of Kubernetes knows the measure's resource name.
    pub fn know(self, measure: &Measure) -> bool {
        self.charges_claims_as_extended_resources || measure.device_class().is_none()
    }
}
