"""Finds training mode in the arguments of PyTorch's operators."""

from collections.abc import Mapping

from edgegauge.formats import training

_NORM = ("input", "weight", "bias", "running_mean", "running_var")
_RECURRENT = ("input", "hx", "params", "has_biases", "num_layers", "dropout", "train")
# TorchScript passes arguments by position. These are the leading ones' names.
ARGUMENTS = {
    "batch_norm": (*_NORM, "training"),
    "instance_norm": (*_NORM, "use_input_stats"),
    "rrelu": ("input", "lower", "upper", "training"),
    "scaled_dot_product_attention": ("query", "key", "value", "attn_mask", "dropout_p"),
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _RECURRENT),
    **dict.fromkeys(
        ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"),
        ("input", "p", "train"),
    ),
}


def training_effect(operator: str, given: Mapping[str, object]) -> str | None:
    """Say what one call does only in training mode.

    `given` holds each argument's value where that is a constant, and otherwise a text.
    """

    def is_positive(name: str) -> bool:
        return isinstance(value := given.get(name), int | float) and value > 0

    # A layer that stores no statistics uses its input's after eval() too.
    has_statistics = given.get("running_mean") is not None
    if "batch_norm" in operator and has_statistics:
        is_training = is_positive("training") or "with_update" in operator
        return training.BATCH_STATISTICS if is_training else None
    if "instance_norm" in operator and has_statistics and is_positive("use_input_stats"):
        return training.INPUT_STATISTICS
    if "rrelu" in operator and is_positive("training"):
        return training.RANDOM_SLOPES
    has_rate = is_positive("p") or is_positive("dropout")
    if (has_rate and is_positive("train")) or is_positive("dropout_p"):
        return training.DROPOUT
    return None
