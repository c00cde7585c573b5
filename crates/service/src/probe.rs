//! `--probe`: a health check for an image that has no shell and no curl.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches};

pub(crate) const FLAG: &str = "probe";
const TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_BYTES: u64 = 64 << 10;

pub(crate) fn flag() -> Arg {
    Arg::new(FLAG).long(FLAG).action(ArgAction::SetTrue).help_heading(None).help(
        "Start nothing; ask the service at --http-listen, in plain HTTP, whether it is ready, \
         and exit with 1 if not",
    )
}

pub(crate) fn run(matches: &ArgMatches) -> ExitCode {
    let listen = matches.try_get_one::<SocketAddr>("http_listen").ok().flatten();
    match listen.map_or_else(|| Err(io::Error::other("no --http-listen")), |it| ask(*it)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("not ready: {error}");
            ExitCode::FAILURE
        }
    }
}

fn ask(mut address: SocketAddr) -> io::Result<()> {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.take(ANSWER_BYTES).read_to_string(&mut answer)?;
    if answer.split(' ').nth(1) == Some("200") {
        return Ok(());
    }
    let (_head, checks) = answer.split_once("\r\n\r\n").unwrap_or(("", "no answer in plain HTTP"));
    Err(io::Error::other(checks.trim_end()))
}
