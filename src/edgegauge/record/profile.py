"""The parts of a row that look inside a model: profiles, divergence and microcontroller fit."""

from typing import Literal

from msgspec import Struct


class OperatorTime(Struct, kw_only=True):
    # As the runtime calls it, and in words that all runtimes share.
    type: str
    family: str
    name: str | None
    backend: str
    ms: float
    # Of the sum over all operators.
    share: float
    input_shapes: list[list[int]] = []
    output_shapes: list[list[int]] = []
    multiply_accumulates: int | None = None
    implementation: str | None = None
    blocks_delegation: bool = False
    # The module that it lies in, e.g. encoder/layer.0/attention.
    module: str = ""


class TypeTime(Struct, kw_only=True):
    type: str
    count: int
    ms: float
    share: float
    multiply_accumulates: int | None = None


class ModuleTime(Struct, kw_only=True):
    """Each operator counts in one of these. A name that ends in / is the rest of that module."""

    name: str
    count: int
    ms: float
    share: float


class Partition(Struct, kw_only=True):
    """Operators that run one after another on one backend, by their places in the profile."""

    backend: str
    first: int
    last: int
    ms: float


class Overhead(Struct):
    """A profiled call's time over a plain one's."""

    ratio: float
    low: float | None
    high: float | None


class Profile(Struct, kw_only=True):
    # Why there are no operators.
    reason: str | None = None
    method: str | None = None
    calls: int | None = None
    # Of a profiled call, and of its operators; and why the two differ, if by much.
    total_ms: float | None = None
    operators_ms: float | None = None
    gap: str | None = None
    overhead: Overhead | None = None
    operators: list[OperatorTime] = []
    types: list[TypeTime] = []
    partitions: list[Partition] = []
    modules: list[ModuleTime] = []


class LayerError(Struct, kw_only=True):
    """One operator's output against the reference's, as fractions of that tensor's scale."""

    position: int
    type: str
    tensor: str
    error: float | None
    tolerance: float | None
    problem: str | None = None


class Divergence(Struct, kw_only=True):
    first: LayerError | None = None
    # Why there is no first.
    reason: str | None = None
    method: str | None = None
    layers: list[LayerError] = []
    # Operators whose tensors have no counterpart, and could hide the true first.
    unmatched: int = 0


class Allocation(Struct, kw_only=True):
    category: str
    used_bytes: int
    requested_bytes: int
    count: int


class Arena(Struct, kw_only=True):
    """What TFLite Micro's recording allocator reports."""

    total_bytes: int
    persistent_bytes: int
    non_persistent_bytes: int
    allocations: list[Allocation] = []


class NpuEstimate(Struct, kw_only=True):
    """Vela's estimates. Nothing was measured."""

    accelerator: str
    vela: str
    system: str
    memory_mode: str
    clock_hz: int
    # Of the NPU's part alone. Null if it takes no operator.
    cycles: int | None
    ms: float | None
    sram_bytes: int
    dram_bytes: int
    flash_bytes: int
    compiled_bytes: int
    multiply_accumulates: int
    npu_operators: int
    cpu_operators: int
    # Each operator that stays on the CPU, with Vela's reason.
    fallbacks: list[str] = []


class OperatorTicks(Struct):
    type: str
    ticks: int


class FirmwareRun(Struct, kw_only=True):
    """One result of TFLite Micro's generic benchmark. Null figures were not printed."""

    # Null for a log from elsewhere.
    board: str | None = None
    sha256: str | None = None
    calls: int = 1
    ticks: int | None = None
    setup_ticks: int | None = None
    # On QEMU. They are not cycles.
    instructions: int | None = None
    # In a log: by the firmware's own clock, where the log pins its rate down.
    ms: float | None = None
    operators: list[OperatorTicks] = []
    configured_arena_bytes: int | None = None
    arena: Arena | None = None
    output_crc32: str | None = None


class Budget(Struct, kw_only=True):
    memory: Literal["ram", "flash", "arena"]
    limit_bytes: int
    # Null where it could not be found, which fails.
    needed_bytes: int | None
    basis: str
    fits: bool


class Fit(Struct, kw_only=True):
    """A model on a microcontroller. `arena` and `smallest_arena_bytes` are the host's."""

    model_bytes: int | None = None
    resolver: str | None = None
    unsupported_operators: list[str] = []
    arena: Arena | None = None
    smallest_arena_bytes: int | None = None
    # For a streaming model: the calls until the first result, and until each of the next ones.
    calls_per_result: list[int] = []
    npu: NpuEstimate | None = None
    firmware: FirmwareRun | None = None
    budgets: list[Budget] = []
