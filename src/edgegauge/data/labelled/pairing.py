"""Pairs images with the files that label them, and counts what is left over."""

import os
from collections import Counter
from collections.abc import Callable, Sequence

from edgegauge.data.labelled.files import plain
from edgegauge.record.accuracy import Unmatched


def stem_of(name: str) -> str:
    return os.path.splitext(name)[0]


def pair_files(
    images: Sequence[str], labels: Sequence[str], shorten: Callable[[str], str] = str
) -> dict[str, str]:
    """Return the label file of each image that has one.

    Names may differ in letter case, as they can on Windows and macOS, and a label's name may keep
    the image's suffix. `shorten` removes an ending such as "_mask". An exact name comes first, and
    a loose one counts only where nothing else fits it as well.
    """
    by_stem = {stem_of(label): label for label in labels}
    pairs = {image: by_stem[stem_of(image)] for image in images if stem_of(image) in by_stem}
    attempts: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
        (stem_of, shorten),
        (str, str),
        (lambda image: plain(stem_of(image)), plain),
        (lambda image: plain(stem_of(image)), lambda stem: plain(shorten(stem))),
        (plain, plain),
    ]
    for image_key, label_key in attempts:
        taken = {stem_of(label) for label in pairs.values()}
        free = [(label_key(stem), label) for stem, label in by_stem.items() if stem not in taken]
        waiting = [(image_key(image), image) for image in images if image not in pairs]
        found = _unique(free)
        pairs |= {image: found[key] for key, image in _unique(waiting).items() if key in found}
    return pairs


def count_unmatched(images: Sequence[str], labels: Sequence[str]) -> Unmatched:
    """`images` are those without labels, and `labels` those without an image."""
    return Unmatched(len(images), len(labels), next(iter(images), None), next(iter(labels), None))


def _unique(entries: Sequence[tuple[str, str]]) -> dict[str, str]:
    counts = Counter(key for key, _ in entries)
    return {key: value for key, value in entries if counts[key] == 1}
