"""OpenVINO's performance counters."""

from __future__ import annotations

import datetime
import math
from typing import Any

from edgegauge.worker.profiler import Event, Profiler
from edgegauge.worker.runtimes.openvino import OpenVino

METHOD = (
    "OpenVINO's performance counters, in whole microseconds. On the CPU each is a mean over all of "
    "a worker's calls, cold ones included."
)
MICROSECOND = datetime.timedelta(microseconds=1)


class OpenVinoProfiler(OpenVino, Profiler):
    def _config(self, device: str) -> dict[str, object]:
        return {**super()._config(device), "PERF_COUNT": True}

    def prepare(self) -> None:
        super().prepare()
        graph = self._compiled.get_runtime_model()
        self._nodes = {node.get_friendly_name(): node for node in graph.get_ops()}
        self._tensor_names = {
            node.get_friendly_name(): [name for port in node.outputs() for name in port.names]
            for node in self._model.get_ops()
        }

    def last_events(self) -> list[Event]:
        executed = (i for i in self._request.profiling_info if i.status.name == "EXECUTED")
        return list(map(self._event, executed))

    def _event(self, info: Any) -> Event:
        event = Event(
            info.node_type,
            1000 * (info.real_time // MICROSECOND),
            names=(info.node_name,),
            implementation=info.exec_type,
        )
        node = self._nodes.get(info.node_name)
        if node is None:
            return event
        details = node.get_rt_info()
        fused = details["originalLayersNames"].astype(str).split(",")
        tensors = [name for layer in fused for name in self._tensor_names.get(layer, ())]
        inputs, outputs = _shapes(node.inputs()), _shapes(node.outputs())
        kind, operations = details["layerType"].astype(str), None
        # Read from a .tflite, a convolution keeps no name that leads back to the file.
        if kind == "Convolution" and inputs[1:] and outputs:
            operations = math.prod([*inputs[1], outputs[0][0], *outputs[0][2:]])
        return event._replace(
            type=kind,
            names=(info.node_name, *fused, *tensors),
            inputs=inputs,
            outputs=outputs,
            multiply_accumulates=operations,
        )


def _shapes(ports: list[Any]) -> list[list[int]]:
    return [list(port.get_shape()) for port in ports if port.get_partial_shape().is_static]


PROFILER = OpenVinoProfiler
