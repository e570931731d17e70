#!/usr/bin/env python3
"""Grade a scanner against real hosts whose true state is known.

Each scenario boots a host and runs its `steps`; a scan follows every step and the last scan
is graded. Its `proof` then shows, from the service's own behaviour, that the expected verdict
is the true one. With - as the scanner, only the proofs run.

    score.py target/debug/confgap                 every scenario
    score.py target/debug/confgap nginx/ sshd/    those whose name starts so
"""

import argparse
import json
import os
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import grade
import history
import image
import repeat
import scenario as scenarios
import sudo_rule
from image import HERE, SUITE, LabError
from lab import NAME, Host, Lab, check, run_main
from scenario import Scenario


@dataclass(frozen=True)
class Outcome:
    faults: list[str]
    report: str = ""
    note: str = ""
    by_rule: Counter[str] = field(default_factory=Counter)
    repeated: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Scanner:
    binary: Path
    recordings: Path | None
    rule: str | None  # The read-only sudo rule, if each scan is repeated through it
    repeats: bool = False  # Whether repeat scans are compared with full ones

    def run(self, lab: Lab, scenario: Scenario, more: list[str | Path]) -> sudo_rule.Scan:
        argv: list[str | Path] = [self.binary, "scan", "-i", lab.inventory, "--format", "json"]
        argv += [] if scenario.probe == "*" else ["--probe", scenario.probe]
        return lab.run(*argv, *scenario.args, *more)

    def scan(self, lab: Lab, scenario: Scenario, by_rule: bool = False) -> sudo_rule.Scan:
        several = len(scenario.steps) > 1
        database = lab.state / ("rule-history.db" if by_rule else "history.db")
        argv: list[str | Path] = ["--history", database] if several else ["--no-history"]
        if by_rule:
            argv += ["--become-read-only"]
        elif self.recordings:
            shutil.rmtree(self.recordings / scenario.name, ignore_errors=True)
            argv += ["--record", self.recordings / scenario.name]
        return self.run(lab, scenario, argv)


def true_times(host: Host, marks: str) -> grade.Times:
    moments = {"alive": host.lifetime()}
    for line in marks.splitlines():
        event, moment = line.split()
        moments.setdefault(event, []).append(float(moment))
    return {event: (min(times), max(times)) for event, times in moments.items()}


def remedy_faults(scenario: Scenario, lab: Lab, scanner: Scanner, report: grade.Json) -> list[str]:
    """Run the commands that the report advises, and see that they fix the host."""
    (host,) = lab.hosts()
    commands = [f"({service['command']})" for service in report["services"] if service["command"]]
    try:
        host.play("\n".join([scenario.prelude, *commands, scenario.after_remedy or "", "sleep 1"]))
    except LabError as error:
        return [f"{commands} did not fix it: {error}"]
    code = scanner.scan(lab, scenario).returncode
    return [f"a scan exits {code} after {commands}"] if code else []


def leaks(scenario: Scenario, lab: Lab, scans: list[sudo_rule.Scan]) -> bool:
    if scenario.secret is None:
        return False
    written = "".join(scan.stdout + scan.stderr for scan in scans).encode()
    written += b"".join(map(history.contents, lab.state.glob("*history.db")))
    return scenario.secret.encode() in written


def play(scenario: Scenario, lab: Lab, scanner: Scanner | None) -> Outcome:
    """Play one scenario on a fresh host. A LabError is not the scanner's fault."""
    (host,) = lab.up(["host"])
    lab.write_inventory({host.name: scenario.vars})
    for name in scenario.programs:
        program = shutil.which(name)
        if program is None:
            raise LabError(f"{name} is not on PATH; scripts/test installs it into target/conda/bin")
        shutil.copy(program, host.folder / "root/usr/local/bin")
    for name in scenario.packages:
        image.sh("dpkg-deb", "--extract", image.download(name), host.folder / "root/opt/packages")
    rule = scanner.rule if scanner and "ansible_become=false" not in scenario.vars else None
    if rule:
        sudo_rule.install(host.folder / "root", rule)
    scans, rule_scans, marks = [], [], ""
    repeats = None
    if scanner and scanner.repeats:
        repeats = repeat.Comparison(partial(scanner.run, lab, scenario), lab.state)
        repeats.start()
    for number, step in enumerate(scenario.steps, 1):
        if step == "reboot":
            host.reboot()
        else:
            marks = host.play(f"{scenario.prelude}\n{{\n{step}\n}} >&2\nsleep 1\nmarks")
        if scanner:
            scans.append(scanner.scan(lab, scenario))
        if scanner and rule:  # Second, so that the graded scan sees the host as the step left it.
            rule_scans.append(scanner.scan(lab, scenario, by_rule=True))
        if repeats:
            repeats.after_step(number)
    host.play(f"{scenario.prelude}\n{scenario.proof}")
    if not scanner:
        return Outcome([])
    last = scans[-1]
    try:
        (report,) = json.loads(last.stdout)["hosts"]
    except (ValueError, KeyError):
        return Outcome([f"no report (exit {last.returncode}): {last.stderr.strip()[-300:]}"])
    try:
        found = list(grade.faults(scenario, report, last.returncode, true_times(host, marks)))
    except (KeyError, TypeError, ValueError) as error:
        found = [f"the report's shape is off: {error!r}"]
    if scenario.after_remedy is not None and not found:
        found += remedy_faults(scenario, lab, scanner, report)
    comparison = sudo_rule.Comparison()
    for as_root, by_rule in zip(scans, rule_scans, strict=bool(rule)):
        comparison.add_scans(as_root, by_rule)
    found += comparison.faults
    shown = [last, *(rule_scans if comparison.faults else [])]
    note = f" ({sudo_rule.summary(comparison.counts)})" if comparison.counts["unknown"] else ""
    if repeats:
        found += repeats.faults
        shown += repeats.scans if repeats.faults else []
        note += f" ({repeat.summary(repeats.counts)})" if repeats.counts["read"] else ""
    if leaks(scenario, lab, scans + rule_scans + (repeats.scans if repeats else [])):
        found.append("a secret is in the output or the history")
    text = "".join(scan.stdout + scan.stderr for scan in shown)
    return Outcome(found, text, note, comparison.counts, repeats.counts if repeats else Counter())


