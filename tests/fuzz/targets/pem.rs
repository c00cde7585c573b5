//! A request that the strict PEM reader accepts is the first block that a general library finds.

#![no_main]

use purser_certs_core::Request;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (Ok(request), Ok(block)) = (Request::from_pem(file), pem::parse(file)) else { return };
    let alone = pem::encode(&pem::Pem::new(block.tag(), block.contents()));
    assert_eq!(
        format!("{:?}", Request::from_pem(alone.as_bytes()).unwrap()),
        format!("{request:?}")
    );
});
