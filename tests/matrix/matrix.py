#!/usr/bin/env python3
"""Check a scanner against the oldest and newest versions of each service.

Each row of versions.toml boots a host, and plays its service's steps on it in order. A scan
follows every step, and a proof shows from the service's own behaviour what is true.

    matrix.py target/debug/confgap                    every row
    matrix.py --quick target/debug/confgap            a few rows on Debian 12
    matrix.py target/debug/confgap sshd/ redis/6.0    those whose name starts so
    matrix.py - --quick --build                       only build what their hosts boot from
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "lab"))

import grade
import image
import table
from image import LabError
from lab import NAME, Host, Lab, check, run_main


@dataclass(frozen=True)
class Outcome:
    """What became of one step."""

    name: str
    faults: list[str]
    report: str = ""


def confgap(binary: Path, lab: Lab, *args: str) -> subprocess.CompletedProcess[str]:
    return lab.run(binary, *args, "-i", lab.inventory)


def play_step(binary: Path, host: Host, prelude: str, step: table.Step) -> Outcome:
    scenario = step.scenario
    args = ([] if scenario.probe == "*" else ["--probe", scenario.probe]) + scenario.args
    host.play(f"{prelude}\n{scenario.steps[0]}\nsettle")
    if step.fix:
        history = str(host.lab.state / "history.db")
        fix = confgap(binary, host.lab, "fix", "--yes", "--history", history, *args)
        if fix.returncode:
            return Outcome(scenario.name, [f"fix exits {fix.returncode}"], fix.stdout + fix.stderr)
    scan = confgap(binary, host.lab, "scan", "--format", "json", "--no-history", *args)
    host.play(f"{prelude}\n{scenario.proof}")
    try:
        (report,) = json.loads(scan.stdout)["hosts"]
        times = {"alive": (host.created, time.time())}
        faults = list(grade.faults(scenario, report, scan.returncode, times))
    except (KeyError, TypeError, ValueError):
        faults = [f"no report (exit {scan.returncode}): {scan.stderr.strip()[-300:]}"]
    return Outcome(scenario.name, faults, scan.stdout + scan.stderr)


def play(binary: Path, row: table.Row, lab: Lab) -> Iterator[Outcome]:
    """Play a row's steps. One whose script fails ends the row, since the later ones build on it."""
    service = table.service(row.service)
    prelude = f"{row.variables}\n{service.prelude}"
    name = "set-up"
    try:
        (host,) = lab.up(["host"], row.recipe, row.install())
        running = host.play(f"{prelude}\nset_up >&2\nversion").strip()
        if not row.is_version(running):
            raise LabError(f"the version that runs is {running!r}")
        yield Outcome(f"runs {running} on Debian {row.debian}", [])
        for step in (step for step in service.steps if step.is_for(row)):
            name = step.scenario.name
            yield play_step(binary, host, prelude, step)
    except (LabError, subprocess.TimeoutExpired) as error:
        yield Outcome(name, [f"could not be played: {error}"])
    finally:
        lab.down()


def run(binary: Path, rows: list[table.Row], hosts: int, verbose: bool) -> int:
    """Play rows, each in a lab of its own, and return how many failed."""
    check()
    whole, failed = Lab(f"{NAME}.m{os.getpid()}"), 0
    pool = ThreadPoolExecutor(hosts)

    def outcomes_of(number: int) -> list[Outcome]:
        return list(play(binary, rows[number], Lab(f"{whole.name}.{number}")))

    try:
        jobs = {pool.submit(outcomes_of, number): row for number, row in enumerate(rows)}
        for job in as_completed(jobs):
            name, outcomes = jobs[job].name, job.result()
            wrong = [outcome for outcome in outcomes if outcome.faults]
            failed += bool(wrong)
            if not wrong:
                print(f"ok   {name}: {', '.join(it.name for it in outcomes)}", flush=True)
            for outcome in wrong:
                line = f"FAIL {name} {outcome.name}: {'; '.join(outcome.faults)}"
                print(" | ".join(line.splitlines()), flush=True)
                if verbose:
                    print(outcome.report, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
        whole.down()
    return failed


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scanner", type=Path, help="the confgap binary")
    parser.add_argument("prefixes", nargs="*")
    parser.add_argument("--quick", action="store_true", help="play only the rows marked quick")
    parser.add_argument("--build", action="store_true", help="build the images, and play nothing")
    parser.add_argument(
        "--hosts",
        type=int,
        default=os.environ.get("LAB_HOSTS", "4"),
        metavar="N",
        help="how many hosts are alive at once (LAB_HOSTS, default 4)",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="print each failed report")
    return parser.parse_intermixed_args()


def main() -> int:
    args = arguments()
    rows = [row for row in table.rows() if row.quick or not args.quick]
    for prefix in args.prefixes:
        if not any(row.name.startswith(prefix) for row in rows):
            raise LabError(f"no row's name starts with {prefix}")
    rows = [row for row in rows if row.name.startswith(tuple(args.prefixes or [""]))]
    if args.build:
        for row in rows:
            row.install()
            image.build(row.recipe)
        return 0
    if not args.scanner.is_file():
        raise LabError(f"there is no scanner at {args.scanner}")
    failed = run(args.scanner.resolve(), rows, args.hosts, args.verbose)
    print(f"{len(rows) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    run_main("matrix", main)
