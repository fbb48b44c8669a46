"""The makers' programs that are known, one for each runtime that has any."""

from importlib.metadata import EntryPoint

from edgegauge.plugins import Registry
from edgegauge.programs.program import Program

BUILT_IN = {
    "mace": "edgegauge.programs.mace_run:MaceRun",
    "paddle-lite": "edgegauge.programs.benchmark_bin:BenchmarkBin",
    "litert": "edgegauge.programs.benchmark_model:BenchmarkModel",
    "ncnn": "edgegauge.programs.benchncnn:Benchncnn",
    "mnn": "edgegauge.programs.mnn_benchmark:MnnBenchmark",
    "onert": "edgegauge.programs.onert_run:OnertRun",
    "armnn": "edgegauge.programs.execute_network:ExecuteNetwork",
}


def _load(entry: EntryPoint) -> tuple[str, Program]:
    program = entry.load()()
    if not isinstance(program, Program):
        raise TypeError(f"{entry.value} is no subclass of Program")
    return program.runtime.name, program


PROGRAMS = Registry("program", BUILT_IN, _load)
