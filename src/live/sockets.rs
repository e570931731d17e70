//! Takes a service, and gives the TCP sockets on which its process listens.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use futures::future::join_all;
use futures::join;

use crate::host::context::Host;
use crate::host::service::Service;
use crate::host::workers;
use crate::remote::batch::Batch;
use crate::remote::fs::{Fs, Listing};
use crate::remote::rounds::Output;
use crate::remote::trace;
use crate::remote::view::View;

/// The table of listeners and the process's open files. A reload can replace a socket, so the two
/// are asked for together.
pub async fn table_and_files(host: &Host<'_>, pid: u32) -> (Output, Listing) {
    // ss asks the kernel for the listeners alone, which is far quicker than /proc.
    let script = "ss -ltne || grep -h ' 0A ' /proc/self/net/tcp /proc/self/net/tcp6";
    let folder = format!("/proc/{pid}/fd");
    // Identical scripts in one round run once, even if their keys differ.
    let key = format!("{} {pid}", host.system.now);
    let (table, open) = join!(
        trace::repeatable(true, host.remote.script_once(key, script.into())),
        host.fs.list(&folder)
    );
    (table, open.unwrap_or_default())
}

/// The same for a process with a network of its own. `tables` are files in `/proc/PID/net`, of which
/// the lines that match `pattern` are read.
pub async fn of_process(
    host: &Host<'_>,
    pid: u32,
    tables: &[&str],
    pattern: &'static str,
) -> (Output, Listing) {
    let paths = Vec::from_iter(tables.iter().map(|name| format!("/proc/{pid}/net/{name}")));
    // The host's cache may hold an earlier listing.
    let fs = Fs::new(host.remote, View::default());
    let folder = format!("/proc/{pid}/fd");
    let lines = host
        .remote
        .batch(&fs.view, Batch::Lines(pattern), paths.clone());
    let (lines, open) = join!(lines, fs.list(&folder));
    let text: String = paths
        .iter()
        .filter_map(|path| lines.get(path).cloned())
        .collect();
    let status = i32::from(text.is_empty());
    (Output { status, text }, open.unwrap_or_default())
}

/// The kernel takes milliseconds for each table of TCP sockets, even an empty one.
async fn used_tables(host: &Host<'_>, pid: u32) -> Vec<&'static str> {
    let paths = ["sockstat", "sockstat6"].map(|name| format!("/proc/{pid}/net/{name}"));
    let counts = join_all(paths.iter().map(|path| host.fs.read(path))).await;
    let is_empty =
        |text: &String| text.contains("TCP: inuse 0 ") || text.contains("TCP6: inuse 0\n");
    let tables = ["tcp", "tcp6"].into_iter().zip(counts);
    let used = tables.filter(|(_, counts)| !counts.as_ref().is_some_and(is_empty));
    used.map(|(table, _)| table).collect()
}

/// The inodes of the sockets among a process's open files.
pub fn inodes(open: &Listing) -> HashSet<&str> {
    let targets = open.values().map(|stat| &*stat.target);
    targets
        .filter_map(|it| it.strip_prefix("socket:[")?.strip_suffix(']'))
        .collect()
}

/// The addresses on which the service listens. `Err` says why they cannot be seen.
pub async fn listening(service: &Service<'_>) -> Result<Vec<SocketAddr>, String> {
    let process = &service.process;
    let worker = match service.probe.loaded.newest_child {
        Some(_) => workers::worker(service).await,
        None => None,
    };
    let pid = worker.map_or(process.pid, |task| task.pid);
    let by_ss = match process.own_network {
        true => None,
        false => Some(table_and_files(service.host, pid).await),
    };
    // If ss prints rows in an unknown form, the kernel's own tables are read.
    let is_readable = |text: &str| text.lines().nth(1).is_none() || !rows(text).is_empty();
    let (table, open) = match by_ss.filter(|(table, _)| is_readable(&table.text)) {
        Some(answer) => answer,
        None => {
            let tables = used_tables(service.host, pid).await;
            of_process(service.host, pid, &tables, " 0A ").await
        }
    };
    if open.values().all(|stat| stat.target.is_empty()) {
        return Err("its sockets cannot be seen without privilege".into());
    }
    let inodes = inodes(&open);
    let all = rows(&table.text);
    if all.is_empty() && !table.ok() {
        return Err("the table of sockets could not be read".into());
    }
    let mut found: Vec<SocketAddr> = (all.into_iter())
        .filter_map(|(address, inode)| inodes.contains(inode).then_some(address))
        .collect();
    found.sort();
    found.dedup();
    Ok(found)
}

/// The address at which a client on the host can connect to a listener.
pub fn connect_address(listener: SocketAddr) -> SocketAddr {
    let ip = match listener.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, listener.port())
}

/// Each socket's address and inode.
fn rows(table: &str) -> Vec<(SocketAddr, &str)> {
    let row = |line| from_ss(line).or_else(|| from_proc_net(line));
    table.lines().filter_map(row).collect()
}

pub fn from_ss(line: &str) -> Option<(SocketAddr, &str)> {
    let fields: Vec<&str> = line.strip_prefix("LISTEN")?.split_whitespace().collect();
    let (address, port) = fields.get(2)?.rsplit_once(':')?;
    let ip = match address.split('%').next()?.trim_matches(['[', ']']) {
        // New versions of ss print `*` for a socket of both families, and old ones for IPv4.
        "*" if line.contains("v6only") => Ipv6Addr::UNSPECIFIED.into(),
        "*" => Ipv4Addr::UNSPECIFIED.into(),
        address => address.parse().ok()?,
    };
    let inode = fields.iter().find_map(|field| field.strip_prefix("ino:"))?;
    Some((SocketAddr::new(ip, port.parse().ok()?), inode))
}

pub fn from_proc_net(line: &str) -> Option<(SocketAddr, &str)> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let (address, port) = fields.get(1)?.split_once(':')?;
    let mut bytes = hex::decode(address).ok()?;
    bytes.chunks_mut(4).for_each(<[u8]>::reverse);
    let ip = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((
        SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?),
        fields.get(9)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_tables_give_the_same_socket() {
        let expected = Some(("127.0.0.1:8080".parse().unwrap(), "959"));
        assert_eq!(
            from_ss("LISTEN 0 128 127.0.0.1%lo:8080 0.0.0.0:* ino:959 sk:1 <->"),
            expected
        );
        let line = " 0: 0100007F:1F90 00000000:0000 0A 00000000:00000000 00:00000000 0 0 0 959 1";
        assert_eq!(from_proc_net(line), expected);
        let both = from_ss("LISTEN 0 128 *:22 *:* ino:7 sk:1 v6only:0 <->").unwrap();
        assert_eq!(both.0.to_string(), "[::]:22");
    }
}
