//! Takes a host, and gives a hash of the states of its systemd units. That costs systemd far less
//! than describing them.

use crate::remote::fs::Fs;
use crate::remote::rounds::Remote;
use crate::remote::trace;
use crate::remote::view::View;

/// Prints the shell's pid, its cgroups on one line, and the units.
const SCRIPT: &str = r#"echo $$
while read -r cg_p; do printf '%s/' "$cg_p"; done < /proc/self/cgroup; echo
[ ! -d /run/systemd/system ] ||
  systemctl list-units --no-legend --plain --full --type=service,socket,timer,path"#;
/// systemd makes this folder again at each `daemon-reload`.
const GENERATED: &str = "/run/systemd/generator";

#[derive(Debug, Clone, Copy)]
pub struct UnitStates {
    pub(super) hash: u64,
    /// The collector's shell. Under the read-only sudo rule it is not a child of the login.
    pub(super) shell: u32,
}

/// `None` if systemd does not answer.
pub async fn states(remote: &Remote) -> Option<UnitStates> {
    let (fs, generated) = (Fs::new(remote, View::default()), [GENERATED.to_owned()]);
    let (output, generated) = futures::join!(remote.script(SCRIPT.into()), fs.lstat(&generated));
    let mut lines = output.text.lines();
    let shell = lines.next()?.parse().ok().filter(|_| output.ok())?;
    let cgroups = Vec::from_iter(lines.next()?.split('/'));
    // Only the shell of the read-only sudo rule has a unit of its own.
    let is_own = |unit: &str| remote.read_only_login.is_some() && cgroups.contains(&unit);
    let rows = lines.map(|line| Vec::from_iter(line.split_whitespace().take(5)));
    let rows = rows.filter(|row| !row.iter().take(2).any(|it| is_of_a_login(it) || is_own(it)));
    let reloaded = generated[0].as_ref().map(|it| (it.id, it.times.birth));
    let hash = trace::hash((Vec::from_iter(rows), reloaded));
    Some(UnitStates { hash, shell })
}

/// Whether each login starts the unit, as the scan's own login does.
pub(super) fn is_of_a_login(unit: &str) -> bool {
    unit.split_once('@').is_some_and(|(template, instance)| {
        matches!(template, "user" | "user-runtime-dir")
            || (matches!(template, "ssh" | "sshd" | "dropbear") && instance.contains(':'))
    })
}
