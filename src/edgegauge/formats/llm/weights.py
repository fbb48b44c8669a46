"""What a checkpoint's weights can be converted to."""

from typing import NamedTuple

BITS = (4, 8, 16, 32)
# llama.cpp's names by their nominal bits. Its others need an importance matrix.
GGUF_SCHEMES = {
    name: bits
    for bits, names in {
        2: "Q2_K",
        3: "Q3_K_S Q3_K_M Q3_K_L IQ3_S IQ3_M",
        4: "Q4_0 Q4_1 Q4_K_S Q4_K_M IQ4_NL IQ4_XS",
        5: "Q5_0 Q5_1 Q5_K_S Q5_K_M",
        6: "Q6_K",
        8: "Q8_0",
        16: "F16 BF16",
        32: "F32",
    }.items()
    for name in names.split()
}
USUAL_SCHEMES = {4: "Q4_K_M", 8: "Q8_0", 16: "F16", 32: "F32"}


class Weights(NamedTuple):
    bits: int
    # One of llama.cpp's names, which makes it a choice for that runtime alone.
    scheme: str | None = None

    @property
    def label(self) -> str:
        return self.scheme or f"{self.bits}-bit"

    @property
    def gguf_scheme(self) -> str:
        return self.scheme or USUAL_SCHEMES[self.bits]
