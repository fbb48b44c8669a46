"""Keeps what the output check compared in a folder, for `rule_ablation.py` to replay.

Usage: python benchmarks/check_recording.py RECORDING faults CORPUS FOLDER [PATTERN]
       python benchmarks/check_recording.py RECORDING sound CORPUS FOLDER [PATTERN [SEEDS]]
       python benchmarks/check_recording.py RECORDING cases MODELS
       python benchmarks/check_recording.py RECORDING tests PYTEST_ARGUMENT...

`faults` runs `mutations.py`, and prints its tables. `sound` runs the zoo and the models of
`corpus_sweep.py`, also at low precisions. `cases` runs each model under the folder MODELS, against
the source.onnx beside it if there is one. Each call adds to RECORDING, which holds pickles: replay
only your own.
"""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
import pickle
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import corpus_sweep
import mutations
import numpy as np

import edgegauge
from edgegauge.check import input_selection, output_check
from edgegauge.check.expected import ExpectedOutputs
from edgegauge.check.rules import CandidateOutputs
from edgegauge.check.spool import LazySamples
from edgegauge.envs.folders import environments_folder

ZOO = ("zoo:mobilenet_v1_0.25_96", "zoo:mobilenet_v2_0.35_96", "zoo:mobilenet_v2_0.35_96_int8")
CANDIDATES = ("onnxruntime", "openvino", "openvino,precision=bf16", "mnn")
# An ONNX model reaches these through converters that take longer than all the rest.
TFLITE_CANDIDATES = ("litert", "litert:builtin", "ncnn,precision=bf16", "tflite-micro")
# Files of the corpus, and the float models that they were quantised from.
QUANTISED_PAIRS = {
    "ad01_int8": "ad01_fp32",
    "conv_fc_mnist_srq_a8w8": "conv_fc_mnist",
    "hello_world_int8": "hello_world_float",
    "kws_ref_model": "kws_ref_model_float32",
    "pretrainedResnet_quant": "pretrainedResnet",
    "trained_lstm_int8": "trained_lstm",
    "vww_96_int8": "vww_96_float",
}
SMALLEST_SHARED_BYTES = 4096


class Entry(NamedTuple):
    # "verdict": a candidate against the reference. "repeat": against its own earlier outputs.
    # "parts": the reference's outputs, as they were cut into parts.
    kind: str
    file: str
    group: str
    model: str
    candidate: str


class Recording:
    """A folder in which each pickle, and each large array, is named by its hash and kept once."""

    def __init__(self, folder: str) -> None:
        self._folder, self._index = Path(folder), Path(folder, "index.jsonl")
        self._folder.mkdir(parents=True, exist_ok=True)

    def entries(self) -> list[Entry]:
        lines = dict.fromkeys(self._index.read_text().splitlines())
        return [Entry(*json.loads(line)) for line in lines]

    def add(self, entry: Entry) -> None:
        with self._index.open("a") as index:
            index.write(json.dumps(entry) + "\n")

    def save(self, value: object) -> str:
        recording, content = self, io.BytesIO()

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> str | None:
                is_large = isinstance(value, np.ndarray) and value.nbytes >= SMALLEST_SHARED_BYTES
                return recording._write(pickle.dumps(value)) if is_large else None

            def reducer_override(self, value: object) -> Any:
                if isinstance(value, ExpectedOutputs):
                    # Without its cached results, which depend on the rules.
                    fields = dataclasses.fields(value)
                    return ExpectedOutputs, tuple(getattr(value, each.name) for each in fields)
                return (list, ([*value],)) if isinstance(value, LazySamples) else NotImplemented

        Pickler(content).dump(value)
        return self._write(content.getvalue())

    def load(self, name: str) -> Any:
        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(self.load)

        with (self._folder / name).open("rb") as file:
            return Unpickler(file).load()

    def _write(self, content: bytes) -> str:
        path = self._folder / hashlib.sha1(content).hexdigest()
        if not path.exists():
            path.write_bytes(content)
        return path.name


@contextlib.contextmanager
def listening(recording: Recording) -> Iterator[list[tuple[str, str, str]]]:
    """Yield a list that gets the kind, the file and the candidate of each comparison."""
    heard: list[tuple[str, str, str]] = []
    verdict, compare = CandidateOutputs.verdict, output_check.compare_outputs
    find_parts = input_selection.find_parts

    def note(kind: str, value: object) -> None:
        caller = sys._getframe(2).f_locals.get("self")
        is_run = isinstance(caller, output_check.OutputCheck)
        heard.append((kind, recording.save(value), _label(caller._setup) if is_run else ""))

    def noted_verdict(outputs: CandidateOutputs, diff: Any) -> Any:
        note("verdict", outputs)
        return verdict(outputs, diff)

    def noted_compare(*arguments: Any, **options: Any) -> Any:
        if sys._getframe(1).f_code.co_name == "recheck":
            note("repeat", (arguments, options))
        return compare(*arguments, **options)

    def noted_parts(*arguments: Any) -> Any:
        note("parts", arguments)
        return find_parts(*arguments)

    with (
        patch.object(CandidateOutputs, "verdict", noted_verdict),
        patch.object(output_check, "compare_outputs", noted_compare),
        patch.object(input_selection, "find_parts", noted_parts),
    ):
        yield heard


