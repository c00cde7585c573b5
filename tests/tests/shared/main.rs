//! What the services share, on real processes and a real API server.

mod election;
mod events;
mod kubeconfig;
mod process;
mod watch;

use clap::Parser;
use purser_controller::{Controller, ControllerFlags};
use purser_service::{Service, ServiceFlags, Shutdown};
use purser_tests::ControlPlane;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    service: ServiceFlags<0, 0>,
    #[command(flatten)]
    controller: ControllerFlags,
}

/// A controller inside the test's own process.
async fn controller(cluster: &ControlPlane, args: &[&str], shutdown: &Shutdown) -> Controller {
    let flags = Flags::parse_from(
        [&["test", "--kubeconfig", cluster.kubeconfig().to_str().unwrap()], args].concat(),
    );
    let service = Service::bind("test", &flags.service, shutdown.clone()).await.unwrap();
    Controller::start(&service, &flags.controller).unwrap()
}
