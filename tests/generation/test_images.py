"""Finding images, and decoding them as a viewer would show them."""

import io
import struct
import sys
import tracemalloc
import zlib
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from counterproof.formats import InputError
from counterproof.formats.images import ImageFolder
from counterproof.generation.images import decode_image
from counterproof.generation.pixels import normalise

RAMP = np.array([[10, 20, 30]], np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)


def plainly_normalised(array):
    grey = array.astype(np.float32)
    if grey.min() == grey.max():
        return np.zeros(grey.shape, np.uint8)
    return ((grey - grey.min()) * np.float32(255) / (grey.max() - grey.min())).astype(np.uint8)


@given(arrays(st.sampled_from(["u1", "i1", "<u2", ">u2", "i2", "i4", "u4"]), array_shapes(min_dims=2, max_dims=2)))
@pytest.mark.slow
def test_the_fast_stretch_is_the_plain_one(array):
    assert np.array_equal(normalise(array), plainly_normalised(array))
    assert np.array_equal(normalise(array.T), plainly_normalised(array.T))


def test_a_full_size_film_is_stretched_in_little_more_memory_than_its_result():
    film = np.random.default_rng(0).integers(7, 65000, (3000, 2500), np.uint16)
    tracemalloc.start()
    pixels = normalise(film)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * pixels.nbytes
    assert np.array_equal(pixels, plainly_normalised(film))


