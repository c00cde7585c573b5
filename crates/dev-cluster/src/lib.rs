//! A throwaway etcd and kube-apiserver on loopback, for `purser up` and the tests.

mod control_plane;
mod credentials;
mod error;
mod pods;
mod port;
mod process;
mod toolbox;

pub use control_plane::{ControlPlane, Options};
pub use error::Error;
pub use pods::mark_pods_running;
pub use port::Port;
pub use process::Process;
pub use toolbox::{KUBERNETES, Toolbox};
