//! The generated types of purser's gRPC APIs.
