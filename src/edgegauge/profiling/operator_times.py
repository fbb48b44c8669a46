"""From a profiler's events to a profile: each operator once, tied to the file's graph."""

import functools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise

from edgegauge.formats.graph import Operator
from edgegauge.profiling.modules import module_of, total_by_module
from edgegauge.record.profile import OperatorTime, Partition, Profile, TypeTime
from edgegauge.runners.worker import Profiled
from edgegauge.worker.profiler import Event

NS_PER_MS = 1e6
# A larger difference between the operators' sum and the call gets an explanation.
CLOSE_ENOUGH = 0.15
# No runtime fuses more operators into one kernel.
MAX_FUSED = 64
DEPTHWISE, CONVOLUTION, DENSE = "depthwise convolution", "convolution", "dense"
# Each runtime has its own names. The first pattern that matches decides.
FAMILIES = {
    DEPTHWISE: "depthwise|dwconv|groupconv",
    CONVOLUTION: "conv(?!ert)",
    DENSE: "fully.?connected|gemm|matmul|matrix mul|innerproduct|^(addmm|bmm|mm|linear)$",
    "recurrent": "lstm|gru|rnn|svdf",
    "pooling": "pool|mean|reduc",
    "softmax": "softmax",
    "activation": "relu|clamp|clip|sigmoid|logistic|swish|tanh|gelu|activation",
    "quantisation": "quant|convert|(?<!broad)cast|floattoint8|int8tofloat",
    "data movement": "reshape|transpose|permute|reorder|raster|copy|pad|concat|slice|split|flatten"
    "|squeeze|gather|crop|pack",
    "elementwise": "^(qlinear)?(add|sub(?!graph)|mul|div)|eltwise|binary|elementwise",
}


@functools.cache
def family_of(kind: str) -> str:
    return next(
        (name for name, pattern in FAMILIES.items() if re.search(pattern, kind.lower())), kind
    )


