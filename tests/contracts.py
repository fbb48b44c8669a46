"""Contracts read from made-up outputs."""

import numpy as np

from edgegauge.contract.outputs.task import with_task
from edgegauge.formats.contract import Basis, Contract, TaskMeaning
from edgegauge.formats.facts import Facts, Origin, Tensor

IMAGE = Tensor("image", "float32", (1, 3, 64, 64), layout="NCHW")
SOUND = Tensor("sound", "float32", (1, 16000))


def contract_of(samples, takes=IMAGE, operator="", data=None, selection=None, **stated):
    tensors = [
        Tensor(name, "float32", values.shape, origin=Origin(operator))
        for name, values in samples[0].items()
    ]
    facts = Facts(
        format="onnx", inputs=[takes], outputs=tensors, operators={operator: 1}, selection=selection
    )
    known = Contract(task=TaskMeaning(**stated).stated_by(Basis("user", "--task")))
    return with_task(known, facts, [takes], samples, data=data)


def raw_head(random):
    """As YOLOv8 gives it: three clear objects among 300 anchors."""
    head = np.vstack([random.uniform(20, 44, (2, 300)), random.uniform(4, 9, (2, 300))])
    head[:2, :3] = [[8, 32, 56], [8, 32, 56]]
    scores = random.uniform(0, 0.01, (6, 300))
    scores[[0, 2, 5], [0, 1, 2]] = 0.9
    return {"output0": np.vstack([head, scores])[None]}
