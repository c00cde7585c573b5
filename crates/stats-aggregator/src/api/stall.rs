//! Takes a limited place away from a client that has stopped reading its stream.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;

use super::error::ApiError;

pub(super) const PATIENCE: Duration = Duration::from_secs(30);

type Answers<T> = BoxStream<'static, Result<T, Status>>;

/// Drops `answers`, and so whatever they hold, when one has waited too long to be taken.
pub(super) fn unless_stalled<T: Send + 'static>(mut answers: Answers<T>) -> Answers<T> {
    let (sender, mut receiver) = mpsc::channel(1);
    let forwarding = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(answer) = answers.next().await {
            if sender.send_timeout(answer, PATIENCE).await.is_err() {
                return Some(Err(ApiError::Stalled.into()));
            }
        }
        None
    }));
    let end = forwarding
        .map(|it| stream::iter(it.unwrap_or_else(|_| Some(Err(ApiError::ShuttingDown.into())))));
    stream::poll_fn(move |context| receiver.poll_recv(context)).chain(end.flatten_stream()).boxed()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_keeps_its_place_and_one_that_stops_loses_it() {
        let place = Arc::new(());
        let mut answers = unless_stalled(stream::repeat(place.clone()).map(|_| Ok(())).boxed());
        for (seconds, holders) in [(29, 2), (29, 2), (31, 1)] {
            answers.next().await.unwrap().unwrap();
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            assert_eq!(Arc::strong_count(&place), holders);
        }
        let rest: Vec<_> = answers.collect().await;
        assert!(matches!(&rest[..], [Ok(()), Err(end)] if end.code() == tonic::Code::Aborted));
    }
}
