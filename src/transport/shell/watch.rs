//! Gives shell code that kills the session's processes if the connection ends.
//!
//! sshd sends no signal when a connection without a terminal closes, and a shell that waits for a
//! command does not read its input. So a subshell reads the input while a request runs. Nothing is
//! sent then, so that read returns only when the connection ends.

use crate::text::shell_word;

/// This variable holds a random value. Every process that the shell starts inherits it, whatever
/// its user, parent or process group.
pub const TAG: &str = "CONFGAP_SESSION";

/// Kills the processes that have `$0` in their environment, and those that they start meanwhile.
const KILL_TAGGED: &str = "for _ in 1 2 3 4 5; do found=; \
    for file in $(grep -lF \"$0\" /proc/[0-9]*/environ); do \
    file=${file%/*}; kill -9 \"${file##*/}\"; found=1; done; \
    [ \"$found\" ] || exit; done";

/// Defines `confgap_watch`. It ignores HUP and TERM, which a closing terminal, sudo and su send.
pub fn definition() -> String {
    format!(
        "confgap_watch() {{ trap '' HUP TERM; read -r _; confgap_tag={TAG}=${{{TAG}:?}}; \
         unset {TAG}; exec /bin/sh -c {} \"$confgap_tag\"; }}\n",
        shell_word(KILL_TAGGED)
    )
}

/// Goes before a command, to run it with a watcher.
pub const START: &str = "{ confgap_watch <&8 >/dev/null & } 8<&0; confgap_watcher=$!; ";
/// Goes after that command. The watcher has ended before the next request can arrive.
pub const STOP: &str = "; kill -9 $confgap_watcher; wait $confgap_watcher; ";
