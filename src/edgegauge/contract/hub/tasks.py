"""A model's task and the names of its classes, from the class that config.json names."""

from typing import Any, NamedTuple

from edgegauge.contract.hub.config import Config, named, require_size, size_along
from edgegauge.contract.hub.side_files import CONFIG, SideFiles, UnusableError, stated_in
from edgegauge.contract.hub.text import read_ctc_vocabulary
from edgegauge.formats.contract import TaskMeaning, TaskName
from edgegauge.formats.facts import Facts, Tensor


class Task(NamedTuple):
    meaning: TaskMeaning = TaskMeaning()
    labels: tuple[str, ...] = ()


class Head(NamedTuple):
    task: TaskName
    # Of its logits.
    rank: int
    class_axis: int = -1
    # Whether the classes are the vocabulary's tokens.
    gives_tokens: bool = False


HEADS = {
    "ImageClassification": Head("classification", 2),
    "SequenceClassification": Head("classification", 2),
    "AudioClassification": Head("classification", 2),
    "TokenClassification": Head("sequence", 3),
    "MaskedLM": Head("sequence", 3, gives_tokens=True),
    "CausalLM": Head("sequence", 3, gives_tokens=True),
    "CTC": Head("sequence", 3, gives_tokens=True),
    "SemanticSegmentation": Head("segmentation", 4, class_axis=-3),
}
# By model_type. With a softmax, one more column at the end means "no object".
DETECTORS: dict[str | None, Any] = {
    **dict.fromkeys(("detr", "yolos", "table-transformer"), "softmax"),
    **dict.fromkeys(("rt_detr", "rt_detr_v2", "deformable_detr", "conditional_detr"), "sigmoid"),
}
# The first is what sentence-transformers adds: the pooled result of the others.
EMBEDDINGS = ("sentence_embedding", "last_hidden_state", "token_embeddings")


def read_task(config: Config, facts: Facts, files: SideFiles) -> Task:
    """Raises UnusableError where the graph's outputs contradict the configuration."""
    logits = named(facts.outputs, "logits")
    if not logits:
        # Also where the class has a head, and the export left it out.
        found = _embedding(config, facts)
    elif config.architecture:
        found = _timm(config, logits)
    elif config.head == "ObjectDetection":
        found = _detection(config, logits, named(facts.outputs, "pred_boxes"))
    elif config.head in HEADS:
        found = _scores(config, logits, files)
    else:
        found = Task()
    return found._replace(meaning=found.meaning.stated_by(stated_in(CONFIG)))


def _scores(config: Config, logits: Tensor, files: SideFiles) -> Task:
    head = HEADS[config.head]
    if logits.shape is not None and len(logits.shape) != head.rank:
        raise UnusableError(
            f"{CONFIG} describes a model for {config.head}, whose logits are no {logits.describe()}"
        )
    count = config.vocab_size if head.gives_tokens else config.classes
    require_size("classes", count, size_along(logits, head.class_axis))
    # One score may be a similarity, a rank or a probability.
    if count == 1 or config.problem_type == "regression":
        return Task()
    facts: dict[str, Any] = {"name": head.task, "output": logits.name, "decoding": "best"}
    labels = [] if head.gives_tokens else config.labels
    if config.head == "CTC":
        labels, blank = read_ctc_vocabulary(config, files)
        facts |= {"decoding": "ctc", "blank": blank}
    elif head.task == "classification" and config.problem_type == "multi_label_classification":
        facts["decoding"] = "threshold"
    return Task(TaskMeaning(class_axis=head.class_axis, **facts), tuple(labels))


def _detection(config: Config, logits: Tensor, boxes: Tensor | None) -> Task:
    if not boxes or not (activation := DETECTORS.get(config.model_type)):
        return Task()
    background = config.classes if activation == "softmax" else None
    require_size("columns", config.classes + (background is not None), size_along(logits, -1))
    meaning = TaskMeaning(
        name="detection",
        boxes=boxes.name,
        scores=logits.name,
        box_format="cxcywh",
        box_units="fractions",
        activation=activation,
        background=background,
        max_iou=1,
    )
    return Task(meaning, tuple(config.labels))


def _timm(config: Config, logits: Tensor) -> Task:
    if config.num_classes == 0:
        return Task(TaskMeaning(name="embedding", output=logits.name))
    require_size("classes", config.num_classes, size_along(logits, -1))
    if config.num_classes in (None, 1):
        return Task()
    return Task(
        TaskMeaning(name="classification", output=logits.name, decoding="best", class_axis=-1)
    )


def _embedding(config: Config, facts: Facts) -> Task:
    found = [tensor for name in EMBEDDINGS if (tensor := named(facts.outputs, name))]
    if not found or not (config.model_type or config.architecture):
        return Task()
    # Beside another head's outputs, the hidden state is not the answer.
    if any(t not in found and "pooler_output" not in (t.name, t.alias) for t in facts.outputs):
        return Task()
    return Task(TaskMeaning(name="embedding", output=found[0].name))
