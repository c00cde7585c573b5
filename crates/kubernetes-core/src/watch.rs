//! What a list and watch reports, and how far the objects so far can be trusted.

use crate::ObjectKey;

/// One step of listing and watching a kind.
#[derive(Clone, Debug, PartialEq)]
pub enum WatchEvent<T> {
    /// A consistent list begins. It may be abandoned for another before it is done.
    ListStarted,
    /// An object from the list or the watch.
    Applied(T),
    Deleted(ObjectKey),
    /// The list is complete, so whatever it lacked is gone.
    ListDone,
    /// A watch is open, and carries on from the last event.
    Watching,
    /// A list or a watch has failed, and will be tried again.
    Failed(WatchError),
    /// The API server has no such kind, and so no such objects.
    NotInstalled,
}

impl<T> WatchEvent<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> WatchEvent<U> {
        match self {
            Self::ListStarted => WatchEvent::ListStarted,
            Self::Applied(object) => WatchEvent::Applied(change(object)),
            Self::Deleted(key) => WatchEvent::Deleted(key),
            Self::ListDone => WatchEvent::ListDone,
            Self::Watching => WatchEvent::Watching,
            Self::Failed(error) => WatchEvent::Failed(error),
            Self::NotInstalled => WatchEvent::NotInstalled,
        }
    }
}

/// Why a kind cannot be listed or watched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchError {
    pub cause: WatchCause,
    pub message: String,
}

/// The classes of [`WatchError`], few enough to be a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchCause {
    Forbidden,
    NotFound,
    ServerError,
    Unreachable,
}

impl WatchCause {
    pub const ALL: [Self; 4] =
        [Self::Forbidden, Self::NotFound, Self::ServerError, Self::Unreachable];

    pub fn label(self) -> &'static str {
        ["forbidden", "not_found", "server_error", "unreachable"][self as usize]
    }
}

/// Whether the objects that a watch has shown match the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SyncState {
    /// A list is under way, so objects may be missing.
    #[default]
    Loading,
    Synced,
    /// Changes are not arriving. This lasts until a list or a watch works again.
    Stale(WatchError),
    NotInstalled,
}

impl SyncState {
    /// Moves to the state after `event`, and returns whether that is another.
    pub fn advance<T>(&mut self, event: &WatchEvent<T>) -> bool {
        let next = match event {
            WatchEvent::ListDone | WatchEvent::Watching => Self::Synced,
            WatchEvent::Failed(error) => Self::Stale(error.clone()),
            WatchEvent::NotInstalled => Self::NotInstalled,
            WatchEvent::Applied(_) if *self == Self::NotInstalled => Self::Loading,
            _ => return false,
        };
        std::mem::replace(self, next) != *self
    }

    /// Whether the objects are all that exist. A kind that is not installed has none.
    pub fn is_current(&self) -> bool {
        matches!(self, Self::Synced | Self::NotInstalled)
    }

    /// Why the objects are not current, if they are not.
    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Loading => Some("listing"),
            Self::Stale(error) => Some(&error.message),
            Self::Synced | Self::NotInstalled => None,
        }
    }
}
