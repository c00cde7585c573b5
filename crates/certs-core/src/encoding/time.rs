//! X.509 times: two-digit years until 2049, four digits after.

use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::der::{self, Element, Malformed};

pub(crate) fn encode(time: Timestamp) -> Vec<u8> {
    let text = time.strftime("%Y%m%d%H%M%SZ").to_string();
    if (1950..2050).contains(&Offset::UTC.to_datetime(time).year()) {
        der::encode(der::UTC_TIME, &[&text[2..]])
    } else {
        der::encode(der::GENERALIZED_TIME, &[text])
    }
}

pub(crate) fn decode(element: Element<'_>) -> der::Result<Timestamp> {
    let century: &[u8] = match (element.tag, element.body) {
        (der::UTC_TIME, [b'5'..=b'9', ..]) => b"19",
        (der::UTC_TIME, _) => b"20",
        (der::GENERALIZED_TIME, _) => b"",
        _ => return Err(Malformed("a time has the wrong type")),
    };
    let civil = DateTime::strptime("%Y%m%d%H%M%SZ", [century, element.body].concat())
        .map_err(|_| Malformed("a time is invalid"))?;
    // "No expiry" is written 9999-12-31, a day past what a timestamp holds.
    let bound = if civil.year() > 0 { Timestamp::MAX } else { Timestamp::MIN };
    Ok(Offset::UTC.to_timestamp(civil).unwrap_or(bound))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::der::Reader;

    #[test]
    fn the_encoding_changes_in_2050() {
        for (time, encoded) in [
            ("1999-01-02T03:04:05Z", &b"\x17\x0d990102030405Z"[..]),
            ("2049-12-31T23:59:59Z", b"\x17\x0d491231235959Z"),
            ("2050-01-01T00:00:00Z", b"\x18\x0f20500101000000Z"),
        ] {
            let time = time.parse().unwrap();
            assert_eq!(encode(time), encoded);
            assert_eq!(decode(Reader(encoded).any().unwrap()), Ok(time));
        }
    }

    #[test]
    fn no_expiry_is_the_end_of_time() {
        let element = Reader(b"\x18\x0f99991231235959Z").any().unwrap();
        assert_eq!(decode(element), Ok(Timestamp::MAX));
    }
}
