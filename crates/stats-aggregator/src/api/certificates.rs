//! Takes the records of issued certificates, and searches them.

use purser_proto::stats::v1::{
    IssuedCertificate, ListCertificatesRequest, ListCertificatesResponse, ReportCertificatesRequest,
};
use purser_stats_core::history::{Certificate, CertificateFilter, Delivery, RecordKind, Selection};

use super::error::ApiError;
use super::figures::timestamp;
use super::list::page_size;
use super::range;
use super::records::RecordApi;
use super::violations::{page_token, place};

const MAX_REPORTED: usize = 1000;
const MAX_TEXT_BYTES: usize = 1024;
const MAX_NAMES: usize = 100;
/// A page ends once it passes this, or after so many turns of the store.
const PAGE_BYTES: usize = 1 << 20;
const MAX_TURNS: usize = 20;
const ROWS_AT_ONCE: usize = 500;

impl RecordApi {
    pub(super) async fn add_certificates(
        &self,
        request: ReportCertificatesRequest,
    ) -> Result<(), ApiError> {
        let ReportCertificatesRequest {
            sender,
            certificates,
            start_time,
            dropped,
            is_last,
            cluster,
        } = request;
        if !(1..=MAX_TEXT_BYTES).contains(&sender.len()) || certificates.len() > MAX_REPORTED {
            return Err(ApiError::Argument(
                "a report needs a sender of at most 1 KiB, and may have 1000 certificates",
            ));
        }
        let (cluster, started) =
            (self.cluster(&cluster)?, start_time.map_or(i64::MAX, range::micros));
        let certificates = certificates.into_iter().map(|it| stored(it, &cluster)).collect();
        let delivery = Delivery { sender, started, last_heard: 0, dropped, is_complete: is_last };
        Ok(self.store.add_certificates(delivery, certificates).await?)
    }

    pub(super) async fn find_certificates(
        &self,
        request: ListCertificatesRequest,
    ) -> Result<ListCertificatesResponse, ApiError> {
        let ListCertificatesRequest {
            range: asked,
            signer,
            requester,
            text,
            expiring_by,
            page_size: size,
            page_token: token,
        } = request;
        if requester.is_some() && self.store.options.omits_personal_data {
            return Err(ApiError::Argument(
                "requester: is not stored, since the aggregator has --omit-personal-data",
            ));
        }
        let (filter, range) = (
            CertificateFilter { signer, requester, text },
            range::from_message(asked.unwrap_or_default())?,
        );
        let (mut after, kind) = (
            place(&token)?.or(expiring_by.map(|it| (range::micros(it), i64::MAX))),
            RecordKind::Certificate,
        );
        let (mut certificates, mut bytes) = (Vec::new(), 0);
        'page: for _ in 0..MAX_TURNS {
            let selection =
                Selection { kind, by: filter.lookup(), range, after, limit: ROWS_AT_ONCE };
            let selected = self.store.select(selection, Certificate::from_record).await?;
            for (place, certificate) in selected.found {
                if filter.matches(&certificate)
                    && (expiring_by.is_none() || self.is_latest(&certificate).await?)
                {
                    if certificates.len() == page_size(size) || bytes > PAGE_BYTES {
                        break 'page;
                    }
                    bytes +=
                        prost::Message::encoded_len(certificates.push_mut(message(certificate)));
                }
                after = Some(place);
            }
            after = selected.next;
            if after.is_none() {
                break;
            }
        }
        Ok(ListCertificatesResponse {
            certificates,
            next_page_token: page_token(after),
            notes: self.store.cover_certificates().await?,
            damaged: range::damaged(&self.store.damage().await?, kind, range),
        })
    }

    async fn is_latest(&self, certificate: &Certificate) -> Result<bool, ApiError> {
        let renewals = Selection {
            by: Some(certificate.lookup_of_renewals()),
            ..Selection::all(RecordKind::Certificate, 1)
        };
        Ok(self
            .store
            .select(renewals, Certificate::from_record)
            .await?
            .values()
            .all(|it| it.expires <= certificate.expires))
    }
}

fn stored(certificate: IssuedCertificate, cluster: &str) -> Certificate {
    let cut = |text: String| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
    let IssuedCertificate {
        serial,
        subject,
        names,
        requester,
        signer,
        ca,
        issue_time,
        expire_time,
        request,
        namespace,
        ..
    } = certificate;
    let [serial, subject, requester, signer, ca, request, namespace] =
        [serial, subject, requester, signer, ca, request, namespace].map(cut);
    let [issued, expires] = [issue_time, expire_time].map(|it| it.map_or(0, range::micros));
    let names = names.into_iter().take(MAX_NAMES).map(cut).collect();
    Certificate {
        cluster: cluster.into(),
        serial,
        subject,
        names,
        requester,
        signer,
        ca,
        issued,
        expires,
        request,
        namespace,
    }
}

fn message(certificate: Certificate) -> IssuedCertificate {
    let Certificate {
        cluster,
        serial,
        subject,
        names,
        requester,
        signer,
        ca,
        issued,
        expires,
        request,
        namespace,
    } = certificate;
    let [issue_time, expire_time] = [issued, expires].map(|it| Some(timestamp(it)));
    IssuedCertificate {
        serial,
        subject,
        names,
        requester,
        signer,
        ca,
        issue_time,
        expire_time,
        request,
        namespace,
        cluster,
    }
}
