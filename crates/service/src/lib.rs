//! What every purser service shares: flags, logs, listeners, readiness and drain.
