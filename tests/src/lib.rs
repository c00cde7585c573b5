//! Drives the real binaries against real Kubernetes programs.
