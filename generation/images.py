"""Radiographs as 8-bit grey pixels."""

import io
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..formats.errors import InputError
from ..formats.paths import canonical

Pixels = NDArray[np.uint8]

_DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")


class ImageFolder:
    """Finds an image by name, directly in a folder or anywhere below it, as NIH's archives unpack."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: is not a folder. Name the folder that holds the images.")
        self.folder = folder
        self._below: dict[str, list[Path]] | None = None

    def find(self, name: str) -> Path:
        if (self.folder / name).is_file():
            return self.folder / name
        if self._below is None:
            self._below = {}
            for parent, _, files in os.walk(self.folder):
                for file in files:
                    self._below.setdefault(canonical(file), []).append(Path(parent, file))
        found = sorted(self._below.get(canonical(name), []))
        if not found:
            raise InputError(f"{name}: is not in {self.folder}.")
        if len(found) > 1:
            raise InputError(f"{name}: is both {found[0]} and {found[1]}. Name a folder that holds one.")
        return found[0]


def decode_image(data: bytes, place: str) -> Pixels:
    """Upright, grey, and stretched so that the darkest pixel is 0 and the brightest 255."""
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "TIFF", "BMP")) as stored:
            upright = ImageOps.exif_transpose(stored)
            # Converting a 16-bit image to "L" would clip everything above 255.
            grey = np.asarray(upright if upright.mode in _DEEP_MODES else upright.convert("L"), np.float32)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise InputError(f"{place}: is not a whole PNG, JPEG, TIFF or BMP image. Fetch it again.") from None
    darkest, brightest = grey.min(), grey.max()
    if darkest == brightest:
        return np.zeros(grey.shape, np.uint8)
    return ((grey - darkest) * np.float32(255) / (brightest - darkest)).astype(np.uint8)
