"""The memory that a detector's `eval` takes on a set of COCO's size.

Usage: python benchmarks/detection_memory.py FOLDER [EDGEGAUGE]

It writes a data set and a model into FOLDER. EDGEGAUGE is the program to measure, e.g. that of
another version. The model is a YOLOv8 head for 80 classes that keeps 300 boxes in every image.
The images are small, since it is the number of boxes that could fill the memory.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import psutil
from PIL import Image

IMAGES, CLASSES, OBJECTS, SIDE = 5000, 80, 7, 128
GRID = SIDE // 32
# A cell for each of these strides, as in YOLOv8.
CELLS = np.array(
    [
        (x + stride / 2, y + stride / 2, 4 * stride, 4 * stride)
        for stride in (8, 16, 32)
        for y in range(0, SIDE, stride)
        for x in range(0, SIDE, stride)
    ],
    np.float32,
)
COLOURS = (
    np.array([(r, g, b) for r in range(5) for g in range(4) for b in range(4)], np.float32)
    * (50, 60, 60)
    + 50
)


def write_model(path: Path) -> None:
    """A coarse cell's score for a class is how near its colour is to the class's."""
    graph = f"""<ir_version: 8, opset_import: ["" : 17]>
    detector (float[1,3,{SIDE},{SIDE}] images) => (float[1,84,{len(CELLS)}] output0) {{
        cells = AveragePool<kernel_shape=[32,32], strides=[32,32]>(images)
        flat = Reshape(cells, shape)
        gaps = Sub(flat, colours)
        distances = ReduceL1<axes=[1], keepdims=0>(gaps)
        logits = Mul(distances, slope)
        coarse = Exp(logits)
        output0_scores = Concat<axis=2>(fine, coarse)
        output0 = Concat<axis=1>(boxes, output0_scores) }}"""
    # Each fine cell has a low score for one class, whatever the image.
    random, count = np.random.default_rng(1), len(CELLS) - GRID * GRID
    fine = np.zeros((1, CLASSES, count), np.float32)
    fine[0, random.integers(CLASSES, size=count), range(count)] = random.uniform(0.002, 0.02, count)
    constants = {
        "shape": np.array([1, 3, 1, GRID * GRID]),
        "colours": (COLOURS.T / 255).astype(np.float32).reshape(1, 3, CLASSES, 1),
        "slope": np.float32(-9),
        "fine": fine,
        "boxes": CELLS.T[None],
    }
    model = onnx.parser.parse_model(graph)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(values), name) for name, values in constants.items()
    )
    onnx.save(model, path)


def write_data(folder: Path) -> None:
    """Each object is one coloured cell, with a box that is roughly the cell's."""
    random, images, annotations = np.random.default_rng(0), [], []
    for number in range(IMAGES):
        pixels = np.zeros((GRID * GRID, 3), np.uint8)
        for cell in random.choice(GRID * GRID, OBJECTS, replace=False):
            category = int(random.integers(CLASSES))
            pixels[cell] = (COLOURS[category] + random.normal(0, 14, 3)).clip(0, 255)
            x, y, width, height = CELLS[cell - GRID * GRID] + random.normal(0, 6, 4)
            box = [x - width / 2, y - height / 2, width, height]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": category + 1,
                    "bbox": box,
                    "area": width * height,
                    "iscrowd": int(random.random() < 0.01),
                    "segmentation": [random.uniform(0, SIDE, 50).round(2).tolist()],
                }
            )
        image = Image.fromarray(pixels.reshape(GRID, GRID, 3))
        image.resize((SIDE, SIDE), Image.Resampling.NEAREST).save(folder / f"{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg"})
    categories = [{"id": n + 1, "name": f"class {n}"} for n in range(CLASSES)]
    coco = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(coco))


def measure(command: list[str | Path], record: Path) -> str:
    """The peak resident memory of the command's own process, and of all its processes together."""
    process = psutil.Popen([*command, "--json", record, "--quiet"], stdout=subprocess.DEVNULL)
    started, own, together = time.monotonic(), 0, 0
    while process.poll() is None:
        try:
            status = Path(f"/proc/{process.pid}/status").read_text()
            own = max(own, 1024 * int(status.partition("VmHWM:")[2].split()[0]))
            family = (process, *process.children(recursive=True))
            together = max(together, own, sum(each.memory_info().rss for each in family))
        except (psutil.Error, OSError, IndexError):
            pass
        time.sleep(0.1)
    maps = [f"{row['accuracy']['map']:.12f}" for row in json.loads(record.read_text())["rows"]]
    seconds = time.monotonic() - started
    return f"{own / 1e6:.0f} MB | {together / 1e6:.0f} MB | {seconds:.0f} s | {', '.join(maps)}"


def main() -> None:
    folder = Path(sys.argv[1])
    program = sys.argv[2] if sys.argv[2:] else Path(sys.executable).with_name("edgegauge")
    data, model = folder / "set" / "instances.json", folder / "detector.onnx"
    if not data.exists():
        data.parent.mkdir(parents=True, exist_ok=True)
        write_data(data.parent)
    write_model(model)
    command = [program, "eval", model, "--data", data, "--time", "0.5", "-r", "onnxruntime"]
    others = ["-r", "onnxruntime,optimize=basic", "-r", "onnxruntime,optimize=off"]
    cases = {
        "One candidate": [],
        "Three, with --detections": [*others, "--detections", folder / "detections"],
    }
    print("| Case | Own process | All processes | Time | mAP |")
    for name, flags in cases.items():
        print(f"| {name} | {measure([*command, *flags], folder / 'record.json')} |", flush=True)


if __name__ == "__main__":
    main()
