"""What a graph does differently because it was exported in training mode."""

BATCH_STATISTICS = "batch normalisation uses the batch's statistics"
INPUT_STATISTICS = "instance normalisation ignores its stored statistics"
DROPOUT = "dropout zeroes values at random"
RANDOM_SLOPES = "RReLU draws its slopes at random"
RANDOM_EFFECTS = frozenset({DROPOUT, RANDOM_SLOPES})
