"""Checks reports against official schemas and tools: validate.py FOLDER.

FOLDER holds files named SAMPLE-scan.FORMAT and SAMPLE-report.FORMAT, in every format.
"""

import csv
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cmarkgfm  # type: ignore[import-untyped]
import fetch
import jsonschema  # type: ignore[import-untyped]
import ocsf_json_schema  # type: ignore[import-untyped]
import xmlschema

RULES = fetch.ROOT / "docs/examples/confgap.rules.yml"
OWN_TAGS = {"h1", "h2", "p", "ul", "li", "strong", "code", "pre"}
OWN_TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
FINDINGS = {"stale", "closed", "failed"}


def lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def conforms(schema: Path | dict[str, Any], documents: list[Any]) -> None:
    rules = json.loads(schema.read_bytes()) if isinstance(schema, Path) else schema
    kind = jsonschema.validators.validator_for(rules)
    kind.check_schema(rules)
    validator = kind(rules, format_checker=kind.FORMAT_CHECKER)
    assert not validator.is_valid({}), "the schema accepts anything"
    for document in documents:
        validator.validate(document)


def check_ocsf(path: Path) -> Counter[str]:
    events = lines(path)
    for version in {event["metadata"]["version"] for event in events}:
        source = ocsf_json_schema.get_ocsf_schema(version=version)
        classes = ocsf_json_schema.OcsfJsonSchemaEmbedded(source)
        conforms(classes.get_class_schema(class_name="compliance_finding", profiles=[]), events)
    return Counter(e["finding_info"]["uid"] for e in events if e["compliance"]["status_id"] == 3)


def check_sarif(path: Path) -> Counter[str]:
    [log] = lines(path)
    conforms(fetch.sarif_schema(), [log])
    [run] = log["runs"]
    rules = {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert {result["ruleId"] for result in run["results"]} <= rules
    return Counter(result["partialFingerprints"]["confgap/v1"] for result in run["results"])


def check_junit(path: Path) -> int:
    xmlschema.XMLSchema(fetch.junit_schema()).validate(path)
    suites = ElementTree.parse(path).getroot()
    for suite in suites:
        for total, tag in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")]:
            assert int(suite.attrib[total]) == len(suite.findall(f".//{tag}"))
    return len(suites.findall(".//failure"))


def check_prometheus(path: Path) -> int:
    subprocess.run([fetch.promtool(), "check", "metrics"], input=path.read_bytes(), check=True)
    return len(re.findall(r'^confgap_finding\{.*,effect="fails"\} 1$', path.read_text(), re.M))


def check_markdown(path: Path) -> None:
    page = cmarkgfm.github_flavored_markdown_to_html(path.read_text())
    tags = set(re.findall(r"<([^\s>/]+)", page))
    assert tags <= OWN_TAGS, tags - OWN_TAGS
    assert page.count("<h1>") == 1
    prose = re.sub(r"<code.*?</code>", "", page, flags=re.S)
    assert not re.search(r"@|x\.invalid|`|\|", prose), "a mention, a link or a broken table"


def check(stem: Path) -> None:
    def file(ending: str) -> Path:
        return stem.with_suffix(f".{ending}")

    schemas = fetch.ROOT / "schemas"
    command = stem.name.rpartition("-")[2]
    conforms(schemas / f"{command}.schema.json", [json.loads(file("json").read_bytes())])
    entries = lines(file("jsonl"))
    conforms(schemas / "entry.schema.json", entries)
    found = Counter(entry["id"] for entry in entries if entry["state"] in FINDINGS)
    failing = sum(entry["effect"] == "fails" for entry in entries)
    with file("csv").open(newline="") as rows:
        assert [row["id"] for row in csv.DictReader(rows)] == [entry["id"] for entry in entries]
    assert check_ocsf(file("ocsf")) == found
    assert check_sarif(file("sarif")) == found
    assert check_junit(file("junit")) == failing
    assert check_prometheus(file("prometheus")) == failing
    check_markdown(file("markdown"))
    print(f"{stem.name}: {found.total()} findings, alike and valid in every format")


def main() -> None:
    samples = sorted(Path(sys.argv[1]).glob("*.jsonl"))
    assert samples, "no reports in that folder"
    for sample in samples:
        check(sample.with_suffix(""))
    subprocess.run([fetch.promtool(), "check", "rules", RULES], check=True)
    tests = Path(__file__).with_name("rules.test.yml")
    subprocess.run([fetch.promtool(), "test", "rules", tests], check=True)


if __name__ == "__main__":
    main()
