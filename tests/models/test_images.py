"""Photographs and arrays as a network's input."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

from tunefleet import UsageError
from tunefleet.models import Preprocessing
from tunefleet.models.images import Samples

PLAIN = Preprocessing(mean=[0], std=[1], crop=1)
SHAPE = (3, 8, 8)


def read(data, shape=SHAPE, preprocessing=PLAIN):
    return np.array(list(Samples(data, shape, preprocessing)))


def test_the_middle_is_taken_and_normalised(tmp_path):
    pixels = np.zeros((80, 200, 3), np.uint8)
    pixels[8:72, 68:132] = (255, 102, 0)
    Image.fromarray(pixels).save(path := tmp_path / "a.png")
    options = Preprocessing(mean=(0.5, 0.2, 0.1), std=(0.5, 0.1, 0.1), crop=0.5)
    wanted = np.broadcast_to([1, 2, -1], (1, 8, 8, 3))
    np.testing.assert_allclose(read(path, (8, 8, 3), options), wanted, atol=1e-5)
    np.testing.assert_allclose(read(path, SHAPE, options), wanted.transpose(0, 3, 1, 2), atol=1e-5)
    assert read(path, (1, 4, 10)).mean() < 0.2  # All of it, which is mostly black.


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "I;16"])
def test_every_kind_of_pixel_gives_the_same_grey(mode, tmp_path):
    image = Image.new(mode, (9, 9), 51 * 257) if mode == "I;16" else Image.new("L", (9, 9), 51)
    image.convert(mode).save(tmp_path / "a.tiff")
    np.testing.assert_allclose(read(tmp_path / "a.tiff"), 0.2, atol=0.005)


def test_sixteen_bits_are_scaled_and_pixels_of_no_known_range_are_refused(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 4 4 65535\n" + b"\x33\x33" * 16)
    np.testing.assert_allclose(read(tmp_path / "a.pgm"), 0.2, atol=0.005)
    for mode in "FI":
        Image.new(mode, (4, 4), 1).save(tmp_path / "a.tif")
        with pytest.raises(UsageError, match="no known range"):
            read(tmp_path / "a.tif")


def test_a_phones_orientation_tag_is_obeyed(tmp_path):
    image, exif = Image.fromarray(np.tri(8, dtype=np.uint8) * 255), Image.Exif()
    exif[0x0112] = 3  # Upside down.
    image.rotate(180).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(read(tmp_path / "turned.png")[0, 0], np.tri(8))


def test_folders_files_and_arrays_mix(tmp_path):
    Image.new("RGB", (8, 8), "white").save(tmp_path / "b.JPG")
    np.save(tmp_path / "a.npy", np.zeros((2, *SHAPE)))
    for clutter in ("._b.JPG", "notes.txt"):
        (tmp_path / clutter).write_text("no image")
    samples = Samples([tmp_path, np.full(SHAPE, 2.0)], SHAPE, PLAIN)
    batches = np.array(list(samples.batches(3)))
    assert batches.dtype == np.float32
    assert batches.mean((2, 3, 4)).tolist() == [[0, 0, 1], [2, 0, 0]]
    assert samples.names[1:3] == [f"{tmp_path}/a.npy[1]", f"{tmp_path}/b.JPG"]


@pytest.mark.parametrize("kind", ["file", "transposed array", "photographs"])
def test_memory_is_that_of_a_batch_and_not_of_all_samples(kind, tmp_path):
    shape, count = (3, 64, 64), 200
    data = np.zeros((count, 64, 64, 3), np.float32).transpose(0, 3, 1, 2)
    np.save(tmp_path / "a.npy", data)
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    read(tmp_path / "a.png")  # Pillow's imports are not what is measured.
    given = {"file": tmp_path / "a.npy", "photographs": [tmp_path / "a.png"] * count}
    tracemalloc.start()
    try:
        assert sum(map(len, Samples(given.get(kind, data), shape, PLAIN).batches(2))) == count
        assert tracemalloc.get_traced_memory()[1] < data.nbytes / 5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((1, 3, 9, 8)), r"shape \(1, 3, 9, 8\), and the model takes \(N, 3, 8, 8\)$"),
        (np.zeros((8, 8, 3)), "transpose it"),
        (np.zeros(SHAPE, np.uint8), "floating-point, and normalised"),
        (np.full(SHAPE, np.nan), "NaN"),
        (np.zeros((0, *SHAPE)), "no input"),
        ("absent.png", "no file or folder"),
        ("text.png", "cannot read text.png as an image"),
        ("text.npy", "cannot read text.npy as an array"),
        ("empty", "holds no images"),
    ],
)
def test_bad_input_is_named(data, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    for name in ("text.png", "text.npy"):
        (tmp_path / name).write_text("words")
    with pytest.raises(UsageError, match=message):
        read(data)


@pytest.mark.parametrize("options", [{"mean": (1, 2)}, {"std": [0]}, {"crop": 0}])
def test_bad_preprocessing_is_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Preprocessing(**options)