def _label(setup: Any) -> str:
    shown = [f"{k}={v}" for k, v in setup.options.items() if k in ("fault", "precision")]
    return ",".join([f"{setup.runtime.declared.name}:{setup.backend.name}", *shown])


def record_faults(recording: Recording, corpus: str, folder: str, pattern: str = "") -> None:
    verdicts_on = mutations.verdicts_on

    def recorded(model: Any, *arguments: Any) -> Any:
        with listening(recording) as heard:
            counted = verdicts_on(model, *arguments)
        for kind, file, candidate in heard:
            fault = match[1] if (match := re.search(r"fault=(\w+)", candidate)) else "none"
            if fault == "none":
                recording.add(Entry(kind, file, "sound", model.name, candidate))
            # A late fault may or may not have begun by the first comparison.
            elif fault != "late" or kind == "repeat":
                group = "faults" if fault in counted else "slight faults"
                recording.add(Entry(kind, file, group, model.name, fault))
        return counted

    with patch.object(mutations, "verdicts_on", recorded):
        mutations.main(corpus, folder, pattern)


def record_sound(
    recording: Recording, corpus: str, folder: str, pattern: str = "", seeds: str = "2"
) -> None:
    for name, model, flags in _sound_models(Path(corpus), Path(folder), pattern):
        _record_model(recording, "sound", name, model, flags, int(seeds))


def _record_model(
    recording: Recording, group: str, name: str, model: Any, flags: dict, seeds: int
) -> None:
    candidates = [*CANDIDATES, *(() if str(model).endswith(".onnx") else TFLITE_CANDIDATES)]
    outcomes = Counter[str]()
    flags |= {"runs": 1, "warmup": 0, "one_at_a_time": True}
    with listening(recording) as heard:
        for seed in range(seeds):
            try:
                rows = edgegauge.run(model, candidates, seed=seed, **flags).rows
            except edgegauge.EdgegaugeError as error:
                print(error, file=sys.stderr)
                break
            outcomes.update(row.outcome for row in rows)
            # A runtime that cannot load the model fails with any seed.
            able = {row.runtime for row in rows if row.status in ("ok", "wrong")}
            candidates = [each for each in candidates if re.split("[:,]", each)[0] in able]
            if not candidates:
                break
    for kind, file, candidate in heard:
        recording.add(Entry(kind, file, group, name, candidate))
    print(name, dict(outcomes), flush=True)


def _sound_models(corpus: Path, folder: Path, pattern: str) -> Iterator[tuple[str, Any, dict]]:
    """Yield the name, the model and the keywords for `edgegauge.run`."""
    yield from ((name, name, {}) for name in ZOO if re.search(pattern, name))
    for quantised, source in QUANTISED_PAIRS.items():
        if re.search(pattern, name := f"{quantised} against {source}"):
            ours, theirs = (corpus / "models/tflite" / f"{n}.tflite" for n in (quantised, source))
            yield name, ours, {"reference": theirs}
    for name, path, flags in corpus_sweep.all_models(corpus, folder, pattern):
        tensor, _, shape = "".join(flags[1:]).rpartition("=")
        yield name, path, {"shapes": {tensor: [*map(int, shape.split(","))]}} if shape else {}


def record_cases(recording: Recording, folder: str) -> None:
    for path in corpus_sweep.models_in(Path(folder)):
        source = path.with_name("source.onnx")
        flags = {"reference": source} if source != path and source.exists() else {}
        _record_model(recording, "test models", f"{path.parent.name}/{path.name}", path, flags, 1)


def record_tests(recording: Recording, *arguments: str) -> None:
    import pytest

    class Plugin:
        @pytest.fixture(autouse=True)
        def _recorded(self, request: Any) -> Iterator[None]:
            with listening(recording) as heard:
                yield
            for kind, file, candidate in heard:
                # Outputs that a test made up came from no model, and prove nothing.
                if candidate or kind == "parts":
                    recording.add(Entry(kind, file, "test models", request.node.name, candidate))

    pytest.main(list(arguments), plugins=[Plugin()])


def main(folder: str, what: str, *arguments: str) -> None:
    record = {
        "faults": record_faults,
        "sound": record_sound,
        "cases": record_cases,
        "tests": record_tests,
    }[what]
    # A cached reference would hide how its outputs were cut into parts.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["EDGEGAUGE_ENVS_DIR"] = str(environments_folder())
        os.environ["EDGEGAUGE_CACHE_DIR"] = cache
        record(Recording(folder), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