def summarize_profile(
    found: Sequence[Profiled], graph: Sequence[Operator], backend: str
) -> Profile:
    """Means over the quicker half of the calls: unlike medians, they add up."""
    calls = sorted((call for each in found for call in each.calls), key=lambda call: call.ns or 0)
    calls = calls[: (len(calls) + 1) // 2]
    first: dict[object, Event] = {}
    spent: Counter[object] = Counter()
    for call in calls:
        for key, event in _keyed(_without_wrappers(call.events)):
            first.setdefault(key, event)
            spent[key] += event.ns
    if not first:
        return Profile(reason="the profiler reported no operator")
    events, whole = list(first.values()), sum(spent.values())
    operators = [
        _describe(event, nodes, graph, backend, spent[key] / len(calls), spent[key] / (whole or 1))
        for key, event, nodes in zip(first, events, _match(events, graph), strict=True)
    ]
    totals = [call.ns for call in calls if call.ns]
    profile = Profile(
        method=found[0].method,
        calls=len(calls),
        total_ms=statistics.fmean(totals) / NS_PER_MS if totals else None,
        operators_ms=whole / len(calls) / NS_PER_MS,
        operators=operators,
        types=total_by_type(operators),
        partitions=_partitions(operators),
        modules=total_by_module(operators),
    )
    wanted = backend.partition("+")[0].lower().removesuffix("executionprovider")
    if any(operator.backend.lower() == wanted for operator in operators):
        for operator in operators:
            operator.blocks_delegation = operator.backend.lower() != wanted
    profile.gap = _explain_gap(profile, all(event.ns % 1000 == 0 for event in events))
    return profile


def total_by_type(operators: Sequence[OperatorTime]) -> list[TypeTime]:
    groups = defaultdict(list)
    for operator in operators:
        groups[operator.type].append(operator)
    totals = [
        TypeTime(
            type=kind,
            count=len(group),
            ms=sum(operator.ms for operator in group),
            share=sum(operator.share for operator in group),
            multiply_accumulates=sum(op.multiply_accumulates or 0 for op in group) or None,
        )
        for kind, group in groups.items()
    ]
    return sorted(totals, key=lambda total: -total.ms)


def _without_wrappers(events: Sequence[Event]) -> Iterator[Event]:
    """A partition whose kernels were reported would count their time again."""
    for event, following in pairwise([*events, None]):
        if event and not (event.part == "partition" and following and following.part == "kernel"):
            yield event


def _keyed(events: Iterator[Event]) -> Iterator[tuple[object, Event]]:
    seen: Counter[object] = Counter()
    for event in events:
        identity = event.type, event.node, *event.names[:1]
        seen[identity] += 1
        yield (identity, seen[identity]), event


def is_weighted(kind: str) -> bool:
    return family_of(kind) in (DEPTHWISE, CONVOLUTION, DENSE)


def _match(events: Sequence[Event], graph: Sequence[Operator]) -> list[list[int]]:
    """For each event, the graph's operators that it stands for. None is claimed twice."""
    producers = {name: n for n, operator in enumerate(graph) for name in operator.outputs}
    positions = producers | {operator.name: n for n, operator in enumerate(graph)}
    claimed: set[int] = set()
    matches = []
    for event in events:
        named = [positions[name] for name in event.names if name in positions]
        nodes = [event.node] if event.node is not None and event.node < len(graph) else named
        if not is_weighted(event.type):
            # A layout change takes the name of the tensor that it moves.
            nodes = [n for n in nodes if event.node == n or not is_weighted(graph[n].type)]
        elif not any(is_weighted(graph[n].type) for n in nodes):
            nodes = _fused_into(nodes, graph, producers, claimed) + nodes
        matches.append([n for n in dict.fromkeys(nodes) if n not in claimed])
        claimed.update(nodes)
    # A delegate's kernels have no names, but keep their order. Equal counts show that none was
    # split or merged.
    kernels = [n for n, e in enumerate(events) if e.part == "kernel" and is_weighted(e.type)]
    free = [n for n, op in enumerate(graph) if n not in claimed and is_weighted(op.type)]
    for kernel, node in zip(kernels, free, strict=True) if len(kernels) == len(free) else ():
        matches[kernel] = [node]
    return matches


def _fused_into(
    nodes: list[int], graph: Sequence[Operator], producers: dict[str, int], claimed: set[int]
) -> list[int]:
    """A fused kernel is named after its last operator. Its weighted one lies before that."""
    pending = list(dict.fromkeys(nodes))
    for node in islice(pending, MAX_FUSED):
        if is_weighted(graph[node].type):
            return [node]
        before = (producers[name] for name in graph[node].inputs if name in producers)
        pending += [n for n in before if n not in claimed and n not in pending]
    return []


def _describe(
    event: Event, nodes: list[int], graph: Sequence[Operator], backend: str, ns: float, share: float
) -> OperatorTime:
    main = max((graph[n] for n in nodes), key=lambda op: is_weighted(op.type), default=None)
    outputs = [list(shape) for shape in event.outputs] or (main.output_shapes if main else [])
    operations = event.multiply_accumulates
    if main and main.multiply_accumulates is not None:
        operations = main.multiply_accumulates
    elif main and main.weights and outputs:
        operations = main.weights * (outputs[0][-1] * outputs[0][-2] if outputs[0][2:] else 1)
    name = main.name if main else next(iter(event.names), None)
    # XNNPACK runs a 1x1 convolution as a dense layer, and the file knows which it is.
    kind = main.type if main and is_weighted(main.type) and is_weighted(event.type) else event.type
    return OperatorTime(
        type=event.type,
        family=DEPTHWISE if main and main.is_depthwise else family_of(kind),
        name=name,
        module="/".join(main.scopes) if main and main.scopes else module_of(name or ""),
        backend=event.backend or backend.partition("+")[0],
        ms=ns / NS_PER_MS,
        share=share,
        input_shapes=[list(s) for s in event.inputs] or (main.input_shapes if main else []),
        output_shapes=outputs,
        multiply_accumulates=operations or None,
        implementation=event.implementation,
    )


def _partitions(operators: Sequence[OperatorTime]) -> list[Partition]:
    partitions = []
    for backend, group in groupby(enumerate(operators), key=lambda pair: pair[1].backend):
        run = list(group)
        ms = sum(operator.ms for _, operator in run)
        partitions.append(Partition(backend=backend, first=run[0][0], last=run[-1][0], ms=ms))
    return partitions


def _explain_gap(profile: Profile, in_whole_microseconds: bool) -> str | None:
    total, summed, count = profile.total_ms, profile.operators_ms or 0, len(profile.operators)
    if not total or abs(total - summed) <= CLOSE_ENOUGH * total:
        return None
    gap = f"{1000 * abs(total - summed):.0f} us"
    if summed > total:
        return (
            f"The operators add up to {gap} more than the call, since they were not all timed in "
            "the calls that gave the total, or ran side by side."
        )
    rounding = f" Times cut to whole microseconds account for up to {count} us."
    return (
        f"{gap} of the call lie between the operators, {1000 * (total - summed) / count:.1f} us "
        "for each: the runtime's dispatch, the profiler's own work, and any wait for a device."
        + (rounding if in_whole_microseconds else "")
    )
