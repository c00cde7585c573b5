//! The build script of each package that has a binary: sets `PURSER_VERSION` to the version and the
//! commit. Only those packages have it, so that a new commit rebuilds no more than them.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    // For a build from a copy of the source that has no repository.
    println!("cargo::rerun-if-env-changed=PURSER_COMMIT");
    let commit =
        env::var("PURSER_COMMIT").ok().filter(|commit| !commit.is_empty()).or_else(checked_out);
    let version = env::var("CARGO_PKG_VERSION").unwrap_or_default();
    println!(
        "cargo::rustc-env=PURSER_VERSION={version} (commit {})",
        commit.as_deref().unwrap_or("unknown")
    );
}

fn checked_out() -> Option<String> {
    // Fails if the repository around us is someone else's.
    git(&["ls-files", "--error-unmatch", "Cargo.toml"])?;
    for moved_by_commits in ["HEAD", "logs/HEAD"] {
        let path = git(&["rev-parse", "--git-path", moved_by_commits])?;
        if Path::new(&path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    git(&["rev-parse", "--short=12", "HEAD"])
}

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
