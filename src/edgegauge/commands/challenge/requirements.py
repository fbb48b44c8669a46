"""Holds a model to a challenge's rules: every one of them, as expected against found."""

from collections.abc import Iterator, Sequence

from edgegauge.commands.challenge.rules import Rules, Size, TensorRule
from edgegauge.engine.checked import CheckedCandidate
from edgegauge.engine.tensors.workload import TensorWorkload
from edgegauge.formats.facts import Tensor
from edgegauge.record.accuracy import Requirement


def requirements_of(
    rules: Rules, workload: TensorWorkload, checked: Sequence[CheckedCandidate]
) -> Iterator[Requirement]:
    if workload.session.stopped_by or (
        workload.reference.error and workload.reference.error.status != "failed"
    ):
        return
    size, facts = workload.model.source.model.bytes, workload.model.facts
    if rules.formats:
        allowed = " or ".join(rules.formats)
        yield Requirement("format", allowed, facts.format, facts.format in rules.formats)
    if most := rules.max_bytes:
        yield Requirement("size", f"at most {most} bytes", f"{size} bytes", size <= most)
    yield from _tensors("input", rules.inputs, workload.model.fixed.tensors, allows_more=False)
    outputs = _outputs(facts.outputs, checked)
    yield from _tensors("output", rules.outputs, outputs, allows_more=rules.more_outputs)
    for each in checked:
        found = f"{each.error.status}: {each.reason}" if each.error else "it runs"
        yield Requirement(f"trial on {each.candidate.text}", "it runs", found, each.passed)


def _outputs(declared: Sequence[Tensor], checked: Sequence[CheckedCandidate]) -> list[Tensor]:
    """As the trial gave them: a file need not store their shapes."""
    checks = (each.output_check for each in checked if not each.route)
    seen = next((each.stored_outputs for each in checks if each), {})
    return [
        Tensor(t.name, t.dtype, seen[t.name].shape if t.name in seen else t.stored_shape or t.shape)
        for t in declared
    ]


def _tensors(
    side: str, rules: Sequence[TensorRule], tensors: Sequence[Tensor], *, allows_more: bool
) -> Iterator[Requirement]:
    if rules:
        is_met = len(tensors) >= len(rules) if allows_more else len(tensors) == len(rules)
        expected = f"{len(rules)} or more" if allows_more else str(len(rules))
        yield Requirement(f"{side}s", expected, str(len(tensors)), is_met)
    for number, (rule, tensor) in enumerate(zip(rules, tensors, strict=False)):
        name = f"{side} {number}" + (f" ({rule.name})" if rule.name else "")
        if rule.dtype:
            yield Requirement(
                f"{name} type", " or ".join(rule.dtype), tensor.dtype, tensor.dtype in rule.dtype
            )
        if rule.shape is not None:
            found, fits = "unknown", False
            if (shape := tensor.shape) is not None:
                found = _spell(shape)
                fits = len(shape) == len(rule.shape) and all(map(_allows, rule.shape, shape))
            yield Requirement(f"{name} shape", _spell(rule.shape), found, fits)


def _allows(rule: Size, size: int | str) -> bool:
    if isinstance(rule, int) or rule == "any":
        return rule in (size, "any")
    least, most = map(int, rule.split(".."))
    return isinstance(size, int) and least <= size <= most


def _spell(shape: Sequence[int | str]) -> str:
    return f"[{','.join(map(str, shape))}]"
