"""Seeded images with the statistics of photographs.

On noise, a vision model gives nearly the same output whatever is done to its input, so swapped
channels go unseen. Overlapping shapes of all sizes (the "dead leaves" model of natural images)
have edges, colour and shading, and drive it as photographs do.
"""

import numpy as np

from edgegauge.worker.tensors import Array

SHAPES = 40
# The strokes of a seven-segment digit, as rows and columns of a cell of 9 x 6 dots.
STROKES = (
    *(np.s_[row, 1:5] for row in (1, 4, 7)),
    *(np.s_[top : top + 4, column] for top in (1, 4) for column in (1, 4)),
)
CELL = 9, 6
MIN_SIDE_FOR_WRITING, DOTS_PER_SIDE = 128, 110


def draw_image(
    random: np.random.Generator, height: int, width: int, channels: int, *, writing: bool = False
) -> Array:
    """float32 from 0 to 1, as height x width x channels."""
    y = np.linspace(0, 1, height, dtype=np.float32)[:, None]
    x = np.linspace(0, 1, width, dtype=np.float32)[None, :]
    theme, vividness = random.random(channels), random.uniform(0.3, 1)

    def colour() -> Array:
        hue = theme + vividness * random.normal(0, 0.35, channels)
        return (hue + random.normal(0, 0.2)).astype(np.float32)

    top, bottom = colour(), colour()
    image = np.repeat((top + (bottom - top) * y)[:, None, :], width, axis=1)
    # Large shapes first, and many more small ones than large.
    count = random.integers(SHAPES // 8, SHAPES)
    for radius in np.sort(0.04 * 11 ** (random.random(count) ** 1.5))[::-1].tolist():
        centre_y, centre_x, angle, stretch, kind, ripple = random.random(6).tolist()
        rows = slice(*np.searchsorted(y[:, 0], (centre_y - 1.5 * radius, centre_y + 1.5 * radius)))
        columns = slice(*np.searchsorted(x[0], (centre_x - 1.5 * radius, centre_x + 1.5 * radius)))
        down, across = (y[rows] - centre_y) / radius, (x[:, columns] - centre_x) / radius
        cosine, sine = float(np.cos(angle * np.pi)), float(np.sin(angle * np.pi))
        along = across * cosine + down * sine
        aside = (down * cosine - across * sine) / (0.15 + 0.85 * stretch)
        inside = along**2 + aside**2 < 1 if kind < 0.6 else np.maximum(abs(along), abs(aside)) < 1
        shading = 0.15 * aside + (0.2 * np.sin(60 * ripple * along) if ripple < 0.3 else 0)
        image[rows, columns][inside] = colour() + shading[inside][:, None]
    if writing and min(height, width) >= MIN_SIDE_FOR_WRITING:
        _add_writing(image, random)
    image += 0.03 * (random.random(image.shape, np.float32) - 0.5)
    return image.clip(0, 1)


def _add_writing(image: Array, random: np.random.Generator) -> None:
    """One short line. A text detector answers to nothing else."""
    cells = np.zeros((random.integers(4, 9), *CELL), bool)
    for cell in cells:
        for stroke in random.permutation(len(STROKES))[:5]:
            cell[STROKES[stroke]] = True
    dot = round(min(image.shape[:2]) / DOTS_PER_SIDE * random.uniform(0.7, 1.2))
    ink = np.pad(np.hstack([*cells]), 2).repeat(dot, 0).repeat(dot, 1)
    top, left = random.integers(np.subtract(image.shape[:2], ink.shape))
    patch = image[top : top + ink.shape[0], left : left + ink.shape[1]]
    patch[...] = np.where(ink, 0.1, 0.9)[..., None]
