//! What the services share, on real processes and a real API server.

mod election;
mod events;
mod kubeconfig;
mod process;
mod watch;

use purser_controller::Controller;
use purser_service::Shutdown;
use purser_tests::{ControlPlane, in_process};

async fn controller(cluster: &ControlPlane, args: &[&str], shutdown: &Shutdown) -> Controller {
    let args = [&["--kubeconfig", cluster.kubeconfig().to_str().unwrap()], args].concat();
    let (service, flags) = in_process(&args, shutdown).await;
    Controller::start(&service, &flags).unwrap()
}
