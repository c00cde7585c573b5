fn main() -> std::process::ExitCode {
    purser_service::main(4, purser_stats_aggregator::run)
}
