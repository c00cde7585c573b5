fn main() -> std::process::ExitCode {
    // One thread keeps up with an API server; slow keys sign on the blocking pool.
    purser_service::main(1, purser_csr_signer::run)
}
