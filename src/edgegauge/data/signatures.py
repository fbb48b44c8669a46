"""Tells what a file holds from its first bytes, whatever it is called."""

import re
from typing import Literal

HEAD_BYTES = 4096
Content = Literal["npy", "npz", "image", "audio"]

# Raw values can start with anything, so each pattern fixes about four bytes or more.
READABLE: dict[Content, bytes] = {
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04",
    "image": rb"\x89PNG\r\n|\xff\xd8\xff[\xe0-\xe2\xed\xee\xdb\xfe]|GIF8[79]a|RIFF....WEBP"
    rb"|BM....\0{4}..\0\0[\x0c\x28\x6c\x7c]\0{3}|II\*\0\x08\0{3}[^\0]\0[\0\xfe]|MM\0\*"
    rb"|P[56]\n(#.*?\n)?\d+ \d+\n|....ftyp(avif|heic)",
    "audio": rb"(RIFF|RIFX|RF64)....WAVE|fLaC|OggS\0|FORM....AIF[FC]|ID3[\2-\4]\0|NIST_1A|caff\0",
}
# With the next step for each.
UNREADABLE = {
    rb"\x1f\x8b\x08[\0\x08]|BZh\d1AY|\xfd7zXZ\0|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!|.{257}ustar": (
        "an archive. Unpack it"
    ),
    rb"....ftyp|\x1a\x45\xdf\xa3|RIFF....AVI |#!AMR": (
        "a video, or sound in a format that edgegauge does not read. Convert it to WAV or images"
    ),
    rb"\x80[\4\5]\x95.{4}\0{4}": "a pickle, which edgegauge never loads. Save the array as .npy",
    rb"\x89HDF\r\n|MATLAB \d": "an HDF5 or MATLAB file. Save the array as .npy",
    rb"PAR1|ARROW1|\xd0\xcf\x11\xe0": "a Parquet, Arrow or Office file. Save it as CSV",
    rb"%PDF-": "a PDF. Save its pages as images, or its text as .txt",
}
# MPEG audio layer 3, by version: kilobits a second, sample rates, and samples in a frame.
MPEG_1 = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
MPEG_2 = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
MP3_VERSIONS = {
    0xFA: (MPEG_1, (44100, 48000, 32000), 1152),
    0xF2: (MPEG_2, (22050, 24000, 16000), 576),
    0xE2: (MPEG_2, (11025, 12000, 8000), 576),
}
MP3_FRAMES = 3


def readable_content(head: bytes) -> Content | None:
    found = (kind for kind, pattern in READABLE.items() if re.match(pattern, head, re.DOTALL))
    return next(found, "audio" if _is_mp3(head) else None)


def unreadable_content(head: bytes) -> str | None:
    """Return what the file is and what to do, if it is of a known kind that is not read."""
    return next((what for p, what in UNREADABLE.items() if re.match(p, head, re.DOTALL)), None)


def _is_mp3(head: bytes) -> bool:
    """Without a tag it has no signature, but each frame's header says where the next one is."""
    start, headers = 0, []
    for _ in range(MP3_FRAMES):
        header = head[start : start + 3]
        if len(header) < 3 or header[0] != 0xFF or header[1] & 0xFE not in MP3_VERSIONS:
            return False
        bit_rates, rates, samples = MP3_VERSIONS[header[1] & 0xFE]
        speed, rate, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
        if not 0 < speed <= len(bit_rates) or rate >= len(rates):
            return False
        start += samples * 125 * bit_rates[speed - 1] // rates[rate] + padding
        headers.append(header)
    # A raw file of one repeated value has that header everywhere.
    return head.count(headers[0], 0, start) <= MP3_FRAMES
