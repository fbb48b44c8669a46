"""Warns where generated inputs decide how much work a call is, so that real ones may differ."""

from collections.abc import Iterator, Mapping, Sequence

from edgegauge.formats.facts import Tensor
from edgegauge.record.schema import Row

MIN_SWING = 1.1
MAX_NAMED = 4
CONSTANT_ROLES = ("fixed", "flag", "setting", "shape", "length", "image_size")


def warnings_on_inputs(
    generated: Sequence[Tensor], sizes: Sequence[Mapping[str, int]], rows: Sequence[Row]
) -> Iterator[str]:
    """`sizes` has the number of values in each output, for each timed sample."""
    for tensor in generated:
        if tensor.sets_size and tensor.role and tensor.role.kind == "setting":
            yield (
                f'The input "{tensor.name}" decides how much the model computes, and '
                f"{tensor.role.values[0]:g} is a guess. Give your value with "
                f"--input {tensor.name}=FILE."
            )
    varied = [t for t in generated if not t.role or t.role.kind not in CONSTANT_ROLES]
    names = [t.name for t in varied if t.sets_size] or [t.name for t in varied]
    if names and (swing := _size_swing(sizes) or _time_swing(rows)):
        listed = " or ".join(f'"{name}"' for name in names[:MAX_NAMED])
        others = " or another" if names[MAX_NAMED:] else ""
        yield (
            f"{swing}, depending on the generated values of {listed}{others}. Real ones may take "
            f"another time: give them with --input {names[0]}=FILE."
        )


def _size_swing(sizes: Sequence[Mapping[str, int]]) -> str | None:
    for name in sizes[0] if sizes else ():
        least, most = (end(each[name] for each in sizes) for end in (min, max))
        if most > MIN_SWING * least:
            return f'The output "{name}" has from {least:,} to {most:,} values'
    return None


def _time_swing(rows: Sequence[Row]) -> str | None:
    known = ([ms for ms in row.latency_ms.by_input if ms] for row in rows)
    swing = max((max(times) / min(times) for times in known if times), default=1.0)
    if swing <= MIN_SWING:
        return None
    return f"One call takes up to {swing:.2g} times as long as another"
