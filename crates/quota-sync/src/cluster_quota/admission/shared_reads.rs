//! Lets calls that need the same fresh read share it, so that a burst costs the API server few reads.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cluster_quota::linger::linger;

/// The last read of one key, and when it began.
type Latest<V> = Arc<tokio::sync::Mutex<Option<(Instant, V)>>>;

pub(super) struct SharedReads<K, V> {
    /// Has a key only while some call is reading it.
    by_key: Mutex<HashMap<K, Latest<V>>>,
    last_took: Mutex<Duration>,
}

impl<K, V> Default for SharedReads<K, V> {
    fn default() -> Self {
        Self { by_key: Mutex::default(), last_took: Mutex::default() }
    }
}

struct KindReader<'a, K: Eq + Hash, V> {
    reads: &'a SharedReads<K, V>,
    key: K,
    latest: Latest<V>,
}

impl<K: Eq + Hash, V> Drop for KindReader<'_, K, V> {
    fn drop(&mut self) {
        let mut all = self.reads.by_key.lock();
        // Ours is released under the lock, so the last of several readers sees that it is the last.
        if Arc::strong_count(&std::mem::take(&mut self.latest)) == 2 {
            all.remove(&self.key);
        }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SharedReads<K, V> {
    /// The outcome of a read that began after this call: `read`, or another caller's.
    pub(super) async fn read(&self, key: K, read: impl Future<Output = V>) -> V {
        let asked = Instant::now();
        let (is_alone, latest) = {
            let mut by_key = self.by_key.lock();
            (by_key.is_empty(), by_key.entry(key.clone()).or_default().clone())
        };
        let reader = KindReader { reads: self, key, latest };
        let mut latest = reader.latest.lock().await;
        if let Some((_, value)) = latest.as_ref().filter(|(began, _)| *began > asked) {
            return value.clone();
        }
        if !is_alone {
            let pause = linger(*self.last_took.lock());
            tokio::time::sleep(pause).await;
        }
        let (began, value) = latest.insert((Instant::now(), read.await));
        *self.last_took.lock() = began.elapsed();
        value.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn callers_share_the_next_read_and_never_the_one_under_way() {
        let (reads, count) = (SharedReads::default(), Cell::new(0));
        let read = || {
            reads.read("key", async {
                tokio::task::yield_now().await;
                count.replace(count.get() + 1)
            })
        };
        assert_eq!(futures::future::join_all((0..4).map(|_| read())).await, [0, 1, 1, 1]);
        assert!(reads.by_key.lock().is_empty());
    }
}
