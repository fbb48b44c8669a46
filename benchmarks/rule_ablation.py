"""Replays recorded outputs with each rule of the output check off, and counts changed verdicts.

Usage: python benchmarks/rule_ablation.py RECORDING [PATTERN]

`check_recording.py` makes RECORDING. PATTERN picks models. A planted fault in a float model is also
judged as if its runtime had reported fp16 and bf16. Each change is listed on stderr.

A rule that cuts outputs into parts cannot be replayed, since the noise was measured for each part.
It counts once for each set of outputs that is cut otherwise without it.

Exits with 1 if some rule changes nothing.
"""

import ast
import dataclasses
import inspect
import pkgutil
import re
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
from check_recording import Entry, Recording

from edgegauge.check.compare import compare_outputs
from edgegauge.check.parts import find_parts


class Rule(NamedTuple):
    name: str
    # Under edgegauge.check.
    function: str
    # An expression in that function, and what stands in its place while the rule is off.
    on: str
    off: str


VERDICT = "rules:CandidateOutputs."
CHANNELS = "channels:ChannelErrors.problem"
# fmt: off
RULES = [
    Rule("Wider tolerance for a declared approximation", VERDICT + "_judge",
         "not wider.problem", "False"),
    Rule("Outputs must depend on the inputs", VERDICT + "_require_proof",
         "depends_on_input(expected, precision, self.steps)", "True"),
    Rule("A faint part is unchecked", VERDICT + "_require_proof",
         "faint_parts(expected, precision, self.steps)", "[]"),
    Rule("An untested decision is unchecked", VERDICT + "_require_proof",
         "untested_decision(whole, self.task)", "None"),
    Rule("Boxes count where something is detected", VERDICT + "verdict",
         "self._only_what_is_read()", "None"),
    Rule("Another answer is never ok", VERDICT + "_require_proof",
         "agreement.agrees is False", "False"),
    Rule("The same answer is inexact", VERDICT + "_reconsider",
         "agreement and agrees and self._is_only_inexact(diff)", "False"),
    Rule("A broken output has no excuse", VERDICT + "_reconsider", "diff.is_broken", "False"),
    Rule("An approximation without an answer is unchecked", VERDICT + "_reconsider",
         "agreement and self.approximates and self._is_only_inexact(diff)", "False"),
    Rule("A jump between maxima is unchecked", VERDICT + "_reconsider",
         "self._only_jumps()", "False"),
    Rule("A constant reference is unchecked", VERDICT + "_reconsider",
         "expected.is_constant", "False"),
    Rule("A task vouches only for its own outputs", VERDICT + "_is_only_inexact",
         "part.output not in self.task.outputs", "False"),
    Rule("Inexact values must correlate", VERDICT + "_is_only_inexact",
         "correlation(part, expected.kept, self.actual) >= least", "True"),
    Rule("Their changes between samples must too", "correlation:correlation",
         "changes.value()", "None"),
    Rule("The rms error is held to the variation", "compare:compare_outputs",
         "_against_variation(expected, bound, whole.rms, aligned, indices)", "None"),
    Rule("A faint part is not held to its variation", "compare:_against_variation",
         "is_faint(expected, bound)", "False"),
    Rule("Many values get less room for noise", "compare:_rms_of_rounding",
         "bound.part.of(expected.outputs[0]).size >= MANY_VALUES", "False"),
    Rule("A probability keeps its side of 0.5", "compare:_compare_part",
         "_overturned(ours, theirs, bound.margin(sample))", "None"),
    Rule("A small probability keeps its digits", "compare:_compare_part",
         "_off_by_a_factor(ours, theirs, bound)", "None"),
    Rule("A softmax keeps them down to 1e-15", "bounds:Bound.smallest_probability",
         "self.part.operator == 'softmax'", "False"),
    Rule("Near-ties in a sorted list may swap", "compare:_aligned",
         "expected.selection != 'ranking'", "True"),
    Rule("Only near-ties may leave a list", "ranked_lists:_merge", "is_score.any()", "False"),
    Rule("Half of a list must match", "ranked_lists:_merge",
         "len(rows) < MIN_MATCHED * len(ours)", "False"),
    Rule("A rival may win the suppression", "ranked_lists:_merge",
         "((gaps[:, score] <= 1) & (same_class | same_place)).any()", "False"),
    Rule("A sorted list gets twice the tolerance", "bounds:bounds_for",
         "expected.selection == 'ranking'", "False"),
    Rule("A step that loses a probability is no excuse", "bounds:_bound",
         "own_step > MAX_PROBABILITY_STEP", "False"),
    Rule("A part of a few steps cannot be wrong", "bounds:_bound",
         "max(expected.signals[part.name]) < MIN_SPAN * resolution", "False"),
    Rule("Exact zeros and strings are not faint", "bounds:is_faint", "any(signals)", "True"),
    Rule("A probability is faint if it hardly changes", "expected:ExpectedOutputs._signals_of",
         "scales[part.name].is_probability", "False"),
    Rule("A probability rounds as its logit does", "expected:Scale.rounded",
         "self.is_probability", "False"),
    Rule("A linear layer gives no probabilities", "expected:_scale",
         "part.operator not in UNBOUNDED_OPERATORS", "True"),
    Rule("Padding is not judged", "expected:ExpectedOutputs.kept", "each.masks", "False"),
    Rule("A stuck channel is wrong", CHANNELS, "spread > 0", "False"),
    Rule("Among many channels, even within the noise", CHANNELS, "live.size >= MIN_PEERS", "False"),
    Rule("A garbled channel is wrong", CHANNELS, "errors > GARBLED_FRACTION * spread", "False"),
    Rule("One class is held to the others' error", "channels:broken_channel",
         "_odd_class(expected, actual, bound)", "None"),
    Rule("A near-tie of classes is no other answer", "tasks.choices:Scores._choose",
         "top - other <= self.tie", "False"),
    Rule("Parts: pieces that the graph concatenated", "parts:_graph_pieces",
         "len(axes) != 1", "True"),
    Rule("Parts: channels of different sizes", "parts:_channel_groups", "not smaller", "True"),
    Rule("Parts: clipped channels stay with the others", "parts:_channel_groups",
         "zeros <= zeros.min() + CLIPPED_FRACTION", "True"),
    Rule("Parts: unused features stay with the others", "parts:_channel_groups",
         "magnitudes > UNUSED_FRACTION * magnitudes.max()", "True"),
    Rule("Parts: also if a few values have one sign", "parts:_channel_groups",
         "not among_features", "True"),
    Rule("Parts: labels are counted", "parts:find_parts", "holds_labels(tensor, facts)", "False"),
]
# fmt: on
GROUPS = ("faults", "slight faults", "sound", "test models")


