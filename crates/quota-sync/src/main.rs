fn main() -> std::process::ExitCode {
    // An event is a few microseconds of work, less than waking another thread would cost.
    purser_service::main(1, purser_quota_sync::run)
}
