//! A scan leaves a host as it was.

use std::collections::BTreeSet;

use super::{Lab, stdout_of};

/// Every file with its size, owner and times, every mount and every process. What is left out
/// is what any login with sudo writes.
const SNAPSHOT: &str = r"
soon fails pgrep -u ops
find / /run /run/lock /tmp /dev /dev/shm -xdev \
  \( -path /var/log/journal -o -path /run/log/journal -o -path /run/systemd/journal \
     -o -path /run/sudo -o -path /run/motd.dynamic -o -path /run/utmp \
     -o -path '/var/log/[bw]tmp*' -o -path /var/log/lastlog \) -prune \
  -o -path /run -o -path /var/log -o -path /proc -o -path /sys -o ! -type c \
  -printf '%p %y %s %m %U:%G %T@ %C@ %l\n'
cat /proc/1/mounts
exec ps -N -C ps -o pid,args --no-headers
";

fn snapshot(lab: &Lab) -> BTreeSet<String> {
    let text = lab.play("web", SNAPSHOT);
    text.lines().map(str::to_owned).collect()
}

fn differences(lab: &Lab, before: &BTreeSet<String>) -> Vec<String> {
    lab.play("web", "sleep 1");
    snapshot(lab)
        .symmetric_difference(before)
        .cloned()
        .collect()
}

#[test]
#[ignore = "needs the lab"]
fn a_scan_changes_no_file_and_leaves_no_process() {
    let lab = Lab::up(&["web"]);
    lab.play(
        "web",
        r"
        cert old /etc/tls/web; tls_site /etc/tls/web; start nginx; app
        mkdir /srv/uploads
        write /etc/nginx/conf.d/new.conf '
          proxy_cache_path /var/cache/new-cache keys_zone=c:1m;
          client_body_temp_path /srv/uploads;
          proxy_temp_path /dev/shm/new-temp;
          access_log /var/log/nginx/new-access.log;
          access_log /tmp/new-access.log;
          error_log /run/new-error.log;'
        sed -i 's,^pid .*,pid /run/new.pid;,' /etc/nginx/nginx.conf
        append /etc/ssh/sshd_config 'PasswordAuthentication no'
        write /etc/default/app MODE=two
        ",
    );
    // The first login of all creates the login records.
    stdout_of(&mut lab.ssh("web", "sudo true"));
    let before = snapshot(&lab);

    let scan = lab.scan(&["--no-history"]);
    assert_eq!(scan.service("web", "nginx")["verdict"], "stale");
    assert_eq!(scan.service("web", "sshd")["verdict"], "stale");
    assert_eq!(differences(&lab, &before), [""; 0]);

    // The comparison does see what the runbook's own command does.
    lab.play("web", "nginx -T");
    let changed = differences(&lab, &before);
    for path in [
        "/var/cache/new-cache ",
        "/srv/uploads ",
        "/dev/shm/new-temp ",
        "/tmp/new-access.log ",
    ] {
        assert!(changed.iter().any(|line| line.starts_with(path)), "{path}");
    }
}
