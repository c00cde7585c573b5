use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Far longer than anything needs, so that a loaded machine fails no test.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Tries `check` until it gives `Ok`; panics with its last `Err` if it never does.
pub async fn eventually<T, E: Debug>(what: &str, check: impl AsyncFnMut() -> Result<T, E>) -> T {
    eventually_within(TIMEOUT, what, check).await
}

pub async fn eventually_within<T, E: Debug>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + limit;
    let mut pause = Duration::from_millis(10);
    loop {
        match check().await {
            Ok(value) => return value,
            Err(last) => {
                assert!(Instant::now() < deadline, "waited {limit:?} for {what}; last saw {last:?}")
            }
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}
