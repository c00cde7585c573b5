//! Runs each guide's commands as typed, under `purser up`.
//!
//! An `sh` block must succeed. One that a `text` block follows is repeated until its output has each of
//! those lines, in which `…` stands for anything.

use std::fs;
use std::path::Path;
use std::process::Command;

use futures::future::join_all;
use purser_tests::{Process, Signal, binary, checkout, eventually, run, tool};

/// It installs the chart, whose CRDs and roles the others must not meet.
const LAST: &str = "managed-install.md";

#[tokio::test]
async fn every_guide_works_as_typed() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(checkout("deploy"), folder.path().join("deploy")).unwrap();
    let mut up = Process::spawn(
        binary("purser").args(["up", "--free-ports"]),
        &folder.path().join("up.log"),
    )
    .unwrap();
    let export = eventually("the banner", async || {
        let log = up.log();
        log.lines().find(|it| it.starts_with("  export ")).map(String::from).ok_or(log.clone())
    })
    .await;
    let guides = fs::read_dir(checkout("docs/guides")).unwrap().map(|it| it.unwrap().path());
    let (last, others): (Vec<_>, Vec<_>) = guides.partition(|it| it.ends_with(LAST));
    assert_eq!((last.len(), others.len()), (1, 6));
    for guides in [others, last] {
        join_all(guides.iter().map(|it| follow(it, &export, folder.path()))).await;
    }
    up.signal(Signal::INT);
    eventually("the exit", async || up.exit_status().ok_or("it runs")).await;
}

async fn follow(guide: &Path, export: &str, folder: &Path) {
    let (text, helm) = (fs::read_to_string(guide).unwrap(), tool("helm"));
    let programs = Path::new(helm.get_program()).parent().unwrap().display();
    let shell = async |options: &str, commands: &str| {
        let mut bash = Command::new("bash");
        bash.current_dir(folder).env("KUBECACHEDIR", folder);
        run(
            bash,
            &[options, &format!("PATH={programs}:$PATH\n{export}\nexec 2>&1\n{commands}")],
            "",
        )
        .await
    };
    let mut blocks = text.split("```").skip(1).step_by(2).peekable();
    assert!(blocks.peek().is_some(), "{guide:?} has no commands");
    while let Some(block) = blocks.next() {
        let commands = block.strip_prefix("sh\n").expect(block);
        let Some(expected) = blocks.next_if(|it| it.starts_with("text\n")) else {
            let output = shell("-ec", commands).await;
            assert_eq!(output.code, Some(0), "{guide:?}: {commands}{}", output.stdout);
            continue;
        };
        eventually(&format!("{commands} to print {expected}"), async || {
            let output = shell("-c", commands).await.stdout;
            if expected.lines().skip(1).all(|wanted| output.lines().any(|it| says(it, wanted))) {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            Err(output)
        })
        .await;
    }
}

fn says(line: &str, wanted: &str) -> bool {
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    wanted.split('…').try_fold(&*line, |rest, part| Some(rest.split_once(part.trim())?.1)).is_some()
}
