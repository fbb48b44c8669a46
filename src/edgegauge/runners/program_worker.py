"""A maker's benchmark program as a worker: one process for each turn, and what it prints."""

import hashlib
import math
import os
import secrets
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgegauge.envs.cache import cached, key_of
from edgegauge.formats.facts import Tensor
from edgegauge.programs.logs import plain_text, read_results
from edgegauge.programs.program import Call, Result, UnfitError
from edgegauge.record.schema import Applied, Generation, ProgramUse, Summary
from edgegauge.runners.executable import HELP_SECONDS, Executable
from edgegauge.runners.failure import CandidateError, ModelDeclinedError, with_cause
from edgegauge.runners.worker import (
    SLOW_ADVICE,
    Loaded,
    Profiled,
    ProfiledCall,
    Worker,
    cache_folder,
    pushed_options,
)
from edgegauge.runtimes.registry import KnownRuntime
from edgegauge.runtimes.setup import Setup
from edgegauge.targets.connection import Connection
from edgegauge.worker.tensors import Array, Sample

# Runs a command, and then prints what its process logged under the tag "$0".
WITH_LOGCAT = (
    'since=$(date +%s).000; "$@" & pid=$!; wait $pid; status=$?; '
    'logcat -d -v tag --pid=$pid -T "$since" -s "$0" 2>/dev/null; exit $status'
)


class ProgramWorker(Worker):
    def __init__(
        self, connection: Connection, timeout: float, runtime: KnownRuntime, executable: Executable
    ) -> None:
        super().__init__(connection, timeout)
        assert runtime.program
        self._program, self._executable = runtime.program, executable
        self._samples: Sequence[Sample] = ()
        self._outputs: Sample | None = None
        self._allowed: list[int] = []
        self.command, self.help_text = "", executable.help_text

    def set_samples(self, samples: Sequence[Sample]) -> None:
        self._samples = samples

    def load(self, setup: Setup, cores: Sequence[int] = ()) -> Loaded:
        self._setup, self._cores = setup, cores
        if cores and self._program.chooses_cores:
            raise CandidateError("unsupported", self._program.chooses_cores)
        self._require_first_backend()
        result, name = self._run(self._call(0)), self._program.name
        facts = setup.artifact.model.facts
        self.version = result.version or f"sha256:{self._executable.sha256[:12]}"
        self.memory_bytes = result.memory_bytes
        if self._outputs is None:
            self.why_no_outputs = f"{name} takes no inputs or gives no outputs for this model"
        elif facts.stateful:
            self.why_no_outputs = f"{name} cannot reset the model's state between calls"
        if self._program.names_backend and not result.backend and setup.backend.name != "cpu":
            reason = f"nothing that {name} printed shows that {setup.backend.name} ran"
            raise CandidateError("fallback", reason)
        if result.moved_layers >= sum(facts.operators.values()) > 0:
            raise ModelDeclinedError(f"{setup.backend.name} takes none of the layers")
        options = dict(setup.options)
        if result.precision and "precision" in options:
            options["precision"] = result.precision
        applied = Applied(
            backend=result.backend or setup.backend.name,
            device=result.device,
            precision=result.precision,
            threads_controlled=setup.backend.sets_threads,
            delegated_nodes=result.delegated,
            total_nodes=result.total,
            options=options,
        )
        use = ProgramUse(name=name, sha256=self._executable.sha256, command=self.command)
        first = _nanoseconds(result.first)
        call_ns = _nanoseconds(result.mean or result.median) or first or 1
        notes = [f"{name} {self._program.limits}"]
        return Loaded(None, None, first, call_ns, applied, self._allowed, notes, use)

    def infer(self, sample: int, steps: int = 1, *, reset: bool = False) -> Sample:
        self._run(self._call(sample))
        assert self._outputs is not None
        return self._outputs

    def last_outputs(self) -> Sample | None:
        return self._outputs

    def profile(self, sample: int, calls: int) -> Profiled:
        """Of its last run."""
        return as_profiled(self._program.name, self._last)

    def take_turn(
        self,
        setup: Setup,
        cores: list[int],
        sample: int,
        calls: int,
        warmup: int,
        call_seconds: float,
    ) -> tuple[Generation, list[str]]:
        """A whole generation's part, and what its output gives cause to note."""
        self._setup, self._cores = setup, cores
        call = replace(self._call(sample), calls=calls, warmup=warmup, checking=False)
        result = self._run(call, (calls + warmup) * call_seconds)
        if result.mean is None and result.median is None and len(result.times) < calls:
            raise CandidateError(
                "failed",
                f"{self._program.name} printed {len(result.times)} times for {calls} calls",
            )
        generation = as_generation(
            replace(result, times=result.times[-calls:], count=result.count or calls)
        )
        generation.cores = self._allowed if cores else []
        generation.warmup_ns = [round(1e6 * time) for time in result.times[:-calls]]
        return generation, result.notes

    def _require_first_backend(self) -> None:
        """Programs skip an absent backend without a word, so the first is tried alone."""
        first, _, rest = self._setup.backend.name.partition("+")
        if rest and self._execute(replace(self._call(0), backend=first))[0].backend_missing:
            reason = f"this build has no {first}, so the model would have run on {rest}"
            raise CandidateError("fallback", reason)

    def _call(self, sample: int) -> Call:
        setup, store, inputs = self._setup, self._connection.store, self._samples[sample]
        model, scratch = setup.artifact.model, cache_folder(setup, store, self._executable.sha256)
        path = model.path
        if self._program.takes_folder:
            path = cached("alone", key_of(model.sha256), model.copy_to) / f"model{path.suffix}"
        return Call(
            model=store.push(path, model.companions),
            facts=model.facts,
            backend=setup.backend.name,
            threads=setup.threads,
            options=pushed_options(setup, store),
            inputs=inputs,
            input_folder=self._push_inputs(inputs),
            output_prefix=f"{scratch}/out{secrets.token_hex(4)}",
            cache_folder=scratch,
            calls=1,
            warmup=0,
            checking=True,
            help_text=self._executable.help_text,
        )

    def _push_inputs(self, inputs: Sample) -> str:
        """They are kept, so that the recorded command line works when it is typed again."""
        numeric = all(values.dtype != "O" for values in inputs.values())
        files = self._program.input_files(inputs) if numeric else {}
        if not files:
            return ""
        files |= self._program.description_files(inputs, self._setup.artifact.model.facts)

        def write(folder: Path) -> None:
            for name, content in files.items():
                (folder / name).write_bytes(content)

        digests = [(name, hashlib.sha256(content).digest()) for name, content in files.items()]
        first, *others = files
        return os.path.dirname(
            self._connection.store.push(cached("inputs", key_of(digests), write) / first, others)
        )

    def _run(self, call: Call, expected_seconds: float = 0) -> Result:
        result, log, contents = self._execute(call, expected_seconds)
        if result.status != "ok":
            raise CandidateError(result.status, f"{self._program.name}: {result.reason}", log)
        # A file that was made for the backend is a proof of its own.
        if result.unproven and not call.facts.made_for:
            raise CandidateError("fallback", result.unproven, log)
        wanted = set(call.backend.lower().split("+"))
        if result.backend and wanted.isdisjoint(result.backend.lower().split("+")):
            raise CandidateError(
                "fallback", f"{self._program.name} ran the model on {result.backend}", log
            )
        self._last = result
        self._outputs = self._decode(contents, call.facts.outputs, log) if contents else None
        return result

    def _execute(
        self, call: Call, expected_seconds: float = 0
    ) -> tuple[Result, str, list[bytes | None]]:
        try:
            invocation = self._program.invocation(call)
        except UnfitError as error:
            raise CandidateError("unsupported", str(error)) from None
        executable = self._executable
        environment = executable.environment | dict(self._program.runtime.environment)
        invocation = replace(invocation, env=environment | invocation.env)
        profiling = self._program.profile_arguments(call.help_text) if self._setup.profiling else []
        argv = self._program.command(executable.path, invocation.arguments + profiling)
        self.command = shlex.join(
            [*(["env"] if invocation.env else []), *map("=".join, invocation.env.items()), *argv]
        )
        if invocation.touched_files:
            self._connection.execute(["touch", *invocation.touched_files], HELP_SECONDS)
        if invocation.folders:
            self._connection.execute(["mkdir", "-p", *invocation.folders], HELP_SECONDS)
        platform = self._connection.site.platform
        if self._program.logcat_tag and platform and platform.system == "android":
            argv = ["sh", "-c", WITH_LOGCAT, self._program.logcat_tag, *argv]
        seconds = self._load_seconds + self.deadline(expected_seconds)
        finished = self._connection.execute(
            argv, seconds, invocation.env, call.cache_folder, on_terminal=True, cores=self._cores
        )
        self._setup.artifact.model.require_unchanged()
        self._allowed = finished.cores
        contents = [self._connection.store.pull(path) for path in invocation.output_files]
        log = plain_text(finished.stdout.decode("utf-8", "replace"))
        result = read_results(self._program, log)[-1]
        # Neither sign is enough alone: programs exit with 0 after errors, and crash after results.
        if finished.status != 0 and (result.status == "ok" or result.is_silent):
            ending = finished.ending + (SLOW_ADVICE if "hung:" in finished.ending else "")
            result = result.refuse("failed", with_cause(f"it {ending}", log))
        return result, f"{self.command}\n{log}", contents

    def _decode(self, contents: list[bytes | None], tensors: Sequence[Tensor], log: str) -> Sample:
        try:
            if not all(contents):
                raise ValueError("a file is missing or empty")
            values = self._program.read_outputs([data for data in contents if data], tensors)
        except (ValueError, TypeError) as error:
            raise CandidateError(
                "failed", f"{self._program.name} wrote no usable outputs: {error}", log
            ) from None
        return {t.name: _shaped(flat, t) for t, flat in zip(tensors, values, strict=True)}


