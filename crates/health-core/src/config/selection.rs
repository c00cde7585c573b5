//! Which objects of a kind are watched.

/// Some objects of a kind; by default all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub namespace: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
}
