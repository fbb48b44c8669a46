"""zoo:resnet50 is the real architecture, and its outputs can be checked."""

import pytest
from support import need_runtime, quick, verdicts

from edgegauge.errors import InputError
from edgegauge.sources.resolve import resolve


def test_it_has_the_published_size_and_runtimes_agree_on_it():
    need_runtime("openvino")
    facts = resolve("zoo:resnet50").model.facts
    assert facts.parameters == pytest.approx(25.5e6, rel=0.01)
    assert facts.multiply_accumulates == pytest.approx(4.1e9, rel=0.01)
    assert verdicts(quick("zoo:resnet50", ["litert", "openvino"])) == [("ok", "ok")] * 2


def test_it_has_no_widths_or_sizes():
    with pytest.raises(InputError, match="zoo:resnet50_int8"):
        resolve("zoo:resnet50_0.5")
