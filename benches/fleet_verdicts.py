"""Check an output of a scan or a report of the simulated fleet, reading one entry at a time."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from fleet_hosts import kind_of, number_of

from image import LabError

FORMATS = ("table", "json", "csv", "jsonl", "html")
# A host, a probe, its state, and the changed files as text. A clean host in a report has no probe.
Verdict = tuple[str, str, str, str]


def verify(path: Path, form: str, hosts: int, is_report: bool) -> None:
    """A figure counts only for a run that judged every host rightly."""
    with path.open(newline="") as file:
        if form == "table":
            verify_totals(file, hosts, is_report)
        elif form == "html":
            if "</html>" not in "".join(deque(file, 3)):
                raise LabError("the HTML page has no end")
        else:
            read = {"json": from_json, "csv": from_csv, "jsonl": from_lines}[form]
            verify_each(read(file), hosts, is_report)


def expected(number: int, is_report: bool) -> list[tuple[str, str]]:
    verdicts = list(kind_of(number).verdicts.items())
    if is_report:
        return [verdict for verdict in verdicts if verdict[1] == "stale"] or [("", "in-sync")]
    return verdicts


def verify_each(verdicts: Iterator[Verdict], hosts: int, is_report: bool) -> None:
    seen = bytearray(hosts)  # One bit for each verdict that a host must have.
    for host, probe, state, paths in verdicts:
        number = number_of(host)
        wanted = expected(number, is_report)
        if (probe, state) in wanted and (state != "stale" or f"site{number:06}" in paths):
            seen[number] |= 1 << wanted.index((probe, state))
        elif state not in ("in-sync", "not-running", "closed"):
            raise LabError(f"a wrong verdict: {probe} on {host} is {state} {paths}")
    for number, bits in enumerate(seen):
        for bit, (probe, state) in enumerate(expected(number, is_report)):
            if not bits >> bit & 1:
                raise LabError(f"a verdict is missing: {probe} on host {number} is {state}")


def verify_totals(table: TextIO, hosts: int, is_report: bool) -> None:
    stale = sum(bool(kind_of(number).edit) for number in range(hosts))
    words = ("with windows", "clean") if is_report else ("stale", "in-sync")
    wanted = f"{hosts} hosts: {stale} {words[0]}, {hosts - stale} {words[1]}"
    totals = "".join(line for line in table if re.match(r"[\d,]+ hosts: ", line))
    if not re.sub(r"(?<=\d),(?=\d)", "", totals).startswith(wanted):
        raise LabError(f"the table says {totals!r}, and not {wanted!r}")


def from_lines(file: TextIO) -> Iterator[Verdict]:
    for entry in map(json.loads, file):
        yield entry["host"], entry["probe"] or "", entry["state"], str(entry["changes"])


def from_csv(file: TextIO) -> Iterator[Verdict]:
    for row in csv.DictReader(file):
        yield row["host"], row["probe"], row["state"], row["paths"]


def from_json(file: TextIO) -> Iterator[Verdict]:
    for key, item in JsonReader(file).list_items():
        if key == "windows":
            state = "closed" if item["window"]["end"] else "stale"
            yield item["host"], item["probe"], state, str(item["changes"])
        elif key == "hosts" and "clean" in item:
            if item["clean"]:
                yield item["host"], "", "in-sync", ""
        elif key == "hosts":
            if item["status"] != ("stale" if kind_of(number_of(item["host"])).edit else "in-sync"):
                raise LabError(f"a wrong verdict: {item['host']} is {item['status']}")
            for service in item["services"]:
                yield item["host"], service["probe"], service["verdict"], str(service["changes"])


class JsonReader:
    """Reads one JSON object that is too large to hold."""

    SPACE = re.compile(r"[\s,:]*")

    def __init__(self, file: TextIO) -> None:
        self.file, self.text, self.at = file, "", 0

    def list_items(self) -> Iterator[tuple[str, Any]]:
        """Each item of each list in the object, with the list's key."""
        self.take("{")
        while not self.take("}"):
            key = self.value()
            if self.take("["):
                while not self.take("]"):
                    yield key, self.value()
            else:
                self.value()

    def read_more(self) -> None:
        more = self.file.read(max(1 << 18, len(self.text) - self.at))
        if not more:
            raise LabError("the JSON is cut short or invalid")
        self.text, self.at = self.text[self.at :] + more, 0

    def skip_separators(self) -> None:
        while (space := self.SPACE.match(self.text, self.at)) and space.end() == len(self.text):
            self.read_more()
        self.at = space.end() if space else self.at

    def take(self, bracket: str) -> bool:
        self.skip_separators()
        found = self.text[self.at] == bracket
        self.at += found
        return found

    def value(self) -> Any:  # noqa: ANN401
        self.skip_separators()
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self.text, self.at)
                if end < len(self.text):  # Otherwise a number may go on.
                    self.at = end
                    return value
            except json.JSONDecodeError:
                pass
            self.read_more()
