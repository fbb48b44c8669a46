"""Holds a model to a challenge's rules: every one of them, as expected against found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edgegauge.check.reference_data import ReferenceData
from edgegauge.commands.challenge.rules import Rules, Size, TensorRule
from edgegauge.engine.rows import Entry
from edgegauge.engine.steps import Contest
from edgegauge.formats.facts import Tensor
from edgegauge.record.accuracy import Requirement
from edgegauge.record.schema import Row


@dataclass(eq=False)
class RuledContest(Contest):
    rules: Rules

    def admit_all(self, reference: ReferenceData) -> None:
        super().admit_all(reference)
        # A challenge runs the file as it was sent.
        self.entries = [entry for entry in self.entries if not entry.row.repaired]
        self.model.requirements = list(self._requirements())

    def compared(self, rows: list[Row]) -> list[Row]:
        if not self.model.requirements and any(row.status == "failed" for row in rows):
            self.model.requirements = list(self._requirements())
        return rows

    def _requirements(self) -> Iterator[Requirement]:
        rules, model, facts = self.rules, self.subject.source.model, self.subject.facts
        if rules.formats:
            yield Requirement(
                "format", " or ".join(rules.formats), facts.format, facts.format in rules.formats
            )
        if most := rules.max_bytes:
            found = f"{model.bytes} bytes"
            yield Requirement("size", f"at most {most} bytes", found, model.bytes <= most)
        yield from _tensors("input", rules.inputs, self.subject.fixed.tensors, allows_more=False)
        yield from _tensors(
            "output", rules.outputs, self._outputs(), allows_more=rules.more_outputs
        )
        yield from map(_trial, self.entries)

    def _outputs(self) -> list[Tensor]:
        """As the trial gave them: a file need not store their shapes."""
        declared = self.subject.facts.outputs
        output_checks = (e.attempt.output_check for e in self.entries if not e.attempt.route)
        seen = next((each.stored_outputs for each in output_checks if each), {})
        return [
            Tensor(
                t.name, t.dtype, seen[t.name].shape if t.name in seen else t.stored_shape or t.shape
            )
            for t in declared
        ]


def _trial(entry: Entry) -> Requirement:
    ran = bool(entry.attempt.output_check) and not entry.attempt.error
    found = "it runs" if ran else f"{entry.row.status}: {entry.row.reason}"
    return Requirement(f"trial on {entry.candidate.text}", "it runs", found, ran)


def _tensors(
    side: str, rules: Sequence[TensorRule], tensors: Sequence[Tensor], *, allows_more: bool
) -> Iterator[Requirement]:
    if rules:
        is_met = len(tensors) >= len(rules) if allows_more else len(tensors) == len(rules)
        yield Requirement(
            f"{side}s", f"{len(rules)}{' or more' * allows_more}", str(len(tensors)), is_met
        )
    for number, (rule, tensor) in enumerate(zip(rules, tensors, strict=False)):
        name = f"{side} {number}" + (f" ({rule.name})" if rule.name else "")
        if rule.dtype:
            yield Requirement(
                f"{name} type", " or ".join(rule.dtype), tensor.dtype, tensor.dtype in rule.dtype
            )
        if rule.shape is not None:
            shape = tensor.shape
            fits = (
                shape is not None
                and len(shape) == len(rule.shape)
                and all(map(_allows, rule.shape, shape))
            )
            yield Requirement(
                f"{name} shape",
                _spell(rule.shape),
                "unknown" if shape is None else _spell(shape),
                fits,
            )


def _allows(rule: Size, size: int | str) -> bool:
    if isinstance(rule, int) or rule == "any":
        return rule in (size, "any")
    least, most = map(int, rule.split(".."))
    return isinstance(size, int) and least <= size <= most


def _spell(shape: Sequence[int | str]) -> str:
    return f"[{','.join(map(str, shape))}]"
