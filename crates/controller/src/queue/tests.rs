use std::cell::RefCell;
use std::future::{pending, ready};

use tokio::time::sleep;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn queue_of(keys: impl IntoIterator<Item = u32>) -> Queue<u32> {
    let queue = Queue::new("test", &Metrics::default()).unwrap();
    keys.into_iter().for_each(|key| queue.add(key));
    queue
}

/// Runs the queue for a minute, and lists each run's key and start in milliseconds.
async fn starts(
    queue: &Queue<u32>,
    workers: usize,
    synced: impl Future,
    work: impl AsyncFn(usize) -> Result<(), Failure>,
) -> Vec<(u32, u128)> {
    let (began, starts, shutdown) = (Instant::now(), RefCell::new(Vec::new()), Shutdown::new());
    let run = queue.run(workers, synced, &shutdown, |key| {
        starts.borrow_mut().push((key, began.elapsed().as_millis()));
        work(starts.borrow().len())
    });
    timeout(60 * SECOND, run).await.unwrap_err();
    starts.into_inner()
}

#[tokio::test(start_paused = true)]
async fn workers_start_after_the_sync_and_are_limited() {
    let work = async |_| {
        sleep(SECOND).await;
        Ok(())
    };
    let starts = starts(&queue_of(1..=3), 2, sleep(5 * SECOND), work).await;
    assert_eq!(starts, [(1, 5000), (2, 5000), (3, 6000)]);
}

#[tokio::test(start_paused = true)]
async fn errors_ignorable_errors_and_panics_are_all_retried() {
    let queue = queue_of([7]);
    let work = async |run| match run {
        1 => Err(Failure::new("loud")),
        2 => Err(Failure::ignorable("quiet")),
        3 => panic!("a bug"),
        _ => Ok(()),
    };
    assert_eq!(starts(&queue, 1, ready(()), work).await, [(7, 0), (7, 200), (7, 600), (7, 1400)]);
    let count = |result| queue.0.runs.with_label_values(&[result]).get();
    assert_eq!([count("error"), count("ignorable_error"), count("success")], [2, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_cut_short_is_repeated() {
    let queue = queue_of([1]);
    assert_eq!(starts(&queue, 1, ready(()), async |_| pending().await).await, [(1, 0)]);
    assert_eq!(starts(&queue, 1, ready(()), async |_| Ok(())).await, [(1, 0)]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_finishes_runs_in_flight_and_starts_no_more() {
    let (queue, shutdown, finished) = (queue_of(1..=2), Shutdown::new(), RefCell::new(Vec::new()));
    let work = async |key| {
        shutdown.cancel();
        sleep(SECOND).await;
        finished.borrow_mut().push(key);
        Ok(())
    };
    queue.run(1, ready(()), &shutdown, &work).await;
    assert_eq!(finished.take(), [1]);
}
