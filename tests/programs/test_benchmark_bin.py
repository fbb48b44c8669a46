"""benchmark_bin is given only the flags that its version has."""

from types import SimpleNamespace

import numpy as np
import pytest

from edgegauge.programs.benchmark_bin import BenchmarkBin
from edgegauge.programs.program import Call, UnfitError


def invocation(help_text, dtype):
    facts = SimpleNamespace(
        inputs=[SimpleNamespace(dtype=dtype)], outputs=[SimpleNamespace(dtype="float32")]
    )
    inputs = {"x": np.zeros((1, 4), dtype)}
    call = Call("m.nb", facts, "arm", 1, {}, inputs, "in", "out", "cache", 3, 1, True, help_text)
    return BenchmarkBin().invocation(call)


def test_flags_that_came_later(test_data):
    new = (test_data / "transcripts/benchmark_bin/2.13-help.txt").read_text()
    asked = invocation(new, "int64")
    assert {"--output_data_path=out_0.txt", "--input_data_type=int64"} <= {*asked.arguments}
    old = new.replace("output_data_path", "other").replace("input_data_type", "other")
    asked = invocation(old, "float32")
    assert not asked.output_files and "output_data_path" not in " ".join(asked.arguments)
    with pytest.raises(UnfitError, match="only float32"):
        invocation(old, "int64")
