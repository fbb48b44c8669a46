"""The makers' programs that are known, by their runtime."""

from importlib.metadata import EntryPoint

from edgegauge.plugins import Registry
from edgegauge.programs.program import Program

BUILT_IN = {
    "mace": "edgegauge.programs.mace_run:MaceRun",
    "paddle-lite": "edgegauge.programs.benchmark_bin:BenchmarkBin",
    "litert": "edgegauge.programs.tflite_apk:LiteRtPrograms",
    "ncnn": "edgegauge.programs.benchncnn:Benchncnn",
    "mnn": "edgegauge.programs.mnn_benchmark:MnnBenchmark",
    "onnxruntime": "edgegauge.programs.ort_perf_test:OrtPerfTest",
    "openvino": "edgegauge.programs.openvino_benchmark_app:OpenVinoBenchmarkApp",
    "onert": "edgegauge.programs.onert_run:OnertRun",
    "armnn": "edgegauge.programs.execute_network:ExecuteNetwork",
    "executorch": "edgegauge.programs.executor_runner:ExecutorRunner",
}


def _load(entry: EntryPoint) -> tuple[str, Program]:
    program = entry.load()()
    if not isinstance(program, Program):
        raise TypeError(f"{entry.value} is no subclass of Program")
    return program.runtime.name, program


PROGRAMS = Registry("program", BUILT_IN, _load)


def programs_of(runtime: str | None = None) -> list[Program]:
    """A runtime's usual program and then its alternatives; with no runtime, everyone's."""
    usual = [PROGRAMS.all[runtime]] if runtime else PROGRAMS.all.values()
    return [each for program in usual for each in (program, *program.alternatives)]
