//! Under a burst, a read or write waits a moment so that more calls share it.

use std::time::Duration;

/// The API server keeps only 25 idle connections to a webhook. Longer waits answer more calls than
/// that at once, and then cost more in TLS handshakes than they save.
const MAX_LINGER: Duration = Duration::from_millis(10);

/// How long to wait before the next request, given how long the last one took. The wait follows the
/// API server's speed, so it is short unless the API server is busy.
pub(super) fn linger(last_took: Duration) -> Duration {
    (2 * last_took).min(MAX_LINGER)
}