def as_profiled(program: str, result: Result) -> Profiled:
    calls = len(result.profile)
    totals = map(
        _nanoseconds, result.times if len(result.times) == calls else [result.mean] * calls
    )
    return Profiled(f"As {program} printed them.", list(map(ProfiledCall, totals, result.profile)))


def as_generation(result: Result) -> Generation:
    generation = Generation(
        index=0,
        load_ns=_nanoseconds(result.load),
        prepare_ns=_nanoseconds(result.prepare),
        first_ns=_nanoseconds(result.first),
    )
    if result.times:
        generation.turns_ns = [[round(1e6 * time) for time in result.times]]
    elif result.mean is not None or result.median is not None:
        generation.summary = Summary(
            calls=result.count,
            mean_ns=_nanoseconds(result.mean),
            median_ns=_nanoseconds(result.median),
            min_ns=_nanoseconds(result.min),
            max_ns=_nanoseconds(result.max),
        )
    return generation


def _nanoseconds(milliseconds: float | None) -> int | None:
    return None if milliseconds is None else round(1e6 * milliseconds)


def _shaped(flat: Array, tensor: Tensor) -> Array:
    """In its declared shape, where the count of values leaves no doubt of that."""
    shape = [size if isinstance(size, int) else -1 for size in tensor.shape or ()]
    known = math.prod(size for size in shape if size >= 0)
    fits = flat.size == known or (shape.count(-1) == 1 and known and not flat.size % known)
    return flat.reshape(shape) if fits and shape.count(-1) <= 1 else flat
