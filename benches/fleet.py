#!/usr/bin/env python3
"""Sweep a simulated fleet twice with one history, and report time, memory and CPU.

The simulator (benches/simulator/) is a real SSH server on loopback addresses. It answers with what
two lab hosts answered, after a delay on every round trip. Both run nginx and sshd, and one has an
nginx change that was never loaded; every fifth simulated host answers as that one.

    cargo build --release --bins --examples
    benches/fleet.py target/release/confgap target/release/examples/simulator
"""

import argparse
import ipaddress
import json
import os
import resource
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/lab"))

from image import KEY, LabError
from lab import NAME, Host, Lab, check

FIRST_ADDRESS = ipaddress.IPv4Address("127.1.0.0")
STALE_EVERY = 5
# What the simulator offers. The sshd probe would find any other config stale.
OFFER = """
cat > /etc/ssh/sshd_config.d/00-offer.conf <<EOF
KexAlgorithms curve25519-sha256
Ciphers aes128-gcm@openssh.com
MACs hmac-sha2-256-etm@openssh.com
Compression no
PasswordAuthentication no
KbdInteractiveAuthentication no
EOF
pause; systemctl restart ssh
"""


@dataclass
class Simulator:
    process: subprocess.Popen[str]
    port: int

    def counts(self) -> tuple[int, int, float]:
        """Requests answered, requests that a real host was asked, and CPU seconds."""
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        answered, recorded = map(int, self.process.stdout.readline().split())
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(") ", 1)[1].split()
        return answered, recorded, (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Bench:
    args: argparse.Namespace
    lab: Lab
    clean: Host
    stale: Host
    folder: Path

    @contextmanager
    def simulator(self) -> Iterator[Simulator]:
        ssh = ["ssh", "-F", "none", "-i", str(KEY), "-l", "ops"]
        ssh += ["-o", f"UserKnownHostsFile={self.lab.known_hosts}"]
        turns = [self.stale] + [self.clean] * (STALE_EVERY - 1)
        argv = [self.args.simulator, "--delay", self.args.delay, "--authorized-key", f"{KEY}.pub"]
        argv += ["--host-key", self.folder / "host_key"]
        argv += [shlex.join([*ssh, host.address]) for host in turns]
        with subprocess.Popen(
            self.lab.command(*argv), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdout
            port = process.stdout.readline()
            if not port:
                raise LabError("the simulator did not start")
            yield Simulator(process, int(port))

    def write_inventory(self, hosts: int, port: int) -> Path:
        known, inventory = self.folder / "known_hosts", self.folder / "hosts.ini"
        key = (self.folder / "host_key.pub").read_text().strip()
        known.write_text("".join(f"[{FIRST_ADDRESS + n}]:{port} {key}\n" for n in range(hosts)))
        lines = [f"web{n:05} ansible_host={FIRST_ADDRESS + n}" for n in range(hosts)]
        lines += ["[all:vars]", f"ansible_port={port}", "ansible_user=ops", "ansible_become=true"]
        lines += [f"ansible_ssh_private_key_file={KEY}"]
        lines += [f"ansible_ssh_common_args='-o UserKnownHostsFile={known}'"]
        inventory.write_text("\n".join(lines) + "\n")
        return inventory

    def scan(self, hosts: int, port: int, *more: str) -> tuple[float, resource.struct_rusage]:
        """A time counts only for a sweep that judged every host rightly."""
        inventory = self.write_inventory(hosts, port)
        argv = [*self.args.under, self.args.scanner, "scan", "-i", inventory, "--format", "jsonl"]
        argv += [*self.args.scan, *more]
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            started = time.monotonic()
            process = subprocess.Popen(
                self.lab.command(*argv),
                cwd=self.folder,
                env=self.lab.private_environment(),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall, process.returncode = time.monotonic() - started, os.waitstatus_to_exitcode(status)
            err.seek(0)
            said = err.read()
            if process.returncode != 2 or (said and not self.args.under):
                raise LabError(f"confgap exited {process.returncode}: {said[-500:]}")
            out.seek(0)
            verify(out, hosts)
        return wall, usage

    def sweep(self, hosts: int, label: str) -> None:
        # Each sweep has a new recording, so that the hosts' clocks move on between them.
        with self.simulator() as simulator:
            self.scan(STALE_EVERY, simulator.port, "--no-history")
            before = simulator.counts()
            wall, usage = self.scan(hosts, simulator.port, "--history", f"{hosts}.db")
            answered, recorded, cpu = (
                b - a for a, b in zip(before, simulator.counts(), strict=True)
            )
        if machines(self.folder / f"{hosts}.db") != hosts:
            raise LabError("the history does not hold a machine for each host")
        if recorded > answered / 100:
            raise LabError(
                f"{recorded} requests differ from host to host: see benches/simulator/tape.rs"
            )
        own = usage.ru_utime + usage.ru_stime
        cells = [f"{hosts:,}", label, f"{wall:.1f} s", f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB"]
        cells += [f"{1000 * seconds / hosts:.2f} ms" for seconds in (own, cpu)]
        print("|", " | ".join(cells), f"| {answered / hosts:.0f} |", flush=True)


def verify(lines: Iterable[str], hosts: int) -> None:
    """Each host's nginx is as it is there, its sshd is in sync, and nothing else is amiss."""
    expected = {
        (f"web{n:05}", probe, "stale" if probe == "nginx" and n % STALE_EVERY == 0 else "in-sync")
        for n in range(hosts)
        for probe in ("nginx", "sshd")
    }
    for line in lines:
        entry = json.loads(line)
        said = (entry["host"], entry["probe"], entry["state"])
        if said in expected:
            expected.remove(said)
        elif entry["state"] not in ("in-sync", "not-running", "closed"):
            raise LabError(f"a wrong verdict: {line}")
    if expected:
        raise LabError(f"{len(expected)} verdicts are missing, such as {min(expected)}")


def machines(history: Path) -> int:
    with closing(sqlite3.connect(history)) as database:
        return int(database.execute("SELECT count(DISTINCT machine) FROM hosts").fetchone()[0])


def run(args: argparse.Namespace, lab: Lab, folder: Path) -> None:
    clean, stale = lab.up(["clean", "stale"])
    clean.play(f"{OFFER}site one; start nginx")
    stale.play(f"{OFFER}site one; start nginx; site two")
    for suffix in ("", ".pub"):
        key = clean.play(f"cat /etc/ssh/ssh_host_ed25519_key{suffix}")
        (folder / f"host_key{suffix}").write_text(key)
    bench = Bench(args, lab, clean, stale, folder)
    print(f"{os.cpu_count()} cores, round trips of {args.delay}\n")
    print("| Hosts | Sweep | Time | Peak memory | CPU a host | Simulator's CPU a host | Requests |")
    print("| --- " * 7 + "|", flush=True)
    for hosts in args.hosts:
        for label in ("first", "second"):
            bench.sweep(hosts, label)


def sizes(text: str) -> list[int]:
    counts = sorted({int(word) for word in text.split(",")})
    if not 1 <= counts[0] <= counts[-1] <= 100_000:
        raise argparse.ArgumentTypeError("a fleet has 1 to 100,000 hosts")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scanner", type=lambda path: Path(path).resolve())
    parser.add_argument("simulator", type=lambda path: Path(path).resolve())
    parser.add_argument("--hosts", type=sizes, default="1000,10000")
    parser.add_argument("--delay", default="50ms")
    parser.add_argument("--scan", type=shlex.split, default="", help="more arguments for scan")
    parser.add_argument("--under", type=shlex.split, default="", help="a profiler to run it under")
    args = parser.parse_args()
    check()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    lab = Lab(f"{NAME}.f{os.getpid()}")
    try:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            run(args, lab, Path(folder))
    finally:
        lab.down()


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"fleet: {error}")
