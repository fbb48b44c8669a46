"""What a recogniser from PaddleOCR says of itself, as RapidOCR and its relatives export it."""

from msgspec.structs import replace

from edgegauge.formats.contract import Basis, Contract, InputMeaning, TaskMeaning
from edgegauge.formats.facts import Facts

BASIS = Basis("metadata", "PaddleOCR's list of characters in the file")
# Since PP-OCRv3. Earlier files fix their height.
DEFAULT_SHAPE = (1, 3, 48, 320)
LINE = InputMeaning(kind="image", mean=(127.5,), std=(127.5,), bgr=True, resize="line")


def add_to(facts: Facts) -> None:
    """Detectors of layouts keep their class names under the same key, so the shapes must fit."""
    if not (characters := facts.metadata.get("character")):
        return
    facts.labels = characters.rstrip("\n").split("\n")
    match [each.shape for each in facts.inputs], [each.shape for each in facts.outputs]:
        # A blank comes before the characters, and a space after them.
        case [(_, 3, _, _)], [(_, _, classes)] if classes == len(facts.labels) + 2:
            tensor, output = facts.inputs[0], facts.outputs[0].name
            facts.inputs[0] = replace(tensor, stored_shape=DEFAULT_SHAPE)
            task = TaskMeaning(name="sequence", output=output, decoding="ctc", blank=0)
            facts.declared = Contract(inputs={tensor.name: LINE}, task=task).stated_by(BASIS)