def saved(image, kind="PNG", **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def decoded(data):
    return decode_image(data, "film").tolist()


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_every_kind_of_png_gives_the_same_grey(mode):
    assert decoded(saved(Image.fromarray(RAMP).convert(mode))) == [[0, 127, 255]]


@pytest.mark.filterwarnings("error")
def test_transparency_in_a_palette_is_ignored():
    assert decoded(saved(Image.fromarray(RAMP).convert("P"), transparency=bytes(range(256)))) == [[0, 127, 255]]


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_stretched_not_clipped(kind):
    assert decoded(saved(Image.fromarray(np.array([[1000, 3000, 5000]], np.uint16)), kind)) == [[0, 127, 255]]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.fromarray(NOISE[:16])
    assert decoded(saved(image, kind, exif=exif)) == np.rot90(decoded(saved(image, kind)), -1).tolist()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
@pytest.mark.filterwarnings("ignore:::PIL")
def test_a_file_cut_short_is_refused_by_name(kind, share):
    data = saved(Image.fromarray(NOISE), kind)
    with pytest.raises(InputError, match="film: is not a whole"):
        decoded(data[: int(len(data) * share)])


def test_one_changed_byte_in_a_png_is_noticed():
    data = bytearray(saved(Image.fromarray(NOISE), compress_level=0))
    data[2000] ^= 1
    with pytest.raises(InputError, match="is not a whole"):
        decoded(bytes(data))


def test_pixels_that_are_not_numbers_are_refused():
    with pytest.raises(InputError, match="is not a whole"):
        decoded(saved(Image.fromarray(np.array([[0, np.nan]], np.float32)), "TIFF"))


def dicom(values, photometric="MONOCHROME2", dtype=np.uint16, **tags):
    pydicom = pytest.importorskip("pydicom")
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.ComputedRadiographyImageStorage
    dataset.set_pixel_data(np.array(values, dtype), photometric, 8 * np.dtype(dtype).itemsize)
    dataset.update(tags)
    data = io.BytesIO()
    dataset.save_as(data, enforce_file_format=True)
    return data.getvalue()


@pytest.mark.parametrize(
    ("tags", "shown"),
    [
        ({}, [0, 63, 127, 255]),
        ({"photometric": "MONOCHROME1"}, [255, 191, 127, 0]),
        ({"photometric": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, [255, 191, 127, 0]),
        ({"RescaleSlope": -2, "RescaleIntercept": 800}, [255, 191, 127, 0]),
        ({"WindowCenter": [100.5, 7], "WindowWidth": [201, 7]}, [0, 127, 255, 255]),
        ({"WindowCenter": 100.5, "WindowWidth": 201, "photometric": "MONOCHROME1"}, [255, 127, 0, 0]),
        ({"WindowCenter": 0.5, "WindowWidth": 401, "RescaleSlope": 2, "RescaleIntercept": -200}, [0, 127, 255, 255]),
        ({"WindowCenter": 100, "WindowWidth": 200, "VOILUTFunction": "LINEAR_EXACT"}, [0, 127, 255, 255]),
        ({"WindowCenter": 200, "WindowWidth": 400, "VOILUTFunction": "SIGMOID"}, [0, 50, 127, 255]),
        ({"WindowCenter": 9000, "WindowWidth": 10}, [0, 63, 127, 255]),
        ({"WindowCenter": 0, "WindowWidth": 0}, [0, 63, 127, 255]),
        ({"WindowCenter": None, "WindowWidth": None, "RescaleSlope": None}, [0, 63, 127, 255]),
    ],
)
def test_dicom_is_rescaled_then_windowed_then_inverted(tags, shown):
    assert decoded(dicom([[0, 100, 200, 400]], **tags)) == [shown]


def test_a_voi_table_wins_over_a_window():
    table = pytest.importorskip("pydicom").Dataset()
    table.add_new("LUTDescriptor", "US", [3, 1, 16])
    table.add_new("LUTData", "US", [0, 800, 1000])
    data = dicom([[0, 1, 2, 3, 4]], VOILUTSequence=[table], WindowCenter=2, WindowWidth=9)
    assert decoded(data) == [[0, 0, 204, 255, 255]]


def test_signed_colour_and_preambleless_dicom():
    assert decoded(dicom([[-100, 0, 100]], dtype=np.int16)) == [[0, 127, 255]]
    assert decoded(dicom([[[0, 0, 0], [0, 255, 0], [255, 255, 255]]], "RGB", np.uint8)) == [[0, 149, 255]]
    assert decoded(dicom(RAMP)[132:]) == [[0, 127, 255]]


def test_unusable_dicom_says_why():
    with pytest.raises(InputError, match="film: has 2 frames"):
        decoded(dicom([RAMP, RAMP]))
    with pytest.raises(InputError, match="film: is not a whole DICOM image"):
        decoded(dicom(NOISE)[:-100])
    with pytest.raises(InputError, match="film: is DICOM without pixels"):
        decoded(dicom(NOISE)[:132])


def test_without_pydicom_the_message_names_the_extra(monkeypatch):
    for module in ("pydicom", "pydicom.pixels"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match='pip install "pydicom>=3"'):
        decoded(bytes(128) + b"DICM")


@pytest.mark.slow
def test_a_real_chest_film_has_dark_lungs_whether_compressed_or_not():
    store = files(pytest.importorskip("data_store")) / "data"
    plain, compressed = (decode_image((store / f"RG1_{kind}.dcm").read_bytes(), kind) for kind in ("UNCR", "J2KR"))
    assert plain.shape == (1955, 1841) and np.array_equal(plain, compressed)
    lung, spine = plain[300:450, 550:700], plain[1000:1400, 830:950]
    assert lung.mean() + 50 < spine.mean()
    with pytest.raises(InputError, match="film: is"):
        decoded((store / "RG1_J2KR.dcm").read_bytes()[:2_000_000])


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


MIMIC = "files/p99/p99000001/s59000001/d1.jpg"


@pytest.mark.parametrize("level", ["", "2.1.0", "2.1.0/files", "2.1.0/files/p99", "2.1.0/files/p99/p99000001"])
@pytest.mark.parametrize("name", [MIMIC, MIMIC.removeprefix("files/"), "d1.jpg", "d1"])
def test_a_mimic_image_is_found_from_any_level_of_the_tree(tmp_path, level, name):
    tree(tmp_path, f"2.1.0/{MIMIC}", "2.1.0/files/p99/p99000001/s59000001/d1.txt")
    assert ImageFolder(tmp_path / level).find(name) == tmp_path / "2.1.0" / MIMIC


def test_bare_ids_take_any_image_extension_and_may_hold_dots(tmp_path):
    folder = ImageFolder(tree(tmp_path, "a.DICOM", "train/1.2.3.dcm", "train/1.2.dcm", "train/c", "d1.jpg"))
    found = [folder.find(name).name for name in ("a", "1.2.3", "1.2", "c", MIMIC)]
    assert found == ["a.DICOM", "1.2.3.dcm", "1.2.dcm", "c", "d1.jpg"]


@pytest.mark.parametrize(("name", "stored"), [("a", ["a.png", "a.dcm"]), ("a.png", ["x/a.png", "y/a.png"])])
def test_two_candidates_are_an_error(tmp_path, name, stored):
    with pytest.raises(InputError, match="is both"):
        ImageFolder(tree(tmp_path, *stored)).find(name)


def test_another_patients_image_is_never_taken_for_a_missing_one(tmp_path):
    tree(tmp_path, "patient1/view.png")
    with pytest.raises(InputError, match="is not in"):
        ImageFolder(tmp_path).find("patient2/view.png")
    too_deep = ImageFolder(tmp_path / "patient1")
    too_deep.find("patient1/view.png")
    with pytest.raises(InputError, match="would both be"):
        too_deep.find("patient2/view.png")


def test_a_converted_copy_is_pointed_out_but_not_substituted(tmp_path):
    with pytest.raises(InputError, match=r"a\.png is: correct the extension"):
        ImageFolder(tree(tmp_path, "a.png")).find("a.jpg")


@pytest.mark.parametrize("ramp", [RAMP, RAMP.astype(np.uint16) * 100])
def test_a_tiff_in_which_white_is_zero_is_shown_that_way_at_any_depth(ramp):
    file = io.BytesIO()
    Image.fromarray(ramp).save(file, "TIFF")
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    assert decode_image(file.getvalue().replace(black_is_zero, white_is_zero), "a.tif").tolist() == [[255, 127, 0]]


def test_a_deep_colour_png_is_refused_if_its_grey_levels_would_be_lost():
    def png(brightest):
        chunks = (
            b"IHDR" + struct.pack(">IIBBBBB", 2, 1, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(struct.pack(">B6H", 0, 0, 0, 0, *[brightest] * 3)),
            b"IEND",
        )
        framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

    assert decode_image(png(65535), "a.png").tolist() == [[0, 255]]
    with pytest.raises(InputError, match=r"a\.png: is a 16-bit PNG with colour"):
        decode_image(png(4095), "a.png")
