"""Tries a model in TFLite Micro with arenas of many sizes. `python -m` runs it in a child.

Each try is a fork, since the interpreter may crash on an arena that is nearly enough.
"""

from __future__ import annotations

import json
import os
import sys
from bisect import bisect_left
from pathlib import Path
from typing import Any

import numpy as np

from edgegauge.worker.runtimes.tflite_micro import (
    ARENA_MARGIN_BYTES,
    MAX_CALLS_A_RESULT,
    MIN_ARENA_BYTES,
    NOT_ENOUGH_DATA,
    interpreter_for,
)
from edgegauge.worker.tensors import Array

ALIGNMENT = 16
RESULTS = 4


class Trial:
    def __init__(self, model: bytes, inputs: list[Array], outputs: int, seed: int) -> None:
        from tflite_micro.python.tflite_micro import runtime

        self._model, self._inputs, self._outputs, self._seed = model, inputs, outputs, seed
        self._variables = runtime.count_resource_variables(model)

    def run(self, arena: int, results: int = 1) -> tuple[Any, list[int], list[bytes]]:
        """The interpreter, the calls that each result took, and the first result."""
        interpreter = interpreter_for(self._model, arena, self._variables)
        random = np.random.default_rng(self._seed)
        calls = [self._until_a_result(interpreter, random)]
        first = [interpreter.GetOutputTensor(n).tobytes() for n in range(self._outputs)]
        calls += (self._until_a_result(interpreter, random) for _ in range(results - 1))
        return interpreter, calls, first

    def works(self, arena: int, expected: list[bytes]) -> bool:
        if not (child := os.fork()):
            try:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                os._exit(self.run(arena)[2] != expected)
            finally:
                os._exit(1)
        return os.waitpid(child, 0)[1] == 0

    def _until_a_result(self, interpreter: Any, random: np.random.Generator) -> int:
        for call in range(1, MAX_CALLS_A_RESULT + 1):
            for index, values in enumerate(self._inputs):
                # Shuffled, a fresh frame stays within the values that are valid for the input.
                frame = values if call == 1 else random.permuted(values)
                interpreter.SetInputTensor(frame, index)
            if (status := interpreter.Invoke()) not in NOT_ENOUGH_DATA:
                break
        if status:
            raise RuntimeError(f"Invoke returned status {status} in call {call}")
        return call


def main(path: str, archive: str, outputs: str, seed: str) -> None:
    """The allocator prints its report to stderr."""
    model = Path(path).read_bytes()
    with np.load(archive) as arrays:
        trial = Trial(model, [arrays[name] for name in arrays.files], int(outputs), int(seed))
    # An odd size would lose bytes to alignment, and report them as used.
    plenty = len(model) // ALIGNMENT * ALIGNMENT + ARENA_MARGIN_BYTES
    interpreter, calls, expected = trial.run(plenty, RESULTS)
    interpreter.PrintAllocations()
    enough = MIN_ARENA_BYTES
    while enough < plenty and not trial.works(enough, expected):
        enough *= 2
    sizes = range(enough // 2, enough + ALIGNMENT, ALIGNMENT)
    place = bisect_left(sizes, True, key=lambda size: trial.works(size, expected))
    print(json.dumps({"calls": calls, "smallest": sizes[place] if place < len(sizes) else None}))


if __name__ == "__main__":
    main(*sys.argv[1:])
