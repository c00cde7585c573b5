//! One Prometheus endpoint for purser and the cluster.
