//! What the other tests rely on the lab for.

use super::{Lab, stdout_of};

#[test]
#[ignore = "needs the lab"]
fn hosts_are_distinct_and_keep_their_files_over_a_reboot() {
    let lab = Lab::up(&["a", "b"]);
    let login = |host, command| stdout_of(&mut lab.ssh(host, command));
    assert_eq!(login("b", "sudo hostname"), "b\n");
    let machine = login("a", "cat /etc/machine-id");
    assert_ne!(machine, login("b", "cat /etc/machine-id"));

    let boot = "cat /proc/sys/kernel/random/boot_id";
    let first_boot = lab.play("a", boot);
    lab.play("a", "site kept; systemctl enable nginx");
    lab.reboot("a");
    lab.play("a", "serves kept");
    assert_ne!(lab.play("a", boot), first_boot);
    assert_eq!(login("a", "cat /etc/machine-id"), machine);
}