def attempt(scenario: Scenario, lab: Lab, scanner: Scanner | None) -> Outcome:
    """A scenario whose own script fails, as one may on a busy machine, is played once more.

    A wrong report never gets a second chance.
    """
    errors: list[LabError] = []
    while len(errors) < 2:
        try:
            outcome = play(scenario, lab, scanner)
        except LabError as error:
            errors.append(error)
        except subprocess.TimeoutExpired as error:
            return Outcome([f"no report in {error.timeout} s"])
        else:
            note = f" (played twice: {errors[0]})" if errors else ""
            return replace(outcome, note=outcome.note + note)
        finally:
            lab.down()
    return Outcome([f"could not be played: {errors[-1]}"])


def run(chosen: list[Scenario], scanner: Scanner | None, hosts: int, verbose: bool) -> int:
    """Play scenarios, each in a lab of its own, and return how many failed."""
    check()
    image.build()
    whole, failed = Lab(f"{NAME}.s{os.getpid()}"), 0
    by_rule: Counter[str] = Counter()
    repeated: Counter[str] = Counter()
    pool = ThreadPoolExecutor(hosts)
    try:
        jobs = {
            pool.submit(attempt, scenario, Lab(f"{whole.name}.{number}"), scanner): scenario.name
            for number, scenario in enumerate(chosen)
        }
        for job in as_completed(jobs):
            outcome = job.result()
            failed += bool(outcome.faults)
            by_rule += outcome.by_rule
            repeated += outcome.repeated
            line = f"ok   {jobs[job]}"
            if outcome.faults:
                line = f"FAIL {jobs[job]}: {'; '.join(outcome.faults)}"
            print(" | ".join((line + outcome.note).splitlines()), flush=True)
            if outcome.faults and verbose:
                print(outcome.report, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
        whole.down()
    if scanner and scanner.rule:
        print(f"Findings {sudo_rule.summary(by_rule)}")
    if scanner and scanner.repeats:
        print(f"Probes {repeat.summary(repeated)}")
    return failed


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scanner", help="the confgap binary, or - to run only the proofs")
    parser.add_argument("prefixes", nargs="*")
    parser.add_argument("--scenarios", type=Path, default=HERE / "scenarios", metavar="DIR")
    parser.add_argument(
        "--hosts",
        type=int,
        default=os.environ.get("LAB_HOSTS", "4"),
        metavar="N",
        help="how many hosts are alive at once (LAB_HOSTS, default 4)",
    )
    parser.add_argument(
        "--every",
        type=int,
        default=1,
        metavar="N",
        help="play only every Nth scenario of each probe, starting with its first",
    )
    parser.add_argument(
        "--sudo-rule",
        action="store_true",
        help="repeat each scan through the read-only sudo rule, and compare the verdicts",
    )
    parser.add_argument(
        "--repeat",
        action="store_true",
        help="after each step, compare a scan that may reuse facts with a full scan",
    )
    parser.add_argument("--list", action="store_true", help="print the names, and play nothing")
    parser.add_argument("--record", type=Path, metavar="DIR", help="record each last scan there")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each failed report")
    return parser.parse_intermixed_args()


def main() -> int:
    args = arguments()
    known = scenarios.load(args.scenarios)
    for prefix in args.prefixes:
        if not any(scenario.name.startswith(prefix) for scenario in known):
            raise LabError(f"no scenario's name starts with {prefix}")
    chosen = [
        scenario
        for scenario in known
        if scenario.name.startswith(tuple(args.prefixes or [""]))
        and (not scenario.suites or SUITE in scenario.suites)
    ]
    by_probe = groupby(chosen, lambda scenario: scenario.name.partition("/")[0])
    chosen = [scenario for _, own in by_probe for scenario in list(own)[:: max(args.every, 1)]]
    if args.list:
        print(*(scenario.name for scenario in chosen), sep="\n")
        return 0
    scanner = None
    if args.scanner != "-":
        if not Path(args.scanner).is_file():
            raise LabError(f"there is no scanner at {args.scanner}")
        binary, rule = Path(args.scanner).resolve(), None
        if args.sudo_rule:
            rule = subprocess.check_output([binary, "config", "--sudoers", "ops"], text=True)
        scanner = Scanner(binary, args.record and args.record.resolve(), rule, args.repeat)
    failed = run(chosen, scanner, args.hosts, args.verbose)
    print(f"{len(chosen) - failed} passed, {failed} failed")
    return 1 if failed or not chosen else 0


if __name__ == "__main__":
    run_main("score", main)
