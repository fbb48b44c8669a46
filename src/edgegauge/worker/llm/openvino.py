"""OpenVINO on a stateful IR. Its GenAI pipeline has no single step and gives no logits."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgegauge.worker.adapter import Option, Placement, UnsupportedError
from edgegauge.worker.llm.decoder import Decoder
from edgegauge.worker.runtimes import openvino as plain
from edgegauge.worker.tensors import Array

LOGITS_FROM = "logits_from"
INPUTS = {"input_ids", "attention_mask", "position_ids", "beam_idx", LOGITS_FROM}
# What may lie between the last product and the logits, e.g. Gemma's cap.
AFTER_HEAD = ("Result", "Convert", "Add", "Multiply", "Divide", "Tanh")


class OpenVinoDecoder(Decoder):
    import_runtime = staticmethod(plain.OpenVino.import_runtime)

    def load(self) -> None:
        import openvino

        self._core = openvino.Core()
        self._model = self._core.read_model(self.job.model)

    def prepare(self) -> None:
        device, options = self.job.backend.upper(), self.job.options
        if not any(name.startswith(device) for name in self._core.available_devices):
            raise UnsupportedError(f"OpenVINO finds no {device} device on this machine")
        _slice_before_head(self._model)
        self._names = {min(INPUTS & port.names, default="") for port in self._model.inputs}
        if "" in self._names or not self._model.get_sinks():
            raise UnsupportedError(
                "it is no stateful text model; export it with --task text-generation-with-past"
            )
        config = plain.latency_config(self.job, device)
        if options["cache"] != "auto":
            config["KV_CACHE_PRECISION"] = options["cache"]
        self._compiled = self._core.compile_model(self._model, device, config)
        self._request, self._position = self._compiled.create_infer_request(), 0

    def clear(self) -> None:
        self._request.reset_state()
        self._position = 0

    def feed(self, ids: list[int]) -> Array:
        last: Array = self._infer(ids, len(ids) - 1)[-1]
        return last

    def feed_for_all(self, ids: list[int]) -> Array:
        return self._infer(ids, 0)

    def placement(self) -> Placement:
        read, on_cpu = self._compiled.get_property, self.job.backend == "cpu"
        names = {theirs: ours for ours, theirs in plain.PRECISIONS.items()}
        return Placement(
            self.job.backend,
            precision=names.get(read("INFERENCE_PRECISION_HINT").get_type_name()),
            threads=int(read("INFERENCE_NUM_THREADS")) if on_cpu else None,
            options=(("cache", read("KV_CACHE_PRECISION").get_type_name()),),
        )

    def _infer(self, ids: list[int], logits_from: int) -> Array:
        end = self._position + len(ids)
        inputs = {
            "input_ids": np.array([ids], np.int64),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(self._position, end, dtype=np.int64)[None],
            "beam_idx": np.zeros(1, np.int32),
            LOGITS_FROM: np.array([logits_from], np.int64),
        }
        self._request.infer({name: inputs[name] for name in self._names}, share_outputs=True)
        self._position = end
        logits: Array = self._request.get_output_tensor(0).data[0]
        return logits


def _slice_before_head(model: Any) -> None:
    """A prefill needs only the last token's logits. OpenVINO's own pipeline cuts there too."""
    from openvino import opset13 as ops

    node = model.get_results()[0]
    while node.get_type_name() in AFTER_HEAD:
        node = node.input_value(0).get_node()
    if node.get_type_name() != "MatMul" or node.input(0).get_partial_shape().rank != 3:
        return
    first = ops.parameter([1], np.int64)
    first.output(0).set_names({LOGITS_FROM})
    end, one = (np.array([value], np.int64) for value in (2**62, 1))
    kept = ops.slice(node.input_value(0), first, end, one, one)
    node.input(0).replace_source_output(kept.output(0))
    model.add_parameters([first])
    model.validate_nodes_and_infer_types()


RUNTIME = plain.RUNTIME._replace(
    formats=("openvino",),
    # An NPU takes only fixed shapes.
    backends=plain.RUNTIME.backends[:2],
    options=(
        Option("precision", "float precision", (*plain.PRECISIONS, "auto"), "auto"),
        Option(
            "cache", "the type of the cached keys and values", ("auto", "u8", "f16", "f32"), "auto"
        ),
    ),
    profiler=None,
    adapter=OpenVinoDecoder,
)
