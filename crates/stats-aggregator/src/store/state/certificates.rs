//! Stores issued certificates, together with what their sender has delivered.

use std::collections::BTreeMap;

use purser_stats_core::Micros;
use purser_stats_core::history::{Certificate, Delivery, RecordKind, Selection};

use super::StoreState;
use crate::store::database::DbError;

const MAX_DELIVERIES: usize = 5000;

impl StoreState {
    pub(in crate::store) fn add_certificates(
        &mut self,
        delivery: Delivery,
        mut certificates: Vec<Certificate>,
        now: Micros,
    ) -> Result<(), DbError> {
        if self.options.omits_personal_data {
            certificates.iter_mut().for_each(|it| it.requester.clear());
        }
        // One statement may not write a row twice.
        let records = BTreeMap::from_iter(
            certificates.iter().map(Certificate::to_record).map(|it| (it.id, it)),
        );
        self.put_records(RecordKind::Certificate, &Vec::from_iter(records.into_values()))?;
        let delivery = Delivery { started: delivery.started.min(now), last_heard: now, ..delivery };
        self.put_records(RecordKind::Delivery, &[delivery.to_record()])
    }

    pub(in crate::store) fn cover_certificates(
        &mut self,
        now: Micros,
    ) -> Result<Vec<String>, DbError> {
        let deliveries = self
            .select(Selection::all(RecordKind::Delivery, MAX_DELIVERIES), Delivery::from_record)?;
        let mut notes = Delivery::notes(&Vec::from_iter(deliveries.values()), now);
        let dropped = self.dropped(RecordKind::Certificate, "")?;
        notes.extend(dropped.map(|_| {
            "those that expire first were dropped, to stay within --max-history-size".into()
        }));
        Ok(notes)
    }
}
