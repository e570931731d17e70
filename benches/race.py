#!/usr/bin/env python3
"""Time a scanner beside what its users would run instead, on one fleet, in one run.

Every host runs nginx and sshd, and every fifth has an nginx change that was never loaded.
The floor logs in and runs `sudo true`; nothing can do the job with less. Needs Debian's pssh;
`ansible` and `pyinfra` join the race when they are on PATH. CPU is the controller's own.
`confgap` has the two probes and no history; `default` has every probe, and history.
The hosts share this machine, so compare ratios.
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
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/lab"))

from image import KEY, LabError
from lab import NAME, Host, Lab, check

SITE = "/etc/nginx/conf.d/site.conf"
SHOW = "systemctl show nginx -p ActiveEnterTimestamp -p ExecMainStartTimestamp"
RUNBOOK = (
    f"stat -c %Y {SITE}; {SHOW}; nginx -T; stat -c %Y /etc/ssh/sshd_config; "
    "systemctl show ssh -p ExecMainStartTimestamp; sshd -T"
)
# OpenSSH's default post-quantum exchange is slow; the peers get the quick one.
KEX = "KexAlgorithms=curve25519-sha256"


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
        found["default"] = [*scan, "--history", str(lab.state / "history.db")]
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
    is_scan = name in ("confgap", "default")
    if done.returncode != (2 if is_scan else 0):
        raise LabError(f"{name} exited {done.returncode}: {(done.stdout + done.stderr)[-500:]}")
    if is_scan:
        said = {host["host"]: host["status"] for host in json.loads(done.stdout)["hosts"]}
        if said != truth:
            raise LabError(f"confgap's verdicts are wrong: {said}")


def race(lab: Lab, scanner: Path | None, hosts: int, runs: int) -> dict[str, list[float]]:
    """Each contender's median wall and CPU seconds."""
    truth = {f"web{n:03}": "in-sync" if n % 5 else "stale" for n in range(hosts)}

    def set_up(host: Host) -> None:
        host.play("site one; start nginx" + ("; site two" if truth[host.name] == "stale" else ""))

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(set_up, lab.up(list(truth))))
    figures: dict[str, list[tuple[float, float]]] = {}
    for _ in range(runs):
        for name, argv in contenders(lab, scanner).items():
            done, wall, cpu = timed(lab, argv)
            verify(name, done, truth)
            figures.setdefault(name, []).append((wall, cpu))
            if name == "ansible":
                time.sleep(22)  # its shared connections must lapse before the next run
    return {
        name: [statistics.median(column) for column in zip(*rows, strict=True)]
        for name, rows in figures.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scanner", nargs="?", type=lambda path: Path(path).resolve())
    parser.add_argument("--hosts", type=int, default=20)
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    check()
    lab = Lab(f"{NAME}.r{os.getpid()}")
    try:
        medians = race(lab, args.scanner, args.hosts, args.runs)
    finally:
        lab.down()
    print(f"{args.hosts} hosts, {os.cpu_count()} cores, median of {args.runs}")
    for name, (wall, cpu) in medians.items():
        ratio, per_host = wall / medians["floor"][0], 1000 * cpu / args.hosts
        print(f"{name:8} {wall:7.2f} s  {ratio:6.2f}x floor  {per_host:7.1f} ms CPU a host")


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"race: {error}")
