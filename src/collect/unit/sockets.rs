//! Takes a socket unit's settings, and compares its addresses with the sockets that are open.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};

use futures::future::join_all;
use futures::join;

use super::declared::{Declared, list_of};
use crate::host::context::Host;
use crate::host::units::Unit;
use crate::model::{Gap, Reading};
use crate::probe::dialect::unit::specify;
use crate::remote::bytes::quote;

/// With these settings, the sockets are in none of the host's usual tables.
const ELSEWHERE: [&str; 3] = ["PrivateNetwork", "NetworkNamespacePath", "SocketProtocol"];

/// `service` is the main process of the service that has been given the sockets.
pub async fn readings(
    host: &Host<'_>,
    socket: &Unit,
    settings: &[Declared],
    service: Option<u32>,
) -> Result<Vec<Reading>, Gap> {
    let declared = list_of(settings, |key| key.starts_with("Listen"));
    // At a daemon-reload systemd closes an address that is no longer declared, and opens no new one.
    let folders = [1].iter().chain(&service).map(|p| format!("/proc/{p}/fd"));
    let (open, environ) = join!(
        join_all(folders.map(async |folder| host.fs.list(&folder).await)),
        async { host.fs.read(&format!("/proc/{}/environ", service?)).await },
    );
    let open = open.iter().flatten().flat_map(|files| files.values());
    let open: HashSet<&str> = open.map(|stat| &*stat.target).collect();
    if !host.system.reads_every_file() || open.iter().all(|target| target.is_empty()) {
        let reason = format!("{} has changed, and its sockets are hidden", socket.name());
        return Err(Gap::privilege(reason));
    }
    let is_visible = !settings.iter().any(|s| ELSEWHERE.contains(&&*s.key));
    let checks = (declared.iter().filter(|_| is_visible)).map(async |setting| {
        let address = specify(&setting.value, socket.name())?;
        let is_open = is_open(host, &setting.key, &address, &open).await?;
        let [running, disk] = [is_open, true].map(|open| open.then(|| "open".to_owned()));
        let key = format!("{}={address}", setting.key);
        Some(Reading {
            source: Some(setting.file.clone()),
            ..Reading::new("sockets", &key, running, disk)
        })
    });
    let mut readings: Vec<Reading> = join_all(checks).await.into_iter().flatten().collect();

    // An address that was removed shows in the number of sockets that were loaded or passed on.
    let names = environ.iter().flat_map(|text| text.split('\0'));
    let names = names.filter_map(|variable| variable.strip_prefix("LISTEN_FDNAMES="));
    let own = list_of(settings, |key| key == "FileDescriptorName");
    let own = own.last().map_or(socket.name(), |name| &name.value);
    let passed = names.flat_map(|names| names.split(':'));
    let passed = passed.filter(|name| *name == own).count();
    let most = passed.max(socket.all("Listen").count());
    // Several socket units may pass their sockets under one name.
    if most > declared.len() && (own == socket.name() || most > passed) {
        let [running, disk] = [most, declared.len()].map(|count| Some(count.to_string()));
        readings.push(Reading::new("sockets", "number of sockets", running, disk));
    }
    Ok(readings)
}

/// Returns `None` for a kind of address that cannot be looked up.
async fn is_open(host: &Host<'_>, key: &str, address: &str, open: &HashSet<&str>) -> Option<bool> {
    let is_held =
        |inode: Option<&str>| inode.is_some_and(|n| open.contains(&*format!("socket:[{n}]")));
    let table = match key {
        "ListenStream" | "ListenSequentialPacket" => "tcp",
        "ListenDatagram" => "udp",
        "ListenFIFO" => return Some(open.contains(&*host.fs.resolve(address).await.real)),
        _ => return None,
    };
    if address.starts_with(['/', '@']) {
        let moved = address
            .strip_prefix("/var/run/")
            .map(|p| format!("/run/{p}"));
        let ending = format!(" {}", moved.as_deref().unwrap_or(address));
        let script = format!("grep -F -e {} /proc/1/net/unix", quote(&ending));
        let output = host.remote.script(script).await;
        let mut rows = output.text.lines().filter(|row| row.ends_with(&ending));
        return Some(rows.any(|row| is_held(row.split_whitespace().nth(6))));
    }
    let (ip, port) = match address.parse::<SocketAddr>() {
        Ok(address) => (Some(address.ip()), address.port()),
        Err(_) => (None, address.parse::<u16>().ok()?),
    };
    let script = format!("grep -h ':{port:04X} 0*:0000 ' /proc/1/net/{table} /proc/1/net/{table}6");
    let output = host.remote.script(script).await;
    Some(output.text.lines().any(|row| {
        let fields: Vec<&str> = row.split_whitespace().collect();
        let local = fields.get(1).and_then(|local| local.split(':').next());
        local.is_some_and(|local| is_address(local, ip)) && is_held(fields.get(9).copied())
    }))
}

/// Whether the kernel's spelling of an address is `ip`. A port alone stands for every address.
fn is_address(hex: &str, ip: Option<IpAddr>) -> bool {
    let octets = match ip {
        Some(IpAddr::V4(ip)) => ip.octets().to_vec(),
        Some(IpAddr::V6(ip)) => ip.octets().to_vec(),
        None => return hex.chars().all(|digit| digit == '0'),
    };
    let little_endian = octets.chunks(4).flat_map(|word| word.iter().rev().copied());
    hex == hex::encode_upper(little_endian.collect::<Vec<u8>>())
}

#[cfg(test)]
mod tests {
    use super::is_address;

    #[test]
    fn an_address_is_found_in_the_kernel_s_spelling() {
        assert!(is_address("0100007F", "127.0.0.1".parse().ok()));
        let loopback = "00000000000000000000000001000000";
        assert!(is_address(loopback, "::1".parse().ok()));
        assert!(is_address("00000000", None) && !is_address("0100007F", None));
    }
}
