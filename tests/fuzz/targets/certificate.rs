//! Where another library reads a certificate too, both see the same dates.

#![no_main]

use purser_certs_core::Certificate;
use x509_cert::der::Decode;

libfuzzer_sys::fuzz_target!(|der: &[u8]| {
    let ours = Certificate::from_der(der);
    let from_pem = Certificate::from_pem(&pem::encode(&pem::Pem::new("CERTIFICATE", der)));
    assert_eq!(from_pem, ours.clone().map(|certificate| vec![certificate]));
    let Ok(ours) = ours else { return };
    assert!(!ours.subject().to_string().contains(char::is_control));

    let Ok(theirs) = x509_cert::Certificate::from_der(der) else { return };
    let validity = theirs.tbs_certificate().validity();
    for (ours, theirs) in
        [(ours.not_before, validity.not_before), (ours.not_after, validity.not_after)]
    {
        // The last day of 9999 is past what our timestamps hold.
        let last = 253_402_207_200;
        assert_eq!(ours.as_second(), theirs.to_unix_duration().as_secs().min(last) as i64);
    }
});
