# shellcheck shell=bash
# What scripts/test and scripts/demo share. Sourced from the project's root.

target=${CARGO_TARGET_DIR:-$PWD/target}
# shellcheck disable=SC2034 # used by the scripts that source this
confgap=$target/debug/confgap
export PYTHONDONTWRITEBYTECODE=1
PATH=$PATH:$HOME/.cargo/bin:/usr/sbin:/sbin

say() { printf '\n== %s\n' "$*"; }
have() { command -v "$1" > /dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }
lab() { python3 tests/lab/lab.py "$@"; }

# The words in some list files, without the comments.
listed() { sed 's/#.*//' "$@"; }

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  have apt-get || return 0
  for package; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  say "Installing ${missing[*]}"
  if ! is_root; then
    have sudo || { echo "That needs root, so it is left out."; return 1; }
    apt=(sudo "${apt[@]}")
  fi
  # A source that is not Debian's may be down without harm.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" > /dev/null || return
  # apt removes an installed package that conflicts, such as one from backports. This adds Debian's.
  "${apt[@]}" install -y --no-install-recommends --no-upgrade "$@" > /dev/null
}

# Some dependencies build C, and the memory allocator does so with make.
install_compiler() { { have cc && have make; } || install_packages gcc libc6-dev make; }

# What scripts/package needs. An unoptimised cargo-deb is far quicker to build.
PATH=$PATH:$target/tools/bin
install_package_tools() {
  install_packages dpkg-dev
  have cargo-deb || cargo install --quiet --locked --debug --no-default-features --features gzip \
    --root "$target/tools" --version '^3.8' cargo-deb
}

# Sets up what booting hosts needs. Where they cannot boot, fails with the reason in $no_lab.
set_up_lab() {
  if [ "$(uname)" != Linux ]; then
    no_lab="lab hosts need Linux"
  elif ! is_root; then
    no_lab="lab hosts need root"
  else
    # shellcheck disable=SC2046 # one package a word
    install_packages $(listed tests/lab/tools.txt) || true
    # The image is built from apt's own source, which apt knows only after an update.
    if have apt-get && [ -z "$(apt-get indextargets 'Origin: Debian')" ]; then
      apt-get -qq update || true
    fi
    no_lab=$(lab check 2>&1) || true
    no_lab=${no_lab#lab: }
  fi
  [ -z "$no_lab" ]
}
