use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use purser_health_core::Config;
use purser_service::flags::{duration, interval};
use purser_transport::files::{FileError, TextFile};

use super::updates::GraphUrl;

#[derive(Args, Debug)]
pub(crate) struct ClusterFlags {
    /// Which kinds' conditions to export, and what counts as an operator
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// How often the API server is asked for its version
    #[arg(long, value_name = "DURATION", value_parser = interval, default_value = "30s")]
    pub(super) version_poll_interval: Duration,

    /// How long a new version must be the only answer before its upgrade counts as completed
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5m")]
    pub(super) version_settle_time: Duration,

    /// An update graph in the Cincinnati format; unused where a ClusterVersion exists
    #[arg(long, value_name = "URL", requires = "update_channel")]
    pub(super) update_service: Option<GraphUrl>,

    /// The channel to ask --update-service about
    #[arg(long, value_name = "NAME", requires = "update_service")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(super) update_channel: Option<String>,

    /// How often --update-service is asked
    #[arg(long, value_name = "DURATION", value_parser = interval, default_value = "10m")]
    pub(super) update_poll_interval: Duration,
}

impl ClusterFlags {
    /// A flag that was given, and would do nothing without a cluster.
    pub(crate) fn needs_cluster(&self) -> Option<&'static str> {
        let config = self.config.as_ref().map(|_| "--config");
        config.or(self.update_service.as_ref().map(|_| "--update-service"))
    }

    pub(crate) fn read_config(&self) -> Result<Config, FileError> {
        let Some(path) = &self.config else { return Ok(Config::default()) };
        let file = TextFile::read(path)?;
        Config::parse(&file.text).map_err(|error| file.error(error))
    }
}
