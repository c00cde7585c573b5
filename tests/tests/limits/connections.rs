//! What a port makes of a connection before any request is read.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures::future::join_all;
use purser_tests::{Running, binary, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{aggregator, assert_peak_under};

const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const SETTINGS_ACK: &[u8] = b"\0\0\0\x04\x01\0\0\0\0";

async fn send(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    // The server may hang up before it has read everything.
    let _ = stream.write_all(bytes).await;
    stream
}

/// All that the server says before it hangs up.
async fn answer(mut stream: TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    let read = tokio::time::timeout(Duration::from_secs(90), stream.read_to_end(&mut bytes));
    let _ = read.await.expect("the connection stays open");
    bytes
}

#[tokio::test]
async fn the_1025th_connection_closes_the_first() {
    purser_service::process::raise_descriptor_limit();
    let service = aggregator().await;
    let connect = async || {
        let stream = send(service.grpc.address(), HTTP2_OPENING).await;
        stream.peek(&mut [0]).await.unwrap();
        stream
    };
    let closed =
        async || service.metric(r#"purser_limit_refusals_total{limit="grpc_connections"}"#).await;
    let (mut first, mut others) = (connect().await, Vec::new());
    // It is the idlest only once the server has said all that it has to say.
    let mut said = Vec::new();
    while !said.windows(SETTINGS_ACK.len()).any(|frame| frame == SETTINGS_ACK) {
        assert_ne!(first.read_buf(&mut said).await.unwrap(), 0);
    }
    tokio::time::sleep(Duration::from_millis(500)).await;
    while others.len() < 1023 {
        others.extend(join_all((0..33).map(|_| connect())).await);
    }
    assert_eq!(closed().await, Some(0.0));
    others.push(connect().await);
    assert_eq!(closed().await, Some(1.0));
    // The keepalive would close it too, but later.
    tokio::time::timeout(Duration::from_secs(20), answer(first)).await.unwrap();
    assert_peak_under(&service, 250.0);
}

#[tokio::test]
async fn at_the_limit_newcomers_do_not_close_each_other() {
    purser_service::process::raise_descriptor_limit();
    // On a slow machine, idle connections may time out before there are enough.
    eventually("the limit to be reached", async || {
        let service = aggregator().await;
        let served = async || {
            let stream = send(service.http.address(), b"GET /livez HTTP/1.1\r\n\r\n").await;
            stream.peek(&mut [0]).await.unwrap();
            stream
        };
        let mut idle = Vec::new();
        while idle.len() < 1024 {
            idle.extend(join_all((0..32).map(|_| served())).await);
        }
        let mut slow = send(service.http.address(), b"GET /livez HTTP/1.1\r\n").await;
        idle.push(served().await);
        slow.write_all(b"connection: close\r\n\r\n").await.unwrap();
        assert!(answer(slow).await.starts_with(b"HTTP/1.1 200"));
        let closed =
            service.metric(r#"purser_limit_refusals_total{limit="http_connections"}"#).await;
        if closed >= Some(2.0) { Ok(()) } else { Err(closed) }
    })
    .await;
}

#[tokio::test]
async fn an_unfinished_opening_is_closed_after_ten_seconds() {
    let service = aggregator().await;
    let (grpc, http) = (service.grpc.address(), service.http.address());
    let openings: [(_, &[u8]); 4] =
        [(grpc, b""), (grpc, b"PRI * "), (http, b""), (http, b"GET /livez HTTP/1.1\r\n")];
    let waits = openings.map(async |(address, bytes)| {
        let began = Instant::now();
        answer(send(address, bytes).await).await;
        assert!(began.elapsed() >= Duration::from_secs(10), "{bytes:?}");
    });
    join_all(waits).await;
}

#[tokio::test]
async fn headers_of_32_kib_are_read_and_far_larger_ones_are_not() {
    let service = aggregator().await;
    for (length, is_served) in [(32 << 10, true), (128 << 10, false)] {
        let start = "GET /livez HTTP/1.1\r\nconnection: close\r\nx: ";
        let request = format!("{start}{}\r\n\r\n", "x".repeat(length - start.len() - 4));
        let answer = answer(send(service.http.address(), request.as_bytes()).await).await;
        assert_eq!(answer.starts_with(b"HTTP/1.1 200"), is_served, "{length}");
    }
}

/// One byte decides between TLS and plain text, so every case is tried.
#[tokio::test]
async fn only_the_first_byte_of_a_handshake_is_taken_for_tls() {
    let folder = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed([]).unwrap();
    let pair = folder.path().join("pair.pem");
    std::fs::write(&pair, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
    let pair = pair.to_str().unwrap();
    let args = ["--tls-cert-file", pair, "--tls-private-key-file", pair];
    let mut service = Running::spawn(binary("metrics-gateway"), &args);
    service.ready().await;

    const TLS_ALERT: &[u8] = b"\x15\x03";
    for first in 0..=255 {
        // After a handshake's first byte this is a record with an empty hello in it.
        let bytes =
            [&[first][..], b"\x03\x03\0\x04\x01\0\0\0 / HTTP/1.1\r\n\r\nand some more"].concat();
        let [http, grpc] = [&service.http, &service.grpc].map(|port| port.address());
        let http = answer(send(http, &bytes).await).await;
        let grpc = answer(send(grpc, &bytes).await).await;
        if first == 0x16 {
            assert!(
                http.starts_with(TLS_ALERT) && grpc.starts_with(TLS_ALERT),
                "{http:?} {grpc:?}"
            );
        } else {
            assert!(
                http.starts_with(b"HTTP/1.1 400") && grpc.is_empty(),
                "{first}: {http:?} {grpc:?}"
            );
        }
    }
    assert_eq!(answer(send(service.grpc.address(), HTTP2_OPENING).await).await, b"");
}
