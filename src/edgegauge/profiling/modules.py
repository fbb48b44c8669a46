"""Adds up a profile's operators by the modules that their names place them in."""

import re
from collections import defaultdict
from collections.abc import Sequence

from edgegauge.record.profile import ModuleTime, OperatorTime

# A larger module is shown by its parts, as long as the table stays this short.
LARGE_SHARE, MAX_LINES = 0.2, 40
# litert-torch writes each module as its class, with the package, and its attribute.
PACKAGE = re.compile(r"^(?:[a-z_]\w*\.)+(?=[A-Z])")

Path = tuple[str, ...]


def module_of(name: str) -> str:
    """Of a fused operator, whose name lists its parts, that of the first."""
    first = name.partition(";")[0]
    # Exporters end the path with the operator. litert-torch leaves that out.
    parts = first.split("/") if PACKAGE.match(first) else first.split("/")[:-1]
    return "/".join(PACKAGE.sub("", part) for part in parts if part)


def total_by_module(operators: Sequence[OperatorTime]) -> list[ModuleTime]:
    """In the order of running. Empty where the names tell no modules apart."""
    paths = [tuple(filter(None, operator.module.split("/"))) for operator in operators]
    groups: dict[Path, list[int]] = {(): list(range(len(operators)))}
    pending: list[Path] = [()]

    def share(path: Path) -> float:
        return sum(operators[n].share for n in groups[path])

    divided = set()
    while pending:
        pending.remove(path := max(pending, key=share))
        parts = defaultdict(list)
        for n in groups[path]:
            parts[paths[n][: len(path) + 1]].append(n)
        if parts.keys() != {path} and (not path or len(groups) + len(parts) <= MAX_LINES):
            del groups[path]
            groups |= parts
            divided.add(path)
            pending += [part for part in parts if part != path and share(part) > LARGE_SHARE]
    totals = [
        ModuleTime(
            name="/".join(path) + ("/" if path in divided else ""),
            count=len(members),
            ms=sum(operators[n].ms for n in members),
            share=share(path),
        )
        for path, members in sorted(groups.items(), key=lambda group: group[1][:1])
    ]
    return totals if totals[1:] else []
