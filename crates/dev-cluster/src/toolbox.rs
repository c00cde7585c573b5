//! Finds programs, and installs pinned ones from conda-forge when they are missing.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use purser_service::process::note;

use crate::error::{Error, cannot};

const INSTALLERS: [&str; 4] = ["micromamba", "mamba", "conda", "pixi"];
const CHANNEL: &str = "conda-forge";

pub const KUBERNETES: Toolbox = Toolbox {
    name: "kubernetes-1.34.3",
    packages: &["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"],
};

/// Pinned conda-forge packages. `name` names their folder in the cache, so it changes with the pins.
#[derive(Clone, Copy, Debug)]
pub struct Toolbox {
    pub name: &'static str,
    pub packages: &'static [&'static str],
}

impl Toolbox {
    /// Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in the cache.
    pub fn installed(&self, program: &str) -> Option<PathBuf> {
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        let home = cache_folder().join(self.name);
        let cached = installed_marker(&home)
            .exists()
            .then(|| [home.join("bin"), home.join(".pixi/envs/default/bin")]);
        find(program, assets.into_iter().chain(path_folders()).chain(cached.into_iter().flatten()))
    }

    /// Installs the packages if the program is missing, with the installer's progress on standard
    /// error. Blocks meanwhile.
    pub fn program(&self, program: &str) -> Result<PathBuf, Error> {
        if let Some(found) = self.installed(program) {
            return Ok(found);
        }
        let home = cache_folder().join(self.name);
        let installer = INSTALLERS.iter().find_map(|name| find(name, path_folders()));
        self.install(
            &installer.ok_or_else(|| Error::NoInstaller { program: program.into() })?,
            &home,
        )?;
        self.installed(program).ok_or_else(|| {
            let action = format!(
                "find {program} in {}; remove that folder to install it again",
                home.display()
            );
            cannot(action)(std::io::ErrorKind::NotFound.into())
        })
    }

    fn install(&self, installer: &Path, home: &Path) -> Result<(), Error> {
        let preparing = || cannot(format!("prepare {}", home.display()));
        fs::create_dir_all(cache_folder()).map_err(preparing())?;
        let lock = File::create(cache_folder().join("install.lock")).map_err(preparing())?;
        lock.lock().map_err(preparing())?;
        if installed_marker(home).exists() {
            return Ok(());
        }
        if home.exists() {
            // Left by an install that was interrupted.
            fs::remove_dir_all(home).map_err(preparing())?;
        }
        let packages = self.packages.join(" ");
        note(format_args!("Installing {packages} from {CHANNEL} into {} (once)", home.display()));
        for mut step in self.steps(installer, home) {
            let status = step.stdin(Stdio::null()).stdout(std::io::stderr()).status();
            if !status.map_err(cannot(format!("run {}", installer.display())))?.success() {
                return Err(Error::Install {
                    installer: installer.display().to_string(),
                    packages,
                });
            }
        }
        fs::write(installed_marker(home), packages).map_err(preparing())
    }

    fn steps(&self, installer: &Path, home: &Path) -> Vec<Command> {
        let step = |before: &[&str], after: &[&str]| {
            let mut command = Command::new(installer);
            command.args(before).arg(home).args(after);
            command
        };
        if installer.ends_with("pixi") {
            vec![
                step(&["init", "--channel", CHANNEL], &[]),
                step(&["add", "--manifest-path"], self.packages),
            ]
        } else {
            vec![step(
                &["create", "--yes", "--override-channels", "--channel", CHANNEL, "--prefix"],
                self.packages,
            )]
        }
    }
}

fn installed_marker(home: &Path) -> PathBuf {
    home.join("purser-installed")
}

fn cache_folder() -> PathBuf {
    let configured =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = configured.or_else(|| Some(env::home_dir()?.join(".cache")));
    caches.unwrap_or_else(|| PathBuf::from(".cache")).join("purser")
}

fn path_folders() -> Vec<PathBuf> {
    env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default()
}

fn find(program: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let is_program = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    folders
        .into_iter()
        .filter_map(|folder| std::path::absolute(folder.join(program)).ok())
        .find(|path| fs::metadata(path).is_ok_and(is_program))
}
