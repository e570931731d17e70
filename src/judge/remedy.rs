//! What would make a stale service run its config, and the command for it.

use super::divergence::Divergence;
use super::loads::Loads;
use super::service::Case;
use crate::model::{EventKind, Remedy, Role};
use crate::text::shell_word;

pub fn choose(
    case: &Case<'_>,
    loads: &Loads<'_>,
    found: &Divergence<'_>,
) -> (Remedy, Option<String>) {
    let remedy = remedy(case, loads, found);
    let unit = case.own.unit.as_ref();
    let name = unit.map(|unit| shell_word(&unit.name));
    let signal = (case
        .probe
        .apply
        .signal
        .as_ref()
        .zip(case.own.process.as_ref()))
    .map(|(signal, process)| format!("kill -{signal} {}", process.pid));
    let command = match remedy {
        Remedy::Reload if case.probe.apply.command.is_some() => case.probe.apply.command.clone(),
        Remedy::Manual if found.is_runtime() => None,
        Remedy::Manual if found.live.iter().any(|r| r.command.is_some()) => {
            let mut commands: Vec<&str> = found
                .live
                .iter()
                .filter_map(|r| r.command.as_deref())
                .collect();
            commands.dedup();
            Some(commands.join(" && "))
        }
        Remedy::Reload => {
            let by_unit = name.filter(|_| unit.is_some_and(|unit| unit.can_reload));
            by_unit
                .map(|name| format!("systemctl reload {name}"))
                .or(signal)
        }
        Remedy::Restart => name.map(|name| {
            let of_unit = found.changes.iter().any(|judged| judged.role == Role::Unit)
                || unit.is_some_and(|unit| unit.needs_daemon_reload);
            let first = if of_unit {
                "systemctl daemon-reload && "
            } else {
                ""
            };
            let changed = |socket: &&String| {
                found
                    .changes
                    .iter()
                    .any(|j| j.change.path.contains(*socket))
            };
            match unit.and_then(|unit| unit.socket.as_ref()).filter(changed) {
                Some(socket) => format!(
                    "{first}systemctl stop {name} && systemctl restart {}",
                    shell_word(socket)
                ),
                None => format!("{first}systemctl restart {name}"),
            }
        }),
        Remedy::Manual => unit.and_then(|unit| unit.socket.as_deref()).map(|socket| {
            let (socket, name) = (shell_word(socket), name.unwrap_or_default());
            format!(
                "systemctl edit {socket} && systemctl daemon-reload && \
                 systemctl stop {name} && systemctl restart {socket}"
            )
        }),
        Remedy::FixConfig | Remedy::None => None,
    };
    (remedy, command)
}

fn remedy(case: &Case<'_>, loads: &Loads<'_>, found: &Divergence<'_>) -> Remedy {
    // Only a person knows whether the value should be saved or undone.
    if found.is_runtime() {
        return Remedy::Manual;
    }
    let own = case.own;
    let accepted = own.dump.as_ref().and_then(|dump| dump.accepted);
    let last_change = found.changes.iter().map(|judged| judged.change.at).max();
    let refusal = loads
        .refusal_after(last_change.unwrap_or(loads.loaded))
        .map(|event| event.kind);
    // The process cannot bind a new address on a port that it holds itself.
    let in_own_way = (found.live.iter())
        .any(|r| r.check == "listeners" && r.running.is_some() && r.disk.is_some());
    let required = |path: &String| {
        own.files
            .iter()
            .any(|f| f.path == *path && f.times.is_none() && !f.optional)
    };
    let lacks_file =
        (found.changes.iter()).any(|j| j.role == Role::Environment && required(&j.change.path));
    match refusal {
        _ if accepted == Some(false) || lacks_file => return Remedy::FixConfig,
        Some(EventKind::RefusedUntilRestart) => return Remedy::Restart,
        Some(EventKind::Refused) if in_own_way => return Remedy::Restart,
        Some(EventKind::Refused) => return Remedy::FixConfig,
        Some(_) if accepted.is_none() && own.dump.is_some() => return Remedy::FixConfig,
        _ => {}
    }
    let restart_only = &case.probe.apply.needs_restart;
    // Under socket activation a reload can kill the service or leave its port hanging.
    let needs_restart = !case.can_reload()
        || (case.probe.apply.restart_under_socket
            && own.unit.as_ref().is_some_and(|unit| unit.socket.is_some()))
        || found
            .changes
            .iter()
            .any(|judged| !judged.role.is_reloaded())
        || found
            .live
            .iter()
            .any(|reading| restart_only.matches(&reading.setting))
        || found
            .recorded
            .iter()
            .any(|difference| restart_only.matches(&difference.key));
    let least = if needs_restart {
        Remedy::Restart
    } else {
        Remedy::Reload
    };
    found
        .live
        .iter()
        .filter_map(|reading| reading.needs)
        .fold(least, Remedy::max)
}
