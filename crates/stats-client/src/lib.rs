//! Reports policy statistics to purser without ever delaying an admission request.
//!
//! ```no_run
//! use std::time::Duration;
//! use purser_stats_client::{Credentials, Stat, StatsClient};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let channel = Credentials::default().channel(&"127.0.0.1:7070".parse()?)?;
//! let client = StatsClient::builder("my-engine").start(channel);
//!
//! client.record(Stat::new("require-labels").validation_time(Duration::from_millis(3)).blocked(true));
//!
//! client.shutdown(Duration::from_secs(5)).await?;
//! # Ok(())
//! # }
//! ```

mod delivery;
mod stat;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use purser_proto::stats::v1::PolicyStat;
pub use purser_transport::{Channel, Credentials, Error as ChannelError, FileError, Peer};
use tokio::sync::{Semaphore, mpsc};

use crate::delivery::{Delivery, Shared};
pub use crate::stat::{Outcome, Stat};

/// A handle to one background sender. Clones share it.
#[derive(Clone, Debug)]
pub struct StatsClient {
    buffer: mpsc::Sender<PolicyStat>,
    shared: Arc<Shared>,
}

#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    name: String,
    cluster: String,
    capacity: usize,
    linger: Duration,
}

/// Shutdown ran out of time.
#[derive(Debug, thiserror::Error)]
#[error("the aggregator did not acknowledge the last {count} stats in time")]
#[non_exhaustive]
pub struct Unacknowledged {
    pub count: u64,
}

impl Builder {
    /// How many stats may wait for the aggregator, 65,536 by default. More are dropped and counted.
    pub fn capacity(mut self, stats: usize) -> Self {
        self.capacity = stats.clamp(1, Semaphore::MAX_PERMITS);
        self
    }

    /// How long a stat waits for others to share its batch, 200 ms by default.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.linger = linger;
        self
    }

    /// Keeps these stats apart from other clusters'. By default the aggregator's own name is used.
    pub fn cluster(mut self, name: impl Into<String>) -> Self {
        self.cluster = name.into();
        self
    }

    /// Starts the sender on the current tokio runtime. The aggregator need not be up.
    pub fn start(self, channel: impl Into<Channel>) -> StatsClient {
        let (buffer, waiting) = mpsc::channel(self.capacity);
        let shared = Arc::new(Shared::default());
        let delivery = Delivery::new(
            (self.name, self.cluster),
            self.linger,
            channel.into(),
            waiting,
            shared.clone(),
        );
        tokio::spawn(delivery.run());
        StatsClient { buffer, shared }
    }
}

impl StatsClient {
    /// `name` begins the sender id; a random part makes it unique to this client.
    pub fn builder(name: impl Into<String>) -> Builder {
        Builder {
            name: name.into(),
            cluster: String::new(),
            capacity: 65_536,
            linger: Duration::from_millis(200),
        }
    }

    /// Never waits and never fails, on any thread. A stat that is invalid, or that finds the buffer
    /// full or shut down, is counted in [`dropped`](Self::dropped).
    pub fn record(&self, stat: Stat) {
        // One invalid stat would get its whole batch refused.
        let buffered = match stat.check() {
            Ok(()) => self.buffer.try_send(stat.0).is_ok(),
            Err(error) => {
                tracing::debug!(%error, "dropped an invalid stat");
                false
            }
        };
        if !buffered {
            self.shared.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// How many stats the aggregator has acknowledged.
    pub fn delivered(&self) -> u64 {
        self.shared.delivered.load(Ordering::Relaxed)
    }

    /// How many stats were given up on.
    pub fn dropped(&self) -> u64 {
        self.shared.dropped.load(Ordering::Relaxed)
    }

    /// Sends what is buffered, for at most `deadline`, and stops the sender of all clones.
    pub async fn shutdown(&self, deadline: Duration) -> Result<(), Unacknowledged> {
        let shared = &self.shared;
        shared.closing.cancel();
        if tokio::time::timeout(deadline, shared.finished.cancelled()).await.is_err() {
            shared.abandoned.cancel();
            shared.finished.cancelled().await;
        }
        match shared.unacknowledged.load(Ordering::Relaxed) {
            0 => Ok(()),
            count => Err(Unacknowledged { count }),
        }
    }
}
