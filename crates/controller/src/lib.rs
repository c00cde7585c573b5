//! What purser's controllers share: watches, the work queue, leader election and Events.
