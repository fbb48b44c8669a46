"""`micro`: does a model fit a microcontroller?"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

from edgegauge import limits
from edgegauge.commands.micro.arena import measure_arena
from edgegauge.commands.micro.firmware import Firmware
from edgegauge.commands.micro.vela import estimate_npu, require_vela
from edgegauge.engine.guarded import guarded
from edgegauge.engine.options import ModelFlags, PathText, model_options
from edgegauge.engine.records import Invocation
from edgegauge.engine.runner import each_model
from edgegauge.engine.session import Progress
from edgegauge.engine.tensors.reading import read_models
from edgegauge.engine.tensors.selection import parse_request
from edgegauge.engine.tensors.workload import TensorResult, TensorWorkload, tensor_workloads
from edgegauge.errors import InputError
from edgegauge.flags.parsing import parse_size
from edgegauge.formats.tflite.micro_operators import METHODS, resolver_code, unsupported
from edgegauge.profiling.candidates import MAX_TIMED_CALLS, profile_candidates
from edgegauge.programs.generic_benchmark import WRAPPERS
from edgegauge.record.profile import Budget, FirmwareRun, Fit
from edgegauge.record.schema import Micro
from edgegauge.runners.failure import CandidateError

Memory = Literal["ram", "flash", "arena"]
# QEMU runs about a tenth as many instructions a second as the host does.
TIMEOUTS_ON_QEMU = 5


@guarded
def micro(
    model: PathText,
    *,
    ram: int | str | None = None,
    flash: int | str | None = None,
    arena: int | str | None = None,
    npu: str | None = None,
    firmware: PathText | None = None,
    board: str = "mps2-an386",
    time: float | None = None,
    timeout: float = limits.CALL_SECONDS,
    progress: Progress | None = None,
    command: Sequence[str] | None = None,
    **flags: Unpack[ModelFlags],
) -> Micro:
    """Profiles a model in the host's TFLite Micro. The first row's `fit` holds the rest.

    Sizes are bytes, or texts such as "256K". Otherwise it is like `run`.
    """
    call = Invocation(Micro, micro, locals(), max_runs=MAX_TIMED_CALLS)
    sizes: dict[Memory, int | str | None] = {"ram": ram, "flash": flash, "arena": arena}
    gates = {n: size for n in sizes if (size := parse_size(f"--{n}", sizes[n])) is not None}
    if npu is not None:
        require_vela(npu)
    image = None if firmware is None else Firmware(Path(firmware), board)
    targets, request = parse_request("local", "tflite-micro", 1, None)
    options = model_options(**flags)
    (read,) = read_models(model, options, progress)
    if read.facts.format != "tflite":
        raise InputError(
            f"{read.name} is in {read.facts.format}'s format, and TFLite Micro takes "
            ".tflite. `edgegauge run MODEL -r litert --export DIR` converts it."
        )
    workloads = tensor_workloads([read], request)
    for result in call.measure(targets, workloads, each_model(profile_candidates), options):
        if not call.record.interrupted:
            Fitter(call.record, gates, npu, image).add_fit(result)
    return call.conclude()


@dataclass(frozen=True)
class Fitter:
    record: Micro
    gates: dict[Memory, int]
    npu: str | None
    firmware: Firmware | None

    def add_fit(self, result: TensorResult) -> None:
        workload, (checked, row) = result.workload, next(iter(result.rows.items()))
        model, setup = workload.model.source.model, checked.setup
        operators = model.facts.operators
        fit = row.fit = Fit(model_bytes=model.bytes, resolver=resolver_code(operators))
        if checked.output_check and setup:
            with self._step(workload, "searching for the smallest arena"):
                sample = setup.artifact.translate(workload.reference.samples[0])
                measure_arena(fit, setup.artifact.model, sample, workload.model.options.seed)
        else:
            fit.unsupported_operators = unsupported(operators)
        if self.npu:
            with self._step(workload, f"compiling for {self.npu}"):
                fit.npu = estimate_npu(model, self.npu)
        if self.firmware:
            with self._step(workload, "running the firmware"):
                found = self.firmware.run(TIMEOUTS_ON_QEMU * workload.timing.timeout)
                _require_same_model(found, operators)
                fit.firmware = found
        fit.budgets = [self._budget(fit, memory, limit) for memory, limit in self.gates.items()]

    @contextlib.contextmanager
    def _step(self, workload: TensorWorkload, doing: str) -> Iterator[None]:
        workload.progress(doing)
        try:
            yield
        except CandidateError as error:
            self.record.errors.append(f"{doing}: {error.reason}")

    def _budget(self, fit: Fit, memory: Memory, limit: int) -> Budget:
        needed, basis = fit.smallest_arena_bytes, "the smallest arena on the host"
        if memory == "flash" and self.firmware:
            needed, basis = self.firmware.flash_bytes, "the firmware's image"
        elif memory == "flash":
            needed = fit.npu.compiled_bytes if fit.npu else fit.model_bytes
            basis = f"the {('compiled ' if fit.npu else '')}model alone, without code"
        elif memory == "ram" and fit.npu and fit.npu.npu_operators:
            needed, basis = fit.npu.sram_bytes, "Vela's estimate of SRAM"
        elif memory == "ram" and not needed and fit.firmware and fit.firmware.arena:
            needed, basis = fit.firmware.arena.total_bytes, "the arena in use in the firmware"
        fits = needed is not None and needed <= limit
        return Budget(memory=memory, limit_bytes=limit, needed_bytes=needed, basis=basis, fits=fits)


def _require_same_model(found: FirmwareRun, operators: dict[str, int]) -> None:
    """The model is built into the firmware, and nothing but its operators shows which it is."""
    ran = [operator.type for operator in found.operators]
    # Vela merges operators, and a branch or a loop changes how often each runs.
    if {*operators, *ran} & {"ethos-u", *WRAPPERS}:
        return
    for name in sorted({*operators, *ran} & {*METHODS}):
        if (count := ran.count(name)) != operators.get(name, 0):
            raise CandidateError(
                "failed",
                f"it ran {name} {count} times, and this model has {operators.get(name, 0)}. "
                "Build the firmware with this model",
            )
