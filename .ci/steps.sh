# shellcheck shell=bash
# What .ci/run and .ci/full share.

export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false INSTA_UPDATE=no

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# from_conda_forge PACKAGE=VERSION...: installs them once, and prints the folder of their programs.
from_conda_forge() {
  local home
  home=${XDG_CACHE_HOME:-$HOME/.cache}/purser/ci-$(cksum <<<"$*" | cut -d' ' -f1)
  if [ ! -e "$home/installed" ]; then
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$home" "$@" >&2 || return
    touch "$home/installed"
  fi
  echo "$home/bin"
}
