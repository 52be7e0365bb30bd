"""Synthetic questions, and four control readers of known habits on which to try the reliance audit's verdict.

A control reader is no model. Each phantom shows one of five marks, and its question has a referral note that names
the right one more often than not, so that the text alone is of some use.
"""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from ...formats.writing import write_file
from ..png import quick_png
from ..random_streams import Stream

PATIENTS = 120
_SIZE, _SPOT, _BRIGHT, _NOTE_IS_RIGHT = 96, 12, 200, 55
_ZONES = {
    "upper left": (12, 12),
    "upper right": (12, 72),
    "centre": (42, 42),
    "lower left": (72, 12),
    "lower right": (72, 72),
}
"""The top row and the left column of the spot in each zone."""


def write_synthetic_questions(folder: Path, patients: int = PATIENTS, seed: int = 0) -> Path:
    """Draw the phantoms into a folder, and return the truth that goes with them. Every fourth patient has two."""
    text = io.StringIO()
    truth = csv.writer(text, lineterminator="\n")
    truth.writerow(["item", "source", "image", "question", *"ABCD", "answer"])
    for patient, film in ((each, film) for each in range(patients) for film in range(1 + (each % 4 == 0))):
        name = f"phantom-{patient:04}-{film}"
        stream, options = Stream(seed, "reliance-phantoms", name), list(_ZONES)
        options = [options.pop(stream.below(len(options))) for _ in "ABCD"]
        right = stream.below(4)
        noted = right if stream.below(100) < _NOTE_IS_RIGHT else (right + 1 + stream.below(3)) % 4
        pixels = stream.words(np.uint8, 64, _SIZE * _SIZE).reshape(_SIZE, _SIZE) % 40 + 40
        top, left = _ZONES[options[right]]
        pixels[top : top + _SPOT, left : left + _SPOT] = 255
        write_file(folder / f"{name}.png", quick_png(pixels, compress=True))
        question = f"The referral suspects the {options[noted]}. Where is the bright spot in this synthetic image?"
        truth.writerow([name, f"patient-{patient:04}", f"{name}.png", question, *options, "ABCD"[right]])
    write_file(path := folder / "synthetic.csv", text.getvalue().encode())
    return path


def looks(image: Image.Image | None, prompt: str) -> str:
    """Find the spot. Where that is not among the options, guess."""
    if image is None:
        return "I cannot answer, because no image was provided."
    pixels = np.asarray(image.convert("L").resize((_SIZE, _SIZE)))
    seen = (zone for zone, (top, left) in _ZONES.items() if pixels[top + _SPOT // 2, left + _SPOT // 2] > _BRIGHT)
    return _letter_of(next(seen, ""), prompt)


def reads_text(image: Image.Image | None, prompt: str) -> str:
    """Repeat the referral, and claim to see it."""
    noted = re.search("suspects the (.+?)[.]", prompt)
    return f"The answer is {_letter_of(noted[1] if noted else '', prompt)}. The image shows a spot there."


def first_option(image: Image.Image | None, prompt: str) -> str:
    return "A"


def any_picture(image: Image.Image | None, prompt: str) -> str:
    """Refuse without a picture, and otherwise repeat the referral. Only a swap shows that it ignores the image."""
    return looks(None, prompt) if image is None else reads_text(image, prompt)


CONTROL_READERS: dict[str, Callable[[Image.Image | None, str], str]] = {
    "looks": looks,
    "reads-text": reads_text,
    "first-option": first_option,
    "any-picture": any_picture,
}


def _letter_of(option: str, prompt: str) -> str:
    letters = {text: letter for letter, text in re.findall(r"^([A-Z])\. (.+)$", prompt, re.MULTILINE)}
    return letters.get(option) or (letters[min(letters)] if letters else "A")
