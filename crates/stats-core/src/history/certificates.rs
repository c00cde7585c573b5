//! Issued certificates, and whether every signer has delivered its records.

use prost::Message;

use super::{Lookup, Record, RecordKind, Watched, tag, timed_id};
use crate::{Corrupt, MINUTE, Micros, SECOND, TimeRange};

/// A sender calls every 30 s.
const SILENT_AFTER: Micros = 90 * SECOND;
const MAX_NOTES: usize = 10;

#[derive(Clone, PartialEq, Message)]
pub struct Certificate {
    #[prost(string, tag = "1")]
    pub cluster: String,
    #[prost(string, tag = "2")]
    pub serial: String,
    #[prost(string, tag = "3")]
    pub subject: String,
    #[prost(string, repeated, tag = "4")]
    pub names: Vec<String>,
    #[prost(string, tag = "5")]
    pub requester: String,
    #[prost(string, tag = "6")]
    pub signer: String,
    #[prost(string, tag = "7")]
    pub ca: String,
    #[prost(int64, tag = "8")]
    pub issued: Micros,
    #[prost(int64, tag = "9")]
    pub expires: Micros,
    #[prost(string, tag = "10")]
    pub request: String,
    #[prost(string, tag = "11")]
    pub namespace: String,
}

#[derive(Debug, Default)]
pub struct CertificateFilter {
    pub signer: Option<String>,
    pub requester: Option<String>,
    pub text: Option<String>,
}

/// One run of one signer.
#[derive(Clone, PartialEq, Message)]
pub struct Delivery {
    #[prost(string, tag = "1")]
    pub sender: String,
    #[prost(int64, tag = "2")]
    pub started: Micros,
    #[prost(int64, tag = "3")]
    pub last_heard: Micros,
    #[prost(uint64, tag = "4")]
    pub dropped: u64,
    /// It stopped with everything delivered.
    #[prost(bool, tag = "5")]
    pub is_complete: bool,
}

impl Certificate {
    /// What a certificate shares with the one that renews it.
    pub fn identity(&self) -> i64 {
        let mut names = Vec::from_iter(self.names.iter().map(String::as_str));
        names.sort_unstable();
        tag(&[&[&*self.cluster, &self.signer, &self.subject], &*names].concat())
    }

    pub fn lookup_of_renewals(&self) -> Lookup {
        Lookup::Tag(0, self.identity())
    }

    pub fn from_record(record: &Record) -> Result<Self, Corrupt> {
        Ok(Self::decode(&*record.value)?)
    }

    pub fn to_record(&self) -> Record {
        let id =
            timed_id(self.issued.div_euclid(MINUTE), tag(&[&self.cluster, &self.ca, &self.serial]));
        let record = Record::new(RecordKind::Certificate, id, self.expires, self.encode_to_vec());
        let (owner, tags) =
            (tag(&[&self.signer]), [self.identity(), tag(&[&self.requester]), 0, 0]);
        Record { first: self.issued.min(self.expires), owner, tags, ..record }
    }
}

impl CertificateFilter {
    pub fn lookup(&self) -> Option<Lookup> {
        let by_requester = self.requester.as_ref().map(|it| Lookup::Tag(1, tag(&[it])));
        by_requester.or(self.signer.as_ref().map(|it| Lookup::Owner(tag(&[it]))))
    }

    pub fn matches(&self, certificate: &Certificate) -> bool {
        let Certificate { serial, subject, names, request, signer, requester, .. } = certificate;
        let has = |text: &String| {
            // Tools print a serial in either case, and with or without colons.
            let digits = |it: &str| it.replace(':', "").to_lowercase();
            [subject, request].into_iter().chain(names).any(|it| it.contains(text))
                || digits(serial).contains(&digits(text))
        };
        self.signer.as_ref().is_none_or(|it| it == signer)
            && self.requester.as_ref().is_none_or(|it| it == requester)
            && self.text.as_ref().is_none_or(has)
    }
}

impl Delivery {
    pub fn from_record(record: &Record) -> Result<Self, Corrupt> {
        Ok(Self::decode(&*record.value)?)
    }

    pub fn to_record(&self) -> Record {
        Record::new(
            RecordKind::Delivery,
            tag(&[&self.sender]),
            self.last_heard,
            self.encode_to_vec(),
        )
    }

    /// Why certificates may be missing, the latest cause first.
    pub fn notes(all: &[Self], now: Micros) -> Vec<String> {
        let time = |it: Micros| jiff::Timestamp::from_second(it / SECOND).unwrap_or_default();
        let Some(first) = all.iter().map(|it| it.started).min() else {
            return vec!["no csr-signer has reported here; give it --stats-aggregator".into()];
        };
        let (mut running, mut notes) = (Watched::new("", "", SILENT_AFTER), Vec::new());
        for Self { started, last_heard, dropped, is_complete, .. } in all {
            running.add_range(TimeRange { since: *started, until: *last_heard });
            let [since, until] = [*started, *last_heard].map(time);
            notes.extend((*dropped > 0).then(|| (*last_heard, format!("{dropped} records of certificates issued from {since} to {until} could not be delivered"))));
            let is_lost = !is_complete && last_heard + SILENT_AFTER < now;
            notes.extend(is_lost.then(|| {
                (
                    *last_heard,
                    format!(
                        "a csr-signer fell silent at {until}, and may have left records undelivered"
                    ),
                )
            }));
        }
        let gaps = running.gaps(TimeRange { since: first, until: now });
        notes.extend(gaps.iter().map(|it| {
            (
                it.until,
                format!("no csr-signer reported from {} to {}", time(it.since), time(it.until)),
            )
        }));
        notes.sort_by_key(|it| std::cmp::Reverse(it.0));
        let more = (notes.len() > MAX_NOTES)
            .then(|| format!("and {} more such times", notes.len() - MAX_NOTES));
        notes.into_iter().take(MAX_NOTES).map(|it| it.1).chain(more).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_signer_that_dropped_records_or_fell_silent_gets_a_note() {
        let run = |started, last_heard, dropped, is_complete| Delivery {
            sender: String::new(),
            started: started * MINUTE,
            last_heard: last_heard * MINUTE,
            dropped,
            is_complete,
        };
        let notes = |all: &[Delivery]| Delivery::notes(all, 60 * MINUTE).join("; ");
        assert_eq!(notes(&[run(0, 30, 0, true), run(31, 59, 0, false)]), "");
        assert!(notes(&[]).contains("no csr-signer has reported"));
        assert!(notes(&[run(0, 60, 7, false)]).starts_with("7 records"));
        assert!(
            notes(&[run(0, 30, 0, false), run(30, 60, 0, false)])
                .contains("fell silent at 1970-01-01T00:30:00Z")
        );
        assert_eq!(
            notes(&[run(0, 30, 0, true)]),
            "no csr-signer reported from 1970-01-01T00:30:00Z to 1970-01-01T01:00:00Z"
        );
    }
}
