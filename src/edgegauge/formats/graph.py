"""A graph in no particular format: just enough to follow an input to where it is used."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from edgegauge.worker.tensors import Array

# Larger constants are weights, and say nothing about valid inputs.
SMALL_CONSTANT_ELEMENTS = 16

RANKING = ("nonmaxsuppression", "topk", "detectionpostprocess", "detectionoutput", "proposal")
RANDOM = ("random", "multinomial", "bernoulli")


class Node(NamedTuple):
    # Lower case without underscores, so that GATHER_ND and GatherND are one.
    op: str
    inputs: list[str]
    outputs: list[str]
    axis: int = 0


class Operator(Struct, kw_only=True):
    """One of a file's main graph, in the file's own words. Shapes are empty where unknown."""

    type: str
    name: str
    inputs: list[str]
    outputs: list[str]
    input_shapes: list[list[int]] = []
    output_shapes: list[list[int]] = []
    multiply_accumulates: int | None = None
    # Where only running tells the shapes: how many are used for each position of the output.
    weights: int | None = None
    is_depthwise: bool = False
    # The modules that it lies in, outermost first, where the file says so apart from its name.
    scopes: list[str] = []


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    # None for a dimension that is not known.
    shapes: dict[str, tuple[int | None, ...]] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    # Of the tensors that carry their own quantisation.
    steps: dict[str, float] = field(default_factory=dict)

    @cached_property
    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs}

    @cached_property
    def uses(self) -> dict[str, list[tuple[Node, int]]]:
        """For each tensor, the nodes that read it and at which position."""
        uses = defaultdict(list)
        for node in self.nodes:
            for position, name in enumerate(node.inputs):
                uses[name].append((node, position))
        return dict(uses)


def plain_name(operator: str) -> str:
    return operator.lower().replace("_", "")


def selection_of(operators: dict[str, int]) -> Literal["ranking", "argmax"] | None:
    names = [plain_name(operator) for operator in operators]
    if any(part in name for name in names for part in RANKING):
        return "ranking"
    return "argmax" if {"argmax", "argmin"} & set(names) else None


def is_random(operators: dict[str, int]) -> bool:
    return any(plain_name(operator).startswith(RANDOM) for operator in operators)
