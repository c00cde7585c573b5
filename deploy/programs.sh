# shellcheck shell=bash
# What build-images and build-release share. They set `checkout` and `binaries`.

programs=(stats-aggregator quota-sync csr-signer metrics-gateway purser)
version=$(sed -n 's/^appVersion: //p' "$checkout/deploy/helm/purser/Chart.yaml")

fail() { echo "$1" >&2 && exit 2; }

# set_option --NAME VALUE: sets the variable NAME.
set_option() {
  [ -n "${2:-}" ] || fail "$1 needs a value"
  printf -v "${1#--}" %s "$2"
}

# Leaves in `binaries` a folder that has every program.
find_or_build_programs() {
  local program
  if [ -z "$binaries" ]; then
    binaries=${CARGO_TARGET_DIR:-$checkout/target}/release
    cargo build --manifest-path "$checkout/Cargo.toml" --locked --release --workspace --bins
  fi
  for program in "${programs[@]}"; do
    [ -x "$binaries/$program" ] || fail "$binaries/$program is not built"
  done
}
