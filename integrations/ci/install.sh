#!/bin/sh
# Puts confgap into the folder $1, unless it is on PATH already.
#
#   CONFGAP_URL      where you keep the program, or a .tar.gz that holds it
#   CONFGAP_SHA256   that file's SHA-256
set -eu
folder=${1:?usage: install.sh FOLDER}
command -v confgap > /dev/null && exit
: "${CONFGAP_URL:?confgap is not on PATH, so set this to where it can be downloaded}"
: "${CONFGAP_SHA256:?set this to the SHA-256 of the file at CONFGAP_URL}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
curl --fail --silent --show-error --location --retry 3 --output "$work/file" --url "$CONFGAP_URL"
if ! echo "$CONFGAP_SHA256  $work/file" | sha256sum -c > /dev/null 2>&1; then
  echo "the file at CONFGAP_URL does not match CONFGAP_SHA256" >&2
  exit 1
fi
program=$work/file
if gzip -t < "$work/file" 2> /dev/null; then
  tar -xzf "$work/file" -C "$work"
  program=$(find "$work" -type f -name confgap -perm -u+x | head -n 1)
fi
mkdir -p "$folder"
install -m 755 "${program:?the archive holds no confgap}" "$folder/confgap"