class Switches:
    """Rewrites the check's functions in this process, so that each rule can be turned off."""

    def __init__(self, rules: list[Rule]) -> None:
        self.off: set[str] = set()
        # The rules whose two expressions have differed. No other can have changed the verdict.
        self.used: set[str] = set()
        for name in {rule.function for rule in rules}:
            self._rewrite(name, [rule for rule in rules if rule.function == name])

    def _choose(self, rule: str, on: Any, off: Any) -> Any:
        is_same = np.all(on == off) if isinstance(on, np.ndarray) else bool(on) == bool(off)
        if not is_same or (off is None and on is not None):
            self.used.add(rule)
        return off if rule in self.off else on

    def _rewrite(self, name: str, rules: list[Rule]) -> None:
        found = pkgutil.resolve_name(f"edgegauge.check.{name}")
        function = getattr(found, "fget", None) or getattr(found, "func", found)
        source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
        for rule in rules:
            if source.count(rule.on) != 1:
                raise LookupError(f"{name} must hold `{rule.on}` once: update RULES")
            source = source.replace(rule.on, f"_choose({rule.name!r}, {rule.on}, {rule.off})")
        constants = compile(source, name, "exec").co_consts
        function.__code__ = next(each for each in constants if isinstance(each, CodeType))
        function.__globals__["_choose"] = self._choose

    def outcome(self, kind: str, recorded: Any, off: set[str]) -> str:
        self.off, self.used = off, set()
        if kind == "parts":
            return "; ".join(f"{p.describe()} {p.is_labels}" for p in find_parts(*recorded))
        # The copies have no cached results.
        if kind == "repeat":
            (expected, *arguments), options = recorded
            diff = compare_outputs(dataclasses.replace(expected), *arguments, **options)
            return "wrong" if diff.problem else "ok"
        given = dataclasses.replace(recorded, expected=dataclasses.replace(recorded.expected))
        diff = compare_outputs(given.expected, given.actual, given.precision, given.steps)
        return given.verdict(diff).verdict


class Replay(NamedTuple):
    entry: Entry
    outcome: str
    # By the rule that was off, where the outcome differed.
    changes: dict[str, str]


def cases(recording: Recording, entry: Entry) -> Iterator[tuple[Entry, Any]]:
    recorded = recording.load(entry.file)
    yield entry, recorded
    if "faults" in entry.group and entry.kind == "verdict" and recorded.precision == "fp32":
        for precision in ("fp16", "bf16"):
            claimed = entry._replace(candidate=f"{entry.candidate} as {precision}")
            yield claimed, dataclasses.replace(recorded, precision=precision)


def replay(switches: Switches, entry: Entry, recorded: Any) -> Replay:
    outcome = switches.outcome(entry.kind, recorded, set())
    without = {rule: switches.outcome(entry.kind, recorded, {rule}) for rule in switches.used}
    return Replay(entry, outcome, {rule: o for rule, o in without.items() if o != outcome})


def report(replays: list[Replay]) -> int:
    """Print the table, and return how many rules changed nothing."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry, outcome, changes in replays:
        for rule, other in changes.items():
            counts[rule][entry.group] += 1
            print(f"{rule}: {entry.model} {entry.candidate}: {outcome} -> {other}", file=sys.stderr)
    verdicts = Counter(each.entry.group for each in replays if each.entry.kind != "parts")
    print(f"| Rule | {' | '.join(GROUPS)} |\n|---|{'---|' * len(GROUPS)}")
    for name, count in [("All verdicts", verdicts), *((r.name, counts[r.name]) for r in RULES)]:
        print(f"| {name} | {' | '.join(str(count[group]) for group in GROUPS)} |")
    return sum(not counts[rule.name] for rule in RULES)


def main(folder: str, pattern: str = "") -> int:
    recording, switches = Recording(folder), Switches(RULES)
    entries = [entry for entry in recording.entries() if re.search(pattern, entry.model)]
    replays = [replay(switches, *case) for entry in entries for case in cases(recording, entry)]
    return int(report(replays) > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
