"""Modules and the side-by-side view, on made-up operators."""

import pytest

from edgegauge.profiling.modules import module_of, total_by_module
from edgegauge.profiling.operator_times import family_of
from edgegauge.record.profile import OperatorTime
from edgegauge.report.alignment import aligned


def operator(kind, share=0.0, module="", shape=(4, 8)):
    return OperatorTime(
        type=kind, family=family_of(kind), name=None, backend="cpu", ms=share, share=share,
        module=module, output_shapes=[list(shape)],
    )  # fmt: skip


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("/encoder/layer.0/attention/MatMul_1", "encoder/layer.0/attention"),
        ("model/block_1/Relu6;model/block_1_bn/Add", "model/block_1"),
        ("timm.models.resnet.ResNet/torch.nn.modules.conv.Conv2d_conv1;1", "ResNet/Conv2d_conv1"),
        ("conv2d_3", ""),
    ],
)
def test_a_name_gives_its_module(name, module):
    assert module_of(name) == module


def test_a_large_module_is_shown_by_its_parts_and_each_operator_counts_once():
    shares = {
        "stem/a": 0.05,
        "stem/b": 0.05,
        "body": 0.1,
        "body/0/x": 0.15,
        "body/1": 0.6,
        "": 0.05,
    }
    totals = total_by_module([operator("Add", share, module) for module, share in shares.items()])
    assert {each.name: round(each.share, 2) for each in totals} == {
        "stem": 0.1, "body/": 0.1, "body/0": 0.15, "body/1": 0.6, "/": 0.05,
    }  # fmt: skip
    assert total_by_module([operator("Add", 1.0)]) == []


def test_only_the_same_function_on_as_many_values_shares_a_line():
    ours = [operator(kind) for kind in ("Slice", "Mul", "Sigmoid", "Add")]
    theirs = [operator(kind) for kind in ("TRANSPOSE", "Multiply (ND, F32)", "LOGISTIC")]
    pairs = aligned(ours, [*theirs, operator("ADD", shape=(4, 1))])
    assert [a.type for a, b in pairs if a and b] == ["Mul", "Sigmoid"] and len(pairs) == 6
