"""Compare a repeat scan, which may reuse facts, with a full scan that has the same history."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from grade import Json, seconds
from sudo_rule import Scan

PRECISION = 0.1  # seconds by which two measurements of a process's start may differ
SAME = ("verdict", "kind", "confidence", "remedy", "failed")


def copy_history(source: Path, copy: Path) -> None:
    for end in ("", ".key", "-wal"):
        Path(f"{copy}{end}").unlink(missing_ok=True)
        if Path(f"{source}{end}").exists():
            shutil.copy(f"{source}{end}", f"{copy}{end}")


def windows(finding: Json) -> list[Json]:
    return [it for it in [*finding.get("closed_windows", []), finding.get("window")] if it]


def is_same_time(ours: str | None, theirs: str | None, began: float) -> bool:
    """A scan may bound a window with its own time, which is after `began`."""
    if ours is None or theirs is None:
        return ours == theirs
    first, last = sorted([seconds(ours), seconds(theirs)])
    return last - first < PRECISION or first >= began


def differences(repeat: Json, full: Json, began: float) -> Iterator[str]:
    """How two reports of one host differ in verdicts, remedies and windows."""

    def names(host: Json) -> list[str]:
        return [f"{it['probe']} {it['instance']}" for it in host["services"]]

    if repeat["status"] != full["status"]:
        yield f"the host is {repeat['status']}, and {full['status']} in full"
    if names(repeat) != names(full):
        yield f"the findings are {names(repeat)}, and {names(full)} in full"
        return
    for name, ours, theirs in zip(names(full), repeat["services"], full["services"], strict=True):
        for key in SAME:
            if ours.get(key) != theirs.get(key):
                yield f"{name}: {key} is {ours.get(key)}, and {theirs.get(key)} in full"
        if len(windows(ours)) != len(windows(theirs)):
            yield f"{name}: {len(windows(ours))} windows, and {len(windows(theirs))} in full"
            continue
        for own, other in zip(windows(ours), windows(theirs), strict=True):
            for key in ("earliest_start", "start", "end"):
                if not is_same_time(own.get(key), other.get(key), began):
                    yield f"{name}: a window's {key} is {own[key]}, and {other[key]} in full"
            if own.get("paths") != other.get("paths"):
                yield f"{name}: a window names {own.get('paths')}, and {other.get('paths')} in full"


@dataclass
class Comparison:
    """The repeat scans of one host. `scan` takes the arguments that choose the history."""

    scan: Callable[[list[str | Path]], Scan]
    folder: Path
    scans: list[Scan] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def report(self, history: str, *more: str) -> Json | None:
        self.scans.append(self.scan(["--history", self.folder / history, *more]))
        try:
            host: Json = json.loads(self.scans[-1].stdout)["hosts"][0]
        except (ValueError, KeyError):
            self.faults.append(f"no report: {self.scans[-1].stderr.strip()[-300:]}")
            return None
        return host

    def start(self) -> None:
        self.report("repeat-history.db")

    def after_step(self, number: int) -> None:
        self.compare(f"after step {number}")
        reused, found = self.compare(f"once more after step {number}")
        self.counts.update({"reused": len(reused & found), "read": len(found - reused)})

    def compare(self, when: str) -> tuple[set[str], set[str]]:
        """Give the probes whose facts were reused, and those that have a finding."""
        copy_history(self.folder / "repeat-history.db", self.folder / "full-history.db")
        began = time.time()
        repeat, full = self.report("repeat-history.db"), self.report("full-history.db", "--full")
        if repeat is None or full is None:
            return set(), set()
        self.faults += [f"{when}, {it}" for it in differences(repeat, full, began)]
        reused = (repeat.get("reused") or {}).get("probes", [])
        return set(reused), {it["probe"] for it in repeat["services"]}


def summary(counts: Counter[str]) -> str:
    return f"with nothing changed: {counts['reused']} reused, {counts['read']} read again"
