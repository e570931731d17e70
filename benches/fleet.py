#!/usr/bin/env python3
"""Sweep a simulated fleet twice with one history, report on it, and show time, memory and CPU.

The simulator (benches/simulator/) is a real SSH server on loopback addresses. It answers with what
six lab hosts answered, after a delay on every round trip. benches/fleet_hosts.py has those hosts
and their shares of the fleet. Each simulated host has its own names in its files, and 2% are stale.
Every verdict in JSON, CSV and JSON Lines is checked. Of a table, the totals are checked.

    cargo build --release --bins --examples
    benches/fleet.py target/release/confgap target/release/examples/simulator
"""

import argparse
import ipaddress
import os
import resource
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/lab"))

from fleet_hosts import KINDS, TURNS, Kind, kind_of, name_of
from fleet_verdicts import FORMATS, verify

from image import KEY, LabError
from lab import NAME, Host, Lab, check, run_main

FIRST_ADDRESS = ipaddress.IPv4Address("127.1.0.0")
STEPS = ("first", "repeat", "report")
COLUMNS = ["Hosts", "Step", "Formats", "Time", "Peak memory", "CPU a host", "History"]
COLUMNS += ["Requests a host", "Sent, received a host", "Simulator's CPU a host"]
# A scan does not trust a file that changed in the last few seconds to stay as it is.
SETTLE_SECONDS = 6


