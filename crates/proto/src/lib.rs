//! The generated types of purser's gRPC APIs.

#[allow(clippy::large_enum_variant, clippy::doc_lazy_continuation)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/packages.rs"));
}

/// The part of OpenTelemetry's protocol that the aggregator reads.
pub use generated::opentelemetry::proto::collector::metrics::v1 as otlp;
pub use generated::purser::*;

/// The encoded `FileDescriptorSet` of all packages, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
