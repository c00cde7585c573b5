# shellcheck shell=bash
# Puts the programs that conda-forge lacks on PATH, without root.

tools="${XDG_CACHE_HOME:-$HOME/.cache}/purser"
mkdir -p "$tools"

python_home="$tools/python-$(cksum <tests/requirements.txt | cut -d' ' -f1)"
if [ ! -e "$python_home/installed" ]; then
  echo "Installing tests/requirements.txt into $python_home (once)" >&2
  python3 -m venv --clear "$python_home"
  "$python_home/bin/pip" install --quiet --requirement tests/requirements.txt
  touch "$python_home/installed"
fi
export PATH="$python_home/bin:$PATH:$tools/debian/usr/bin:/usr/sbin"

# unpack_debian PROGRAM PACKAGE...: unpacks the first package that has the program.
unpack_debian() {
  local program=$1 package downloads
  shift
  for package in "$@"; do
    if command -v "$program" >/dev/null || ! command -v apt-get >/dev/null; then return; fi
    downloads=$(mktemp -d)
    if (cd "$downloads" && apt-get download -qq "$package" 2>/dev/null); then
      dpkg-deb --extract "$downloads"/*.deb "$tools/debian"
    fi
    rm -r "$downloads"
  done
}

unpack_debian promtool promtool prometheus
unpack_debian tinyproxy tinyproxy-bin
unpack_debian microsocks microsocks
unpack_debian softhsm2-util libsofthsm2 softhsm2
