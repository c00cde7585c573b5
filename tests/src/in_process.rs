use clap::Parser;
use purser_controller::ControllerFlags;
use purser_service::{Service, ServiceFlags, Shutdown};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    service: ServiceFlags<0, 0>,
    #[command(flatten)]
    controller: ControllerFlags,
}

/// A service inside the test's own process, and what `args` say about its controller.
pub async fn in_process(args: &[&str], shutdown: &Shutdown) -> (Service, ControllerFlags) {
    let flags = Flags::parse_from([&["test"], args].concat());
    (Service::bind("test", &flags.service, shutdown.clone()).await.unwrap(), flags.controller)
}
