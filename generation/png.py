"""Write bare pixels as PNG, for the two needs that Pillow does not meet: fixed bytes, and speed."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np

from .pixels import Pixels

_GREY, _RGB = 0, 2
_UP_FILTER = 2
_LONGEST_BLOCK = 0xFFFF

_Piece = bytes | memoryview


def plain_png(pixels: Pixels) -> bytes:
    """Write a phantom without compression.

    Stored studies name their phantoms by the digest of these bytes, which must not depend on the build of Pillow or
    zlib.
    """
    return _file(pixels, *_stored(b"".join(b"\0" + row.tobytes() for row in pixels)))


def quick_png(pixels: Pixels, *, compress: bool) -> bytes:
    """Write a picture for a request to a service, in a third to a twentieth of Pillow's time.

    Pillow tries several filters on each row, even without compression, and that limits the rate of requests.
    """
    flat = pixels.reshape(len(pixels), -1)
    rows = np.empty((len(flat), flat.shape[1] + 1), np.uint8)
    rows[:, 0], rows[0, 1:] = _UP_FILTER, flat[0]
    np.subtract(flat[1:], flat[:-1], out=rows[1:, 1:])
    if not compress:
        return _file(pixels, *_stored(rows.reshape(-1).data))
    packer = zlib.compressobj(1, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    return _file(pixels, packer.compress(rows.data), packer.flush())


def _stored(data: _Piece) -> Iterator[_Piece]:
    """Yield a zlib stream that holds the data as it is."""
    yield b"\x78\x01"
    for start in range(0, len(data), _LONGEST_BLOCK):
        block = data[start : start + _LONGEST_BLOCK]
        yield struct.pack("<?HH", start + len(block) == len(data), len(block), len(block) ^ 0xFFFF)
        yield block
    yield struct.pack(">I", zlib.adler32(data))


def _file(pixels: Pixels, *stream: _Piece) -> bytes:
    """Join the pieces only once, since each copy of a large picture takes longer than its checksums do."""
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, _RGB if pixels.ndim == 3 else _GREY, 0, 0, 0)
    return b"".join([b"\x89PNG\r\n\x1a\n", *_chunk(b"IHDR", header), *_chunk(b"IDAT", *stream), *_chunk(b"IEND")])


def _chunk(kind: bytes, *data: _Piece) -> list[_Piece]:
    checksum = zlib.crc32(kind)
    for piece in data:
        checksum = zlib.crc32(piece, checksum)
    return [struct.pack(">I", sum(map(len, data))), kind, *data, struct.pack(">I", checksum)]
