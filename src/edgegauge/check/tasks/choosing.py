"""From a contract to the way in which answers are compared."""

from collections.abc import Sequence

from edgegauge.check.tasks.audio import Audio
from edgegauge.check.tasks.choices import scores_of
from edgegauge.check.tasks.classification import Classification
from edgegauge.check.tasks.detection import Detection
from edgegauge.check.tasks.embedding import Embedding
from edgegauge.check.tasks.keypoints import Keypoints
from edgegauge.check.tasks.segmentation import Segmentation
from edgegauge.check.tasks.sequence import Decoding
from edgegauge.check.tasks.task import Task
from edgegauge.contract.outputs.detector import Detector
from edgegauge.formats.contract import Contract
from edgegauge.worker.tensors import Sample

SAMPLES_INSPECTED = 5


def task_of(contract: Contract, outputs: Sequence[Sample]) -> Task | None:
    """None means that the values alone are compared. `outputs` are the reference's."""
    meaning = contract.task
    if contract.doubt or meaning.name in (None, "none"):
        return None
    if meaning.name == "detection":
        return Detection(Detector(meaning, outputs[0]))
    output = str(meaning.output)
    if meaning.name == "embedding":
        return Embedding(output)
    if meaning.name == "keypoints":
        return Keypoints(output, meaning.point_values or 2)
    if meaning.name == "audio":
        return Audio(output)
    scores = scores_of(meaning, (sample[output] for sample in outputs[:SAMPLES_INSPECTED]))
    if meaning.name == "sequence":
        return Decoding(output, scores, is_ctc=meaning.decoding == "ctc", blank=meaning.blank)
    return (Segmentation if meaning.name == "segmentation" else Classification)(output, scores)
