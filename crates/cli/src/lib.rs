//! The purser command.
