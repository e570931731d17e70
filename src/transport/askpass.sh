#!/bin/sh
# Answers OpenSSH's question for a password, passphrase or PIN, and declines any other.
case $1 in
*'yes/no'* | *[Nn]'ew password'*) exit 1 ;;
*'passphrase for'*) printf '%s\n' "$CONFGAP_SSH_PASSPHRASE" ;;
*[Pp]assword* | *'PIN for'*)
    [ -n "$CONFGAP_SSH_PASSWORD" ] || exit 1
    # A second question means that the first answer was refused.
    mkdir "${0%/*}/asked-$PPID" 2>/dev/null || exit 1
    printf '%s\n' "$CONFGAP_SSH_PASSWORD"
    ;;
*) exit 1 ;;
esac
