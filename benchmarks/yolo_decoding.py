"""Holds `eval`'s boxes for a YOLO model against those of Ultralytics, on the same images.

Usage: python benchmarks/yolo_decoding.py MODEL.onnx SIZE IMAGES PYTHON_WITH_ULTRALYTICS

Ultralytics' detections become the labels, so the model should score an mAP of 100%.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import edgegauge

MIN_SCORE = 0.1
PREDICT = f"""
import functools, json, sys
from ultralytics import YOLO
from ultralytics.utils import nms
# As its validation does: an anchor may give several classes.
nms.non_max_suppression = functools.partial(nms.non_max_suppression, multi_label=True)
model, size, images, out = sys.argv[1:]
found = YOLO(model, task="detect").predict(images, imgsz=int(size), conf={MIN_SCORE}, rect=False)
json.dump([(r.path, r.boxes.data.tolist(), r.boxes.xywhn.tolist()) for r in found], open(out, "w"))
"""


def main(model: str, size: str, images: str, python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        shutil.copytree(images, home / "images")
        (home / "labels").mkdir()
        quiet = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": scratch}
        quiet |= {"ORT_DISABLE_TELEMETRY": "1", "YOLO_VERBOSE": "0"}
        command = [python, "-c", PREDICT, model, size, home / "images", home / "theirs.json"]
        subprocess.run(command, env=os.environ | quiet, check=True)
        theirs = sorted(json.loads((home / "theirs.json").read_text()))
        for path, objects, boxes in theirs:
            lines = (
                f"{o[5]} {' '.join(map(str, b))}\n" for o, b in zip(objects, boxes, strict=True)
            )
            (home / "labels" / f"{Path(path).stem}.txt").write_text("".join(lines))
        names = edgegauge.inspect(model).facts.labels
        (home / "labels" / "classes.txt").write_text("\n".join(names))
        shape = {"": (1, 3, int(size), int(size))}
        record = edgegauge.evaluate(model, data=home, shapes=shape, detections=home)
        ours = json.loads((home / "row1.json").read_text())
    gaps = []
    for number, (_, objects, _) in enumerate(theirs):
        for left, top, right, bottom, score, kind in objects:
            wanted = np.array([left, top, right - left, bottom - top])
            alike = (o for o in ours if (o["image_id"], o["category_id"]) == (number, kind + 1))
            gaps.append(
                min((np.abs(o["bbox"] - wanted).max(), abs(o["score"] - score)) for o in alike)
            )
    count = sum(each["score"] > MIN_SCORE for each in ours)
    print(f"{len(gaps)} objects above {MIN_SCORE}, and {count} here")
    print(f"mAP {record.rows[0].accuracy.map:.2%}")
    print(f"within a pixel and 0.01 in score: {(np.array(gaps) < (1, 0.01)).all(1).sum()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
