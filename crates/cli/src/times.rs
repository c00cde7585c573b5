//! `--since` and `--until`.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use purser_proto::stats::v1::TimeRange;

#[derive(clap::Args)]
pub struct RangeArgs {
    /// From this time: 90m or 7d ago, a date, or a time, which is local unless it has a zone
    #[arg(long, value_name = "TIME", value_parser = parse, global = true)]
    since: Option<Timestamp>,

    /// Up to this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse, global = true)]
    until: Option<Timestamp>,
}

impl RangeArgs {
    /// `None` if neither is given.
    pub fn range(&self) -> anyhow::Result<Option<TimeRange>> {
        if let Some(since) = self.since {
            let until = self.until.unwrap_or_else(Timestamp::now);
            anyhow::ensure!(
                since < until,
                "--since ({since:.0}) must be before --until ({until:.0})"
            );
        }
        let range = TimeRange { since: self.since.map(message), until: self.until.map(message) };
        Ok((range != TimeRange::default()).then_some(range))
    }
}

pub fn message(time: Timestamp) -> prost_types::Timestamp {
    std::time::SystemTime::from(time).into()
}

pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    purser_api_helpers::parse_time(text, TimeZone::system())
}
