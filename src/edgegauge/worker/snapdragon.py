"""Qualcomm's chips, and what its compiler says of the nodes that it refuses."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

# By number, since the compiler takes a name that it does not know for no chip at all.
CHIPS = {"SM8550": 43, "SM8650": 57, "SM8750": 69, "SM8850": 87, "QCS6490": 93}
INTEGERS_ONLY = ("QCS6490",)
# A part of the compiler's reason, and its meaning.
REASONS = {
    "are not supported by QNN EP": "QNN has no such operator",
    "Cannot get shape": "the NPU needs fixed sizes, and a dimension is open",
    "is configured to not take": "the CPU converts the model's inputs and outputs",
    "Failed to add": "the NPU refuses its types or settings",
}
MAX_KINDS = 6


def provider_options(chip: str | None, trace_folder: str) -> dict[str, str]:
    traced = {"enable_framework_op_trace": "1", "framework_op_trace_dir": trace_folder}
    return {**traced, "soc_model": str(CHIPS[chip])} if chip else traced


def describe_refusals(nodes: Sequence[tuple[str, str]], trace_folder: str) -> str | None:
    """Say why each of the nodes, given by its name and its operator, is not on the NPU."""
    said = {
        (node["node_name"], node["op_type"]): node["reason"]
        for trace in Path(trace_folder).glob("*.json")
        for node in json.loads(trace.read_bytes()).get("unsupported_nodes") or ()
    }
    by_reason: dict[str, Counter[str]] = {}
    for name, operator in nodes:
        reason = _in_words(said.get((name, operator), ""))
        by_reason.setdefault(reason, Counter())[operator] += 1
    parts = [f"{_counted(operators)} ({reason})" for reason, operators in by_reason.items()]
    return "; ".join(parts[:MAX_KINDS] + ["and more"] * (len(parts) > MAX_KINDS)) or None


def refused_after_layout(error: str) -> str | None:
    """The operator that the NPU claimed, and refused once its layout had been changed."""
    found = re.search(r"OpType:(\w+) with domain:com\.ms\.internal\.nhwc", error)
    return found[1] if found else None


def _in_words(reason: str) -> str:
    known = (words for part, words in REASONS.items() if part in reason)
    return next(known, reason.strip().rstrip(".") or "the compiler gives no reason")


def _counted(operators: Counter[str]) -> str:
    named = [f"{count} {operator}" for operator, count in operators.most_common(MAX_KINDS)]
    return ", ".join(named + ["others"] * (len(operators) > MAX_KINDS))
