//! Statistics from unmodified engines, and the aggregator on PostgreSQL.

mod apiserver;
mod engine;
mod gatekeeper;
mod kyverno;
mod otlp;
mod postgres;
mod servers;
mod support;
