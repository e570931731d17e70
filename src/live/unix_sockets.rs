//! Takes a service, and gives the Unix sockets on which its process listens.

use std::collections::HashSet;

use super::sockets;
use crate::host::service::Service;
use crate::remote::trace;

/// The sockets' paths, sorted. The list is empty if they cannot be seen. A repeat scan does not ask
/// for it again, since a server keeps its sockets. So a caller that finds no way to reach the server,
/// which may still be starting, must call `record_uncheckable`.
pub async fn listening(service: &Service<'_>) -> Vec<String> {
    let (host, pid) = (service.host, service.process.pid);
    let found = sockets::of_process(host, pid, &["unix"], " 00010000 ");
    let (table, open) = trace::derived(found).await;
    owned(&table.text, &sockets::inodes(&open))
}

fn owned(table: &str, inodes: &HashSet<&str>) -> Vec<String> {
    let path = |line: &str| {
        let (fields, path) = line.split_once(" /")?;
        let inode = fields.split_whitespace().nth(6)?;
        inodes.contains(inode).then(|| format!("/{path}"))
    };
    let mut paths: Vec<String> = table.lines().filter_map(path).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_process_s_socket_is_left_out() {
        let row = "0000: 00000002 00000000 00010000 0001 01";
        let text = format!("{row}     7 /run/a b.sock\n{row} 8 /run/other.sock\n");
        assert_eq!(super::owned(&text, &["7"].into()), ["/run/a b.sock"]);
    }
}
