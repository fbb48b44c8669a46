import os
import subprocess
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from edgegauge.targets.local import LocalTarget
from edgegauge.worker.protocol import HANDSHAKE, Frame, FrameReader, ProtocolError
from edgegauge.worker.tensors import pack_samples, unpack_samples

seeded = settings(derandomize=True, database=None, deadline=None)


@seeded
@given(
    st.dictionaries(st.from_regex(r"\A[a-z_.0-9]+\Z"), st.text()), st.binary(), st.integers(1, 50)
)
def test_a_frame_survives_any_text_and_any_chunking(fields, body, chunk):
    stream = b"Welcome to the board\r\n" + HANDSHAKE + 2 * Frame(body, **fields).encode()
    reader, frames = FrameReader(expect_handshake=True), []
    for start in range(0, len(stream), chunk):
        reader.feed(stream[start : start + chunk])
        frames += iter(reader.take, None)
    assert [(frame.fields, frame.body) for frame in frames] == [(fields, body)] * 2


@seeded
@given(
    st.text(min_size=1),
    arrays.arrays(
        st.sampled_from(["float16", "float32", "int8", "int64", "bool"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
)
def test_a_tensor_survives_with_its_name_type_and_shape(name, values):
    (sample,) = unpack_samples(pack_samples(Frame(), [{name: values.T}]))
    assert sample[name].dtype == values.dtype
    np.testing.assert_array_equal(sample[name], values.T, strict=True)


def test_strings_keep_their_bytes():
    texts = np.array([[b"", b"a\0b"], ["ü".encode(), b"\n"]], dtype=object)
    assert unpack_samples(pack_samples(Frame(), [{"s": texts}]))[0]["s"].tolist() == texts.tolist()


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (b"\nedgegauge-protocol 99\n", "speaks protocol 99"),
        (HANDSHAKE + b"Segmentation fault (core dumped)", "expected a frame"),
        (b"x" * (2 << 20), "no handshake"),
    ],
    ids=["version", "text", "endless banner"],
)
def test_a_foreign_stream_is_refused(stream, cause):
    reader = FrameReader(expect_handshake=True)
    reader.feed(stream)
    with pytest.raises(ProtocolError, match=cause):
        reader.take()


def test_the_supervisor_kills_its_children_when_the_controller_falls_silent(tmp_path):
    target = LocalTarget()
    target.supervisor_patience = 1
    command = target.reach().supervisor
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        start = Frame(command="start", worker="1", folder=tmp_path)
        supervisor.stdin.write(
            start.put_list("arg", ["sh", "-c", "echo $$ >pid; exec sleep 99"]).encode()
        )
        supervisor.stdin.flush()
        started = time.monotonic()
        while supervisor.poll() is None and time.monotonic() < started + 30:
            time.sleep(0.05)
        assert supervisor.poll() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
