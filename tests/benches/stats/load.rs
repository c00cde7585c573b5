//! Senders that each keep one batch in flight. The stats are encoded beforehand, so that the cores
//! go to the server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut};
use prost::encoding::{DecodeContext, WireType};
use prost::{DecodeError, Message};
use purser_proto::stats::v1::stats_service_client::StatsServiceClient;
use purser_proto::stats::v1::{ListPolicyStatsRequest, ReportRequest, ReportResponse};
use purser_tests::{Running, cpu_time};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tonic::transport::Channel;

use crate::workload::Workload;

const ROUND: Duration = Duration::from_secs(3);
const DISTINCT_STATS: usize = 500_000;
const CONNECTIONS: usize = 4;

#[derive(Clone)]
pub struct Load {
    batches: Arc<[bytes::Bytes]>,
    senders: usize,
}

pub struct Measured {
    pub stats: u64,
    pub stats_per_second: f64,
    pub cpu_nanos_per_stat: f64,
    sorted_acks: Vec<Duration>,
}

impl Measured {
    pub fn ack_millis(&self, percentile: usize) -> f64 {
        self.sorted_acks[(self.sorted_acks.len() - 1) * percentile / 100].as_secs_f64() * 1e3
    }
}

impl Load {
    pub fn new(workload: Workload, batch_size: usize, senders: usize) -> Self {
        let mut random = StdRng::seed_from_u64(1);
        let mut batch = || {
            let stats = (0..batch_size).map(|_| workload.stat(&mut random)).collect();
            ReportRequest { stats, ..ReportRequest::default() }.encode_to_vec().into()
        };
        Self { batches: (0..DISTINCT_STATS / batch_size).map(|_| batch()).collect(), senders }
    }

    pub async fn run(&self, server: &Running) -> Measured {
        let channels: Vec<_> = (0..CONNECTIONS).map(|_| server.channel()).collect();
        let (began, cpu_before) = (Instant::now(), cpu_time(server.process.id()));
        let senders = (0..self.senders).map(|n| {
            tokio::spawn(self.clone().send(channels[n % CONNECTIONS].clone(), began + ROUND))
        });
        let acks: Vec<_> = futures::future::try_join_all(senders).await.unwrap().concat();
        let (elapsed, cpu) = (began.elapsed(), cpu_time(server.process.id()) - cpu_before);

        let stats: u64 = acks.iter().map(|(_, counted)| u64::from(*counted)).sum();
        let mut sorted_acks: Vec<_> = acks.into_iter().map(|(wait, _)| wait).collect();
        sorted_acks.sort_unstable();
        Measured {
            stats,
            stats_per_second: stats as f64 / elapsed.as_secs_f64(),
            cpu_nanos_per_stat: cpu.as_nanos() as f64 / stats as f64,
            sorted_acks,
        }
    }

    async fn send(self, channel: Channel, until: Instant) -> Vec<(Duration, u32)> {
        let (mut client, mut acks) = (tonic::client::Grpc::new(channel), Vec::new());
        let mut head = ReportRequest {
            sender: format!("bench-{:x}", rand::random::<u64>()),
            ..ReportRequest::default()
        };
        let path = http::uri::PathAndQuery::from_static("/purser.stats.v1.StatsService/Report");
        while Instant::now() < until {
            head.sequence += 1;
            let stats = self.batches[rand::random_range(0..self.batches.len())].clone();
            let request = tonic::Request::new(Encoded { head: head.encode_to_vec(), stats });
            let sent = Instant::now();
            client.ready().await.unwrap();
            let reply = client.unary(
                request,
                path.clone(),
                tonic_prost::ProstCodec::<_, ReportResponse>::default(),
            );
            let counted = reply.await.unwrap().into_inner().counted;
            acks.push((sent.elapsed(), counted));
        }
        acks
    }
}

pub async fn stored_evaluations(server: &Running) -> u64 {
    let mut client = StatsServiceClient::new(server.channel());
    let mut request =
        ListPolicyStatsRequest { page_size: 1000, totals_only: true, ..Default::default() };
    let mut evaluations = 0;
    loop {
        let page = client.list_policy_stats(request.clone()).await.unwrap().into_inner();
        let totals = page.policies.into_iter().map(|stats| stats.admission.unwrap().total.unwrap());
        evaluations += totals.map(|total| total.evaluations()).sum::<u64>();
        if page.next_page_token.is_empty() {
            return evaluations;
        }
        request.page_token = page.next_page_token;
    }
}

/// Two encoded messages in a row read as one.
#[derive(Debug)]
struct Encoded {
    head: Vec<u8>,
    stats: bytes::Bytes,
}

impl Message for Encoded {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        buffer.put_slice(&self.head);
        buffer.put_slice(&self.stats);
    }

    fn encoded_len(&self) -> usize {
        self.head.len() + self.stats.len()
    }

    fn merge_field(
        &mut self,
        _: u32,
        _: WireType,
        _: &mut impl Buf,
        _: DecodeContext,
    ) -> Result<(), DecodeError> {
        unreachable!("requests are only sent")
    }

    fn clear(&mut self) {
        unreachable!("requests are only sent")
    }
}
