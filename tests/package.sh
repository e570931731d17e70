#!/usr/bin/env bash
# Packs a build of confgap, unpacks the .deb, and uses each thing in it.
#
#   tests/package.sh BINARY
set -euo pipefail
binary=$(realpath -e "$1")
cd "$(dirname "$0")/.."
trap 'echo "tests/package.sh: line $LINENO failed" >&2' ERR
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT

deb=$(scripts/package "$binary")
dpkg-deb --extract "$deb" "$root"
share=$root/usr/share
[[ $(dpkg-deb --field "$deb" Depends) == *libc6* ]]
[[ $("$root/usr/bin/confgap" --version) == "confgap $(dpkg-deb --field "$deb" Version | cut -d- -f1)" ]]
[ -s "$share/doc/confgap/docs/probes/nginx.md" ]

[[ $(MANPATH=$share/man MANWIDTH=200 man confgap-scan) == *--no-history* ]]
[[ $(MANPATH=$share/man MANWIDTH=200 man confgap) == *"Exit codes"* ]]

# shellcheck disable=SC2016 # for the inner shells
{
  [[ $(bash -c '. "$0"; COMP_WORDS=(confgap scan --no-hi) COMP_CWORD=2
    _confgap confgap --no-hi scan; echo "${COMPREPLY[@]}"' \
    "$share/bash-completion/completions/confgap") == --no-history ]]
  [[ $(HOME=$root fish -c 'source $argv[1]; complete -C "confgap scan --no-hi"' \
    "$share/fish/vendor_completions.d/confgap.fish") == --no-history* ]]
  [[ $(HOME=$root zsh -fc 'fpath=($0 $fpath); autoload compinit; compinit -uD; zsh -n $0/_confgap &&
    echo $_comps[confgap]' "$share/zsh/vendor-completions") == _confgap ]]
}
