//! Images of the binaries that were built for the tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use purser_tests::chart::SERVICES;
use purser_tests::{binary, checkout, tool};

use super::sandbox::file;

pub const REPOSITORY: &str = "localhost/purser-test";
/// busybox and grpcurl. Left to itself, it sleeps.
pub const TOOLBOX: &str = "localhost/purser-test/toolbox:test";

/// Each checkout has its own, so that two can be tested on one engine.
pub fn tag() -> String {
    let path = env!("CARGO_TARGET_TMPDIR").bytes();
    format!("{:08x}", path.fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into())))
}

pub fn archive() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("images.tar")
}

/// Builds them, once in a run, on the Docker engine and into the archive.
pub fn build() {
    static BUILT: OnceLock<()> = OnceLock::new();
    BUILT.get_or_init(|| {
        let purser = PathBuf::from(binary("purser").get_program());
        succeed(
            Command::new(checkout("deploy/build-images"))
                .args(["--repository", REPOSITORY, "--tag", &tag(), "--binaries"])
                .arg(purser.parent().unwrap()),
        );
        build_toolbox();
        let programs = SERVICES.into_iter().chain(["purser"]);
        let images = programs.map(|program| format!("{REPOSITORY}/{program}:{}", tag()));
        succeed(tool("docker").args(["save", "--output"]).arg(archive()).arg(TOOLBOX).args(images));
    });
}

fn build_toolbox() {
    let context = tempfile::tempdir().unwrap();
    for program in ["busybox", "grpcurl"] {
        fs::copy(tool(program).get_program(), context.path().join(program)).unwrap();
    }
    fs::copy(file("toolbox.Dockerfile"), context.path().join("Dockerfile")).unwrap();
    let base = format!("--build-arg=BASE={REPOSITORY}/purser:{}", tag());
    succeed(
        tool("docker")
            .args(["build", "--network=none", &base, "--tag", TOOLBOX])
            .arg(context.path()),
    );
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
