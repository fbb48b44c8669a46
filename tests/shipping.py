"""Small models that take an image, a sentence or a recording, and the running of an example."""

import json
import subprocess
import sys

import numpy as np
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from edgegauge.formats.tflite.writer import TfliteWriter

WORDS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "good", "bad", "film", "very"]
SIDE, CELLS, TOKENS, SAMPLES = 32, 64, 8, 8000
# Python raises ImportError for a module that is None.
WITHOUT_EDGEGAUGE = """
import runpy, sys
sys.modules["edgegauge"] = None
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_example(model, *arguments, python=sys.executable):
    """Return what the example beside this model prints. It runs from another folder."""
    script = model.absolute().with_name("example.py")
    command = [python, "-I", "-c", WITHOUT_EDGEGAUGE, script, *arguments]
    done = subprocess.run(command, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def answer_of(model, *arguments):
    """A runtime may print lines of its own."""
    lines = run_example(model, *arguments).splitlines()
    return [json.loads(line) for line in lines if line.startswith("{")]


def photo(path, width=53, height=37, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC).save(path)
    return path


def tokenizer_file(path):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.save(str(path))
    return path


class _Graph:
    def __init__(self):
        self.writer, self.random = TfliteWriter("test"), np.random.default_rng(0)

    def constant(self, values, dtype="float32"):
        return self.writer.constant(f"c{len(self.writer.graph.tensors)}", np.asarray(values, dtype))

    def op(self, kind, inputs, shape, options=None, name=None, **settings):
        result = self.writer.tensor(name or f"t{len(self.writer.graph.tensors)}", shape, "float32")
        self.writer.operator(kind, inputs, [result], options, **settings)
        return result

    def reshape(self, values, shape, name=None):
        inputs = [values, self.constant(shape, "int32")]
        return self.op("RESHAPE", inputs, shape, "ReshapeOptions", name, newShape=[*shape])

    def dense(self, values, count, classes):
        weights = self.constant(self.random.normal(0, count**-0.5, (classes, count)))
        inputs = [values, weights, self.constant(np.zeros(classes))]
        return self.op("FULLY_CONNECTED", inputs, (1, classes), "FullyConnectedOptions", "logits")


def detector_tflite(path):
    """A head like YOLOv8's for two classes, whose boxes of about 10 pixels overlap."""
    graph = _Graph()
    picture = graph.writer.tensor("picture", (1, SIDE, SIDE, 3), "float32")
    kernel = graph.random.normal(0, 0.5, (6, 4, 4, 3))
    bias = -kernel.sum((1, 2, 3)) / 2 - [0, 0, 0, 0, 1.5, 1.5]
    inputs = [picture, graph.constant(kernel), graph.constant(bias)]
    cells = graph.op("CONV_2D", inputs, (1, 8, 8, 6), "Conv2DOptions", strideH=4, strideW=4)
    shape = 1, CELLS, 6
    rows = graph.reshape(graph.op("LOGISTIC", [cells], (1, 8, 8, 6)), shape)
    scaled = graph.op("MUL", [rows, graph.constant([[[2, 2, 2, 2, 1, 1]]])], shape, "MulOptions")
    places = [[4 * (n % 8) + 1, 4 * (n // 8) + 1, 16, 16, 0, 0] for n in range(CELLS)]
    head = graph.op("ADD", [scaled, graph.constant([places])], shape, "AddOptions", "head")
    path.write_bytes(graph.writer.finish([picture], [head]))
    return path


def text_tflite(path):
    graph = _Graph()
    ids = graph.writer.tensor("input_ids", (1, TOKENS), "int32")
    table = graph.constant(graph.random.normal(0, 1, (len(WORDS), 4)))
    vectors = graph.op("GATHER", [table, ids], (1, TOKENS, 4), "GatherOptions", axis=0)
    logits = graph.dense(graph.reshape(vectors, (1, 4 * TOKENS)), 4 * TOKENS, 3)
    path.write_bytes(graph.writer.finish([ids], [logits]))
    return path


def audio_tflite(path):
    graph = _Graph()
    sound = graph.writer.tensor("waveform", (1, SAMPLES), "float32")
    path.write_bytes(graph.writer.finish([sound], [graph.dense(sound, SAMPLES, 4)]))
    return path