@dataclass
class Simulator:
    process: subprocess.Popen[str]
    port: int

    def tell(self, command: str) -> list[int]:
        """Since the last call: requests, those that went to a real host, and bytes each way."""
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        return [int(word) for word in self.process.stdout.readline().split()]

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(") ", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Bench:
    args: argparse.Namespace
    lab: Lab
    folder: Path

    @contextmanager
    def simulator(self) -> Iterator[Simulator]:
        sources = self.lab.up([kind.name for kind in KINDS])
        with ThreadPoolExecutor(len(KINDS)) as pool:
            list(pool.map(Kind.set_up, KINDS, sources))
        for suffix in ("", ".pub"):
            key = sources[0].play(f"cat /etc/ssh/ssh_host_ed25519_key{suffix}")
            (self.folder / f"host_key{suffix}").write_text(key)
        time.sleep(SETTLE_SECONDS)
        ssh = ["ssh", "-F", "none", "-i", str(KEY), "-l", "ops"]
        ssh += ["-o", f"UserKnownHostsFile={self.lab.known_hosts}"]
        argv = [self.args.simulator, "--delay", self.args.delay, "--authorized-key", f"{KEY}.pub"]
        argv += ["--host-key", self.folder / "host_key"]
        argv += [shlex.join([*ssh, Host(self.lab, kind.name).address]) for kind in TURNS]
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
        with known.open("w") as file:
            file.writelines(f"[{FIRST_ADDRESS + n}]:{port} {key}\n" for n in range(hosts))
        with inventory.open("w") as file:
            # The kinds take turns, so that the load is even throughout a sweep.
            for n in range(hosts):
                file.write(f"{name_of(n)} ansible_host={FIRST_ADDRESS + n}\n")
            for kind in KINDS:
                file.write(f"[{kind.name}]\n")
                file.writelines(f"{name_of(n)}\n" for n in range(hosts) if kind_of(n) is kind)
            file.write(f"[all:vars]\nansible_port={port}\nansible_user=ops\nansible_become=true\n")
            file.write(f"ansible_ssh_private_key_file={KEY}\n")
            file.write(f"ansible_ssh_common_args='-o UserKnownHostsFile={known}'\n")
        return inventory

    def run(self, argv: list[str | Path], hosts: int, name: str, formats: list[str]) -> list[str]:
        """Runs confgap once for all the formats, checks each output, and gives the figures."""
        is_report = "report" in argv
        paths = [self.folder / f"{name}.{form}" for form in formats]
        argv = [*argv, "--format", formats[0]]
        argv += [f"--output={form}={path}" for form, path in zip(formats, paths, strict=True)][1:]
        with paths[0].open("w") as out, tempfile.TemporaryFile("w+") as err:
            started = time.monotonic()
            process = subprocess.Popen(
                argv if is_report else self.lab.command(*argv),
                cwd=self.folder,
                env=self.lab.private_environment() | {"HOME": str(self.folder)},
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
        for form, path in zip(formats, paths, strict=True):
            verify(path, form, hosts, is_report)
            if not self.args.keep:
                path.unlink()
        cpu = 1000 * (usage.ru_utime + usage.ru_stime) / hosts
        memory = usage.ru_maxrss * 1024 / 1e6
        return [", ".join(formats), f"{wall:.1f} s", f"{memory:.0f} MB", f"{cpu:.2f} ms"]

    def confgap(self, step: str) -> list[str | Path]:
        return [*(word.replace("{step}", step) for word in self.args.under), self.args.scanner]

    def history(self, hosts: int) -> Path:
        return self.folder / f"{hosts}.db"

    def show(self, hosts: int, step: str, figures: list[str], more: Sequence[str]) -> None:
        size = sum(path.stat().st_size for path in self.folder.glob(f"{hosts}.db*"))
        row([f"{hosts:,}", step, *figures, f"{size / 1e6:.0f} MB", *more])

    def sweep(self, simulator: Simulator, hosts: int, step: str) -> None:
        def scan(count: int, history: Path) -> list[str | Path]:
            inventory = self.write_inventory(count, simulator.port)
            return ["scan", "-i", inventory, "--history", history, *self.args.scan]

        # A few hosts go first, so that the real hosts have answered before the time is taken. They
        # are asked anew for each sweep, so their clocks have moved on and all else is as it was.
        simulator.tell("forget")
        few = scan(len(TURNS), self.folder / f"few-of-{hosts}.db")
        self.run([self.args.scanner, *few], len(TURNS), "few", ["jsonl"])
        simulator.tell("count")
        before = simulator.cpu_seconds()
        argv = [*self.confgap(step), *scan(hosts, self.history(hosts))]
        figures = self.run(argv, hosts, f"{hosts}-{step}", self.args.formats)
        answered, recorded, sent, received = simulator.tell("count")
        cpu = simulator.cpu_seconds() - before
        if machines(self.history(hosts)) != hosts:
            raise LabError("the history does not hold a machine for each host")
        if recorded > answered / 100:
            raise LabError(
                f"{recorded} requests differ from host to host: see benches/simulator/tape.rs"
            )
        traffic = f"{sent / hosts / 1e3:.0f} kB, {received / hosts / 1e3:.0f} kB"
        more = [f"{answered / hosts:.1f}", traffic, f"{1000 * cpu / hosts:.2f} ms"]
        self.show(hosts, step, figures, more)

    def report(self, hosts: int) -> None:
        for form in self.args.formats:
            argv = [*self.confgap(f"report-{form}"), "report", "--history", self.history(hosts)]
            self.show(hosts, "report", self.run(argv, hosts, f"{hosts}-report", [form]), [""] * 3)


def row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def machines(history: Path) -> int:
    with closing(sqlite3.connect(history)) as database:
        return int(database.execute("SELECT count(DISTINCT machine) FROM hosts").fetchone()[0])


def run(bench: Bench) -> None:
    args = bench.args
    print(f"{os.cpu_count()} cores, round trips of {args.delay}\n")
    row(COLUMNS)
    row(["---"] * len(COLUMNS))
    if "first" in args.steps:
        with bench.simulator() as simulator:
            for hosts in args.hosts:
                for step in (step for step in STEPS[:2] if step in args.steps):
                    bench.sweep(simulator, hosts, step)
    if "report" in args.steps:
        for hosts in args.hosts:
            bench.report(hosts)


def sizes(text: str) -> list[int]:
    counts = sorted({int(word) for word in text.split(",")})
    if not len(TURNS) <= counts[0] <= counts[-1] <= 100_000:
        raise argparse.ArgumentTypeError(f"a fleet has {len(TURNS)} to 100,000 hosts")
    return counts


def some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if not set(text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return list(dict.fromkeys(text.split(",")))

    return parse


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("scanner", type=lambda path: Path(path).resolve())
    add("simulator", type=lambda path: Path(path).resolve())
    add("--hosts", type=sizes, default="10000", help="one size or more (default: %(default)s)")
    add("--steps", type=some_of(STEPS), default=",".join(STEPS), help="(default: %(default)s)")
    add(
        "--formats",
        type=some_of(FORMATS),
        default="table,json,csv,jsonl",
        help="a sweep writes them all at once, and each gets a report of its own; "
        "html may be added (default: %(default)s)",
    )
    add("--delay", default="50ms", help="of each round trip (default: %(default)s)")
    add("--scan", type=shlex.split, default="", help="more arguments for scan")
    add("--under", type=shlex.split, default="", help="a profiler; {step} becomes the step's name")
    add(
        "--keep",
        type=lambda path: Path(path).resolve(),
        help="a new folder to keep the history and the outputs in; `--steps report` can reuse it",
    )
    args = parser.parse_args()
    if "first" in args.steps and args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists, and a first sweep needs an empty history")
    if "first" not in args.steps and (args.steps != ["report"] or not args.keep):
        parser.error("without the first sweep, only `--steps report --keep FOLDER` can run")
    return args


def main() -> int:
    args = arguments()
    check()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16_384), most))
    lab = Lab(f"{NAME}.f{os.getpid()}")
    try:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            folder = args.keep or Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            run(Bench(args, lab, folder))
    finally:
        lab.down()
    return 0


if __name__ == "__main__":
    run_main("fleet", main)
