//! Lets a replica stop without failing a call.
//!
//! The API server keeps its connections to a pod that has left the Service, and does not retry a
//! call that meets one just being closed. So each connection is ended by an answer, not between two.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::middleware::map_response_with_state;
use axum::response::Response;
use http::HeaderValue;
use http::header::CONNECTION;
use tokio::sync::Notify;
use tokio::time::timeout;

#[derive(Default)]
pub(in crate::cluster_quota) struct ConnectionDrain {
    begun: AtomicBool,
    answered: Notify,
}

impl ConnectionDrain {
    pub(in crate::cluster_quota) fn announce_on(self: &Arc<Self>, routes: Router) -> Router {
        routes.layer(map_response_with_state(self.clone(), announce))
    }

    pub(in crate::cluster_quota) fn begin(&self) {
        self.begun.store(true, Ordering::Relaxed);
    }

    /// Returns once no call has been answered for `quiet`.
    pub(in crate::cluster_quota) async fn await_quiet(&self, quiet: Duration) {
        while timeout(quiet, self.answered.notified()).await.is_ok() {}
    }
}

async fn announce(State(drain): State<Arc<ConnectionDrain>>, mut response: Response) -> Response {
    if drain.begun.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        drain.answered.notify_one();
    }
    response
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use http::Request;
    use tokio::time::{Instant, sleep};
    use tower::ServiceExt;

    use super::*;

    async fn connection_header(drain: &Arc<ConnectionDrain>) -> Option<HeaderValue> {
        let routes = drain.announce_on(Router::new().fallback(async || "admitted"));
        routes.oneshot(Request::new(Body::empty())).await.unwrap().headers_mut().remove(CONNECTION)
    }

    #[tokio::test]
    async fn answers_end_their_connections_once_it_has_begun() {
        let drain = Arc::default();
        assert_eq!(connection_header(&drain).await, None);
        drain.begin();
        assert_eq!(connection_header(&drain).await.unwrap(), "close");
    }

    #[tokio::test(start_paused = true)]
    async fn each_late_call_puts_off_the_end() {
        let (drain, start) = (Arc::<ConnectionDrain>::default(), Instant::now());
        drain.begin();
        let late_calls = async {
            for _ in 0..2 {
                sleep(Duration::from_secs(2)).await;
                connection_header(&drain).await;
            }
        };
        tokio::join!(drain.await_quiet(Duration::from_secs(3)), late_calls);
        assert_eq!(start.elapsed(), Duration::from_secs(7));
    }
}
