//! `purser csr issued`.

use std::time::Duration;

use jiff::Timestamp;
use purser_api_helpers::{Pages, coverage_lines};
use purser_proto::stats::v1::{
    IssuedCertificate, ListCertificatesRequest, ListCertificatesResponse, TimeRange,
};
use purser_service::Peer;
use purser_service::flags::long_duration;

use crate::output::{self, Format, JsonList, OutputArgs, or_dash, table, time};
use crate::remote::ConnectArgs;
use crate::times;
use crate::times::RangeArgs;

const TABLE_ROWS: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// Only those with this in their serial, subject, names or request
    text: Option<String>,

    /// Only those that expire within this time, and that nothing has replaced
    #[arg(long, value_name = "DURATION", value_parser = long_duration, hide_env = true)]
    expiring_within: Option<Duration>,

    /// Only those of this signer
    #[arg(long, value_name = "NAME", hide_env = true)]
    signer: Option<String>,

    /// Only those that this user asked for
    #[arg(long, value_name = "NAME", hide_env = true)]
    requester: Option<String>,

    #[command(flatten)]
    valid: RangeArgs,

    /// The aggregator's gRPC address
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:7070")]
    stats_aggregator: Peer,
}

pub async fn run(args: &Args, connect: &ConnectArgs, output: &OutputArgs) -> anyhow::Result<()> {
    let (remote, now) =
        (connect.to("stats-aggregator", &args.stats_aggregator).await?, Timestamp::now());
    let expiring_by =
        args.expiring_within.map(|it| now.checked_add(it)).transpose()?.map(times::message);
    let still_valid =
        expiring_by.map(|_| TimeRange { since: Some(times::message(now)), until: None });
    let request = ListCertificatesRequest {
        range: args.valid.range()?.or(still_valid),
        signer: args.signer.clone(),
        requester: args.requester.clone(),
        text: args.text.clone(),
        expiring_by,
        ..Default::default()
    };
    let mut list = (output.format == Format::Json)
        .then(|| JsonList::new("certificates", "purser.stats.v1.IssuedCertificate"));
    let (mut pages, mut all) =
        (Pages::new(remote.channel(), request), ListCertificatesResponse::default());
    while all.certificates.len() <= TABLE_ROWS
        && let Some(mut page) = remote.next_page(&mut pages).await?
    {
        JsonList::take(&mut list, &mut page.certificates)?;
        page.certificates.splice(..0, all.certificates);
        all = page;
    }
    match list {
        Some(list) => list.finish("purser.stats.v1.ListCertificatesResponse", &all),
        None => output::print(text(all)),
    }
}

fn text(mut listed: ListCertificatesResponse) -> String {
    let row = |it: &IssuedCertificate| {
        let holder = Vec::from_iter(
            [&it.subject].into_iter().chain(&it.names).filter(|it| !it.is_empty()).cloned(),
        );
        [
            time(it.expire_time),
            it.signer.clone(),
            holder.join(", "),
            or_dash(&it.requester).into(),
            it.serial.clone(),
        ]
    };
    if listed.certificates.len() > TABLE_ROWS {
        listed
            .notes
            .push(format!("only the {TABLE_ROWS} that expire last are shown; -o json gives all"));
    }
    let text = match &listed.certificates[..] {
        [] => "No certificates found.".into(),
        all => table(
            ["EXPIRES", "SIGNER", "SUBJECT AND NAMES", "REQUESTER", "SERIAL"],
            all.iter().take(TABLE_ROWS).rev().map(row),
        ),
    };
    crate::output::under(text, &coverage_lines(None, &listed.notes, &listed.damaged))
}
