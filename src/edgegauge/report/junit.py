"""Records as JUnit XML. It has a failure exactly when the command exits with one."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from edgegauge.record.schema import Comparison, Quantizing, Record, Row, Tuning
from edgegauge.report.accuracy import describe_accuracy, name_of
from edgegauge.report.kinds import conclusion_of
from edgegauge.report.limits import describe_misses
from edgegauge.report.phrases import describe_time, describe_versus, label_of
from edgegauge.report.text import figure, safe

# Its group, its name, "failure", "skipped" or nothing, and what there is to say.
Case = tuple[str, str, str, str]


def to_junit(records: Sequence[Record]) -> bytes:
    root = Element("testsuites")
    for record in records:
        cases = list(_cases(record))
        has_failed = record.interrupted or not record.succeeded
        if has_failed and all(outcome != "failure" for _, _, outcome, _ in cases):
            reason = " ".join(record.errors) or conclusion_of([record])
            cases.append(("edgegauge", "result", "failure", reason))
        outcomes = [outcome for _, _, outcome, _ in cases]
        suite = SubElement(
            root,
            "testsuite",
            tests=str(len(cases)),
            failures=str(outcomes.count("failure")),
            skipped=str(outcomes.count("skipped")),
            name=f"edgegauge {record.kind}",
        )
        for group, name, outcome, text in cases:
            case = SubElement(suite, "testcase", classname=safe(group), name=safe(name))
            if outcome:
                SubElement(case, outcome, message=safe(text))
            else:
                SubElement(case, "system-out").text = safe(text)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _cases(record: Record) -> Iterator[Case]:
    for model in record.models:
        for each in model.requirements:
            text = f"expected {each.expected}, found {each.found}"
            yield model.name, each.rule, "" if each.met else "failure", text
    # In a search, a row that misses a limit is only one that did not win.
    is_gate = not isinstance(record, Tuning | Quantizing | Comparison)
    failed = {row.id for row in record.over_limits if is_gate}
    for row in record.rows:
        outcome, text = _outcome(row, must_run=row.named and not isinstance(record, Comparison))
        if not row.meets_limits and not isinstance(record, Comparison):
            said = [text] if outcome else []
            text = "; ".join([*said, f"it {describe_misses(row)}"])
            outcome = "failure" if row.id in failed else outcome or "skipped"
        yield row.model, f"{label_of(row)} on {row.target}", outcome, text


def _outcome(row: Row, must_run: bool) -> tuple[str, str]:
    if row.gate and row.gate.verdict != "pass":
        return "failure" if row.gate.verdict == "fail" else "skipped", f"it {row.gate.reason}"
    if row.status != "ok":
        return "failure" if must_run else "skipped", f"{row.status}: {row.reason}"
    if row.llm:
        rates = (f"{each.label}: {figure(each.tokens_per_s)} tokens/s" for each in row.llm.phases)
        return "", "; ".join(rates)
    text = f"{describe_time(row.latency_ms.typical)} {describe_versus(row, '')}".strip()
    if row.accuracy:
        text += f"; {name_of(row.accuracy)} of {describe_accuracy(row.accuracy)}"
    return "", text
