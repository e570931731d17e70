#!/usr/bin/env python3
"""Time the scan of one host of each kind, or with --profile show where its CPU goes.

The profile needs Debian's linux-perf and pssh, and starts with the floor: a login and `sudo true`.
The case `logs` needs 3 GB of disk, which is given back.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/lab"))

import tracing
from cases import CASES, Case
from race import contenders

from image import LabError
from lab import NAME, Host, Lab, check


def clock(case: Case, scanner: Path, host: Host, runs: int) -> None:
    times = []
    for _ in range(runs):
        started = time.monotonic()
        done = subprocess.run(
            host.lab.command(*case.scan(scanner, host)),
            cwd=host.lab.state,
            env=host.lab.private_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        times.append(time.monotonic() - started)
        case.verify(done)
    print(f"  first {times[0]:.2f} s, median {statistics.median(times):.2f} s")


def profile(case: Case, scanner: Path, host: Host, runs: int) -> None:
    trace, rounds = tracing.Trace(), 0
    for _ in range(runs):
        done = tracing.follow(host, [*case.scan(scanner, host), "-vv"], trace)
        case.verify(done)
        rounds += done.stderr.count("a round of ")
    print(f"{'rounds':28} {rounds / runs:6.1f}")
    tracing.show(trace, runs)


def floor(lab: Lab, runs: int) -> None:
    trace, [host] = tracing.Trace(), lab.up(["web"])
    for _ in range(runs):
        if tracing.follow(host, contenders(lab, None)["floor"], trace).returncode:
            raise LabError("parallel-ssh could not log in")
    print("floor: a login and `sudo true`")
    tracing.show(trace, runs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scanner", type=lambda path: Path(path).resolve())
    parser.add_argument("--case", action="append", choices=CASES, help="the default is all")
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    check()
    lab = Lab(f"{NAME}.h{os.getpid()}")
    try:
        if args.profile:
            floor(lab, args.runs)
        for name in args.case or CASES:
            lab.down()
            case, [host] = CASES[name], lab.up(["web"])
            case.set_up(args.scanner, host)
            print(f"{name}: {case.about}", flush=True)
            (profile if args.profile else clock)(case, args.scanner, host, args.runs)
    finally:
        lab.down()


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(f"host: {error}")
