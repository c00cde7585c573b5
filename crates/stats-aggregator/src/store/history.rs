//! The history, as the rest of the process sees it. Each call is one short turn of the writer.

use std::sync::Arc;

use purser_stats_core::history::{
    Certificate, Coverage, Damage, Delivery, PeriodFigures, Record, RecordKind, Resolution,
    Selection, Watched, Watermark,
};
use purser_stats_core::violations::Sighting;
use purser_stats_core::{Batch, Cause, Corrupt, Micros, PolicyKey, TimeRange};

use super::database::Access;
use super::{Selected, Store, StoreError, UsageReport};

const SIGHTINGS_AT_ONCE: usize = 2000;

impl Store {
    /// Stores them, and after them the times at which their source was read and how far it has come.
    /// What has been stored before is not counted again.
    pub(crate) async fn add_sightings(
        &self,
        mut sightings: Vec<Sighting>,
        watched: Watched,
        progress: Option<Watermark>,
    ) -> Result<(), StoreError> {
        while sightings.len() > SIGHTINGS_AT_ONCE {
            let some = Vec::from_iter(sightings.drain(..SIGHTINGS_AT_ONCE));
            self.run(Access::Write, |state, now| state.add_sightings(some, now)).await?;
        }
        self.run(Access::Write, move |state, now| {
            state.add_sightings(sightings, now)?;
            progress.map(|it| state.set_watermark(it, now)).transpose()?;
            state.watch(watched, now)
        })
        .await
    }

    /// Stores a batch as if it had come at the start of a range, in all of which the aggregator was `running`.
    pub(crate) async fn report_at(
        &self,
        batch: Batch,
        running: Watched,
        range: TimeRange,
    ) -> Result<(), StoreError> {
        self.run(Access::Write, move |state, _| {
            state.report([&batch].into_iter(), range.since)?;
            state.watch(running, range.until)
        })
        .await
    }

    /// Stores that a source is being read now.
    pub(crate) async fn watch(&self, source: Watched) -> Result<(), StoreError> {
        self.run(Access::Write, |state, now| state.watch(source.at(now), now)).await
    }

    pub(crate) async fn level(&self, watermark: Watermark) -> Result<u64, StoreError> {
        let found = self.run(Access::Read, move |state, _| {
            state.records(RecordKind::Watermark, &[watermark.id], Watermark::level_in)
        });
        Ok(found.await?.pop().flatten().map_or(0, |(level, _)| level))
    }

    pub(crate) async fn select<T: Send + 'static>(
        &self,
        selection: Selection,
        decode: fn(&Record) -> Result<T, Corrupt>,
    ) -> Result<Selected<T>, StoreError> {
        self.run(Access::Read, move |state, _| state.select(selection, decode)).await
    }

    /// One policy's periods that overlap a range, earliest first for each cause.
    pub(crate) async fn periods(
        &self,
        key: Arc<PolicyKey>,
        resolution: Resolution,
        range: TimeRange,
    ) -> Result<Vec<PeriodFigures>, StoreError> {
        let ids = Cause::ALL.map(|cause| resolution.ids(&key, cause, range)).concat();
        let found = self.run(Access::Read, move |state, _| {
            state.records(resolution.kind(), &ids, PeriodFigures::decode)
        });
        Ok(found.await?.into_iter().flatten().filter(|it| it.policy == *key).collect())
    }

    /// Brings the periods up to date, so that they hold every acknowledged report.
    pub(crate) async fn fold(&self) -> Result<(), StoreError> {
        self.run(Access::Write, |state, _| state.fold()).await
    }

    pub(crate) async fn cover_figures(
        &self,
        asked: TimeRange,
    ) -> Result<(Coverage, Resolution), StoreError> {
        self.run(Access::Read, move |state, now| state.cover_figures(asked, now)).await
    }

    pub(crate) async fn cover_violations(
        &self,
        asked: TimeRange,
        namespace: Option<String>,
    ) -> Result<Coverage, StoreError> {
        self.run(Access::Read, move |state, now| {
            state.cover_violations(asked, namespace.as_deref(), now)
        })
        .await
    }

    /// Returns how far the cluster's usage is stored.
    pub(crate) async fn add_usage(
        &self,
        report: UsageReport,
    ) -> Result<Option<Micros>, StoreError> {
        self.run(Access::Write, move |state, _| state.add_usage(report)).await
    }

    pub(crate) async fn cover_usage(&self, asked: TimeRange) -> Result<Coverage, StoreError> {
        self.run(Access::Read, move |state, now| state.cover_usage(asked, now)).await
    }

    pub(crate) async fn add_certificates(
        &self,
        delivery: Delivery,
        certificates: Vec<Certificate>,
    ) -> Result<(), StoreError> {
        self.run(Access::Write, move |state, now| {
            state.add_certificates(delivery, certificates, now)
        })
        .await
    }

    /// Why certificates may be missing.
    pub(crate) async fn cover_certificates(&self) -> Result<Vec<String>, StoreError> {
        self.run(Access::Read, |state, now| state.cover_certificates(now)).await
    }

    pub(crate) async fn damage(&self) -> Result<Vec<Damage>, StoreError> {
        self.run(Access::Read, |state, now| state.damage(now)).await
    }

    pub(crate) async fn now(&self) -> Result<Micros, StoreError> {
        self.run(Access::Read, |_, now| Ok(now)).await
    }

    /// Deletes the records that have expired, or that are over their kind's share.
    pub(crate) async fn trim_history(&self) -> Result<(), StoreError> {
        for kind in RecordKind::ALL {
            while self.run(Access::Write, move |state, now| state.expire(kind, now)).await? {}
            self.run(Access::Write, move |state, _| state.trim(kind)).await?;
        }
        // Keeps its metric up to date where nobody asks.
        self.damage().await.map(drop)
    }
}
