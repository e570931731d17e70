#!/usr/bin/env python3
"""Time a scanner beside what its users would run instead, on one fleet, in one run.

Every host runs nginx and sshd, and every fifth has an nginx change that was never loaded.
The floor logs in and runs `sudo true`; nothing can do the job with less. Needs Debian's pssh;
`ansible` and `pyinfra` join the race when they are on PATH. CPU is the controller's own.
The hosts share this machine, so compare ratios. There are three scans:

  confgap  the probes for nginx and sshd, without a history
  first    every probe and discovery, without a history
  again    every probe and discovery, with a history that already knows the hosts

--round-trip needs Debian's vde-switch and vde-wirefilter too.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/lab"))

import slow_link

from image import KEY, LabError
from lab import NAME, Host, Lab, check, run_main

SITE = "/etc/nginx/conf.d/site.conf"
SHOW = "systemctl show nginx -p ActiveEnterTimestamp -p ExecMainStartTimestamp"
RUNBOOK = (
    f"stat -c %Y {SITE}; {SHOW}; nginx -T; stat -c %Y /etc/ssh/sshd_config; "
    "systemctl show ssh -p ExecMainStartTimestamp; sshd -T"
)
# OpenSSH's default post-quantum exchange is slow; the peers get the quick one.
KEX = "KexAlgorithms=curve25519-sha256"
SCANS = ("confgap", "first", "again")
# A scan does not trust a file that changed in the last few seconds to stay as it is.
SETTLE_SECONDS = 6


def contenders(lab: Lab, scanner: Path | None) -> dict[str, list[str]]:
    addresses = [host.address for host in lab.hosts()]
    pssh = ["parallel-ssh", "-i", "-p", "50", "-t", "120", "-l", "ops", "-H", " ".join(addresses)]
    pssh += ["-O", KEX, "-O", f"IdentityFile={KEY}", "-O", f"UserKnownHostsFile={lab.known_hosts}"]
    found = {"floor": [*pssh, "sudo true"], "pssh": [*pssh, f"sudo sh -c '{RUNBOOK}'"]}
    if shutil.which("ansible"):
        ansible = f"ansible all -i {lab.inventory} -f 50 -T 120 --ssh-extra-args='-o {KEX}'"
        tasks = [f"stat -a path={SITE}", f"command -a '{SHOW}'", "command -a 'nginx -T'"]
        found["ansible"] = [
            "env",
            "ANSIBLE_PIPELINING=1",
            "ANSIBLE_SSH_ARGS=-o ControlMaster=auto -o ControlPersist=20s",
            "sh",
            "-ec",
            "; ".join(f"{ansible} -m {task}" for task in tasks),
        ]
    if shutil.which("pyinfra"):
        fleet = lab.state / "fleet.py"
        fleet.write_text(f"hosts = {addresses}")
        login = ["--user", "ops", "--key", str(KEY), "--sudo", "--parallel", "50"]
        login += ["--data", f"ssh_known_hosts_file={lab.known_hosts}"]
        found["pyinfra"] = ["pyinfra", *login, str(fleet), "exec", "--", RUNBOOK]
    if scanner:
        scan = [str(scanner), "scan", "-i", str(lab.inventory), "--format", "json"]
        found["confgap"] = [*scan, "--probe", "nginx", "--probe", "sshd", "--no-history"]
        found["first"] = [*scan, "--no-history"]
        found["again"] = [*scan, "--history", str(lab.state / "history.db")]
    return found


def timed(lab: Lab, argv: list[str]) -> tuple[subprocess.CompletedProcess[str], float, float]:
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(
        lab.command(*argv),
        cwd=lab.state,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    wall, after = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return done, wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def verify(name: str, done: subprocess.CompletedProcess[str], truth: dict[str, str]) -> None:
    """A time counts only for a run that did the job."""
    is_scan = name in SCANS
    if done.returncode != (2 if is_scan else 0):
        raise LabError(f"{name} exited {done.returncode}: {(done.stdout + done.stderr)[-500:]}")
    if is_scan:
        said = {host["host"]: host["status"] for host in json.loads(done.stdout)["hosts"]}
        if said != truth:
            raise LabError(f"confgap's verdicts are wrong: {said}")


def start_hosts(lab: Lab, hosts: int) -> dict[str, str]:
    """Gives the status that each host really has."""
    truth = {f"web{n:03}": "in-sync" if n % 5 else "stale" for n in range(hosts)}

    def set_up(host: Host) -> None:
        host.play("site one; start nginx" + ("; site two" if truth[host.name] == "stale" else ""))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(set_up, lab.up(list(truth))))
    time.sleep(SETTLE_SECONDS)
    return truth


def race(lab: Lab, args: argparse.Namespace, truth: dict[str, str]) -> dict[str, list[float]]:
    """Each contender's median wall and CPU seconds."""
    entered = contenders(lab, args.scanner)
    if args.only:
        entered = {name: argv for name, argv in entered.items() if name in ("floor", *args.only)}
    if "again" in entered:
        verify("again", timed(lab, entered["again"])[0], truth)
    figures: dict[str, list[tuple[float, float]]] = {}
    for _ in range(args.runs):
        for name, argv in entered.items():
            done, wall, cpu = timed(lab, argv)
            verify(name, done, truth)
            figures.setdefault(name, []).append((wall, cpu))
            if name == "ansible":
                time.sleep(22)  # its shared connections must lapse before the next run
    return {
        name: [statistics.median(column) for column in zip(*rows, strict=True)]
        for name, rows in figures.items()
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scanner", nargs="?", type=lambda path: Path(path).resolve())
    parser.add_argument("--hosts", type=int, default=20)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--round-trip", type=float, metavar="MS", help="delay the link")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="race only these and the floor")
    args = parser.parse_args()
    check()
    needed = {"parallel-ssh": "pssh"} | (slow_link.PACKAGES if args.round_trip else {})
    if missing := [package for program, package in needed.items() if not shutil.which(program)]:
        raise LabError(f"install these Debian packages first: {' '.join(missing)}")
    lab = Lab(f"{NAME}.r{os.getpid()}")
    try:
        truth = start_hosts(lab, args.hosts)
        with slow_link.delayed(lab, args.round_trip) if args.round_trip else nullcontext():
            round_trip = slow_link.round_trip_ms(lab)
            medians = race(lab, args, truth)
    finally:
        lab.down()
    print(f"{args.hosts} hosts, {os.cpu_count()} cores, median of {args.runs}")
    print(f"A round trip on the idle link took {round_trip:.1f} ms")
    for name, (wall, cpu) in medians.items():
        ratio, per_host = wall / medians["floor"][0], 1000 * cpu / args.hosts
        print(f"{name:8} {wall:7.2f} s  {ratio:6.2f}x floor  {per_host:7.1f} ms CPU a host")
    return 0


if __name__ == "__main__":
    run_main("race", main)
