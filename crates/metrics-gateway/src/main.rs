fn main() -> std::process::ExitCode {
    purser_service::main(2, purser_metrics_gateway::run)
}
