//! Ends a session's processes on the host when the controller has gone.
//!
//! sshd signals nothing when a connection without a terminal closes, and a shell that waits for a
//! hanging command does not read its input. So while a request runs, a subshell reads the input
//! instead. Nothing is sent then, so the read returns only at the end of the connection.

use crate::text::shell_word;

/// Holds a random value in the environment of the shell, and so of all that it starts, whatever
/// their user, parent or process group.
pub const TAG: &str = "CONFGAP_SESSION";

/// Kills the processes that have `$0` in their environment, and those that they start meanwhile.
const REAP: &str = "for _ in 1 2 3 4 5; do found=; \
    for file in $(grep -lF \"$0\" /proc/[0-9]*/environ); do \
    file=${file%/*}; kill -9 \"${file##*/}\"; found=1; done; \
    [ \"$found\" ] || exit; done";

/// Defines `confgap_watch`. A terminal that hangs up, sudo and su send the signals.
pub fn definition() -> String {
    format!(
        "confgap_watch() {{ trap '' HUP TERM; read -r _; confgap_tag={TAG}=${{{TAG}:?}}; \
         unset {TAG}; exec /bin/sh -c {} \"$confgap_tag\"; }}\n",
        shell_word(REAP)
    )
}

/// `command`, watched. The watcher is gone before the next request can arrive.
pub fn around(command: &str) -> String {
    format!(
        "{{ confgap_watch <&8 >/dev/null & }} 8<&0; confgap_watcher=$!; {command}; \
         kill -9 $confgap_watcher; wait $confgap_watcher"
    )
}
