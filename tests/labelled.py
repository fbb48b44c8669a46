"""Generated data sets whose right answers are known without any runtime."""

import models
import numpy as np
from PIL import Image

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay, blue jay"]


class Pictures:
    """Every fifth label is spoiled, so that `net` is right on exactly 80%."""

    def __init__(self, folder, count=40):
        random, self.folder = np.random.default_rng(1), folder
        coarse = random.integers(0, 2, (count, 4, 4, 3), np.uint8) * 255
        self.pixels = coarse.repeat(models.SIDE // 4, 1).repeat(models.SIDE // 4, 2)
        self.predicted = [int(models.classifier_in_numpy(p / 255).argmax()) for p in self.pixels]
        self.labels = [(p + 3 * (n % 5 == 0)) % 10 for n, p in enumerate(self.predicted)]
        self.files = [f"pic {n:02}.png" for n in range(count)]
        self.rows = list(zip(self.files, self.labels, strict=True))
        for name, pixels in zip(self.files, self.pixels, strict=True):
            Image.fromarray(pixels).save(folder / name)
        (folder / "labels.csv").write_text(self.listed())

    def listed(self, line="{file},{label}\n", shift=0):
        return "".join(
            line.format(
                n=n, file=file, stem=file[:-4], label=label + shift, name=NAMES[label].split(",")[0]
            )
            for n, (file, label) in enumerate(self.rows)
        )
