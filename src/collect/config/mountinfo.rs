//! Takes a process, and gives its mounts from `/proc/PID/mountinfo`.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::host::context::Host;

pub struct Mount<'a> {
    pub id: &'a str,
    pub parent: &'a str,
    pub device: &'a str,
    /// The file or folder of that device that is mounted.
    pub root: Cow<'a, str>,
    pub point: Cow<'a, str>,
    pub is_automount: bool,
}

pub async fn read(host: &Host<'_>, pid: u32) -> Option<String> {
    host.fs.read(&format!("/proc/{pid}/mountinfo")).await
}

fn unescape(path: &str) -> Cow<'_, str> {
    match path.contains('\\') {
        true => path.replace("\\040", " ").replace("\\134", "\\").into(),
        false => path.into(),
    }
}

pub fn parse(table: &str) -> impl Iterator<Item = Mount<'_>> {
    table.lines().filter_map(|line| {
        let mut fields = line.split(' ');
        Some(Mount {
            id: fields.next()?,
            parent: fields.next()?,
            device: fields.next()?,
            root: unescape(fields.next()?),
            point: unescape(fields.next()?),
            is_automount: line.contains(" - autofs "),
        })
    })
}

/// The device that holds a path without links, and the path on that device.
pub fn locate<'a>(mounts: &[Mount<'a>], real: &str) -> Option<(&'a str, PathBuf)> {
    let above = mounts.iter();
    let above = above.filter_map(|it| Some((it, Path::new(real).strip_prefix(&*it.point).ok()?)));
    // Of several mounts on one point, the last is on top.
    let (mount, rest) = above.max_by_key(|(mount, _)| mount.point.len())?;
    Some((mount.device, Path::new(&*mount.root).join(rest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mount_from_elsewhere_moves_a_path() {
        let table = "1 0 8:1 / / rw\n2 1 8:1 /etc /etc ro\n3 2 8:1 /etc/a /etc/a ro\n\
                     4 3 8:2 /srv/a\\040b /etc/a rw\n";
        let mounts = Vec::from_iter(parse(table));
        let at = |path| locate(&mounts, path).unwrap();
        assert_eq!(at("/etc/ab"), ("8:1", "/etc/ab".into()));
        assert_eq!(at("/etc/a/x"), ("8:2", "/srv/a b/x".into()));
    }
}
