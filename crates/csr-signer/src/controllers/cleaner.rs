//! Deletes each request when its deadline comes.

use std::time::Duration;

use jiff::Timestamp;
use purser_controller::Failure;
use purser_proto::certs::v1::Outcome;

use super::Controllers;
use crate::audit::{About, Decision};
use crate::client::Written;
use crate::csr::Csr;

/// Timers run on the monotonic clock and deadlines on the wall's, and the two can drift apart.
const LONGEST_TIMER: Duration = Duration::from_hours(1);

impl Controllers<'_> {
    /// How long until the request is next looked at, or `None` if it is to be kept.
    pub(super) fn time_to_live(&self, csr: &Csr) -> Option<Duration> {
        let deadline = csr.history.deadline().filter(|_| self.context.clean_requests)?;
        let left = Duration::try_from(deadline.at.duration_since(Timestamp::now()));
        Some(left.unwrap_or_default().min(LONGEST_TIMER))
    }

    pub(super) async fn clean(&self, name: String) -> Result<(), Failure> {
        let Some(csr) = self.context.request(&name) else { return Ok(()) };
        let (Some(deadline), Some(wait)) = (csr.history.deadline(), self.time_to_live(&csr)) else {
            return Ok(());
        };
        if !wait.is_zero() {
            self.cleaning.add_after(name, wait);
        } else if !csr.deleting && self.context.client.delete(&csr).await? == Written::Yes {
            self.record(&Decision::new(About::csr(&csr), Outcome::Deleted, deadline.reason));
        }
        Ok(())
    }
}
