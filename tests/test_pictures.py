import base64
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from grouprw.data.decoding import read_picture
from grouprw.data.members import Member
from grouprw.data.pictures import in_threads, list_pictures, verify
from grouprw.data.view import View
from grouprw.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)


def view(path, box=(1, 1, 20, 30)):
    return View(Path(path), (Member(box, "", "groups.csv, row 7"),))


def test_grey_rgba_palette_and_16_bit_pictures_read_as_rgb():
    Image.fromarray(PIXELS[..., 0]).save("grey.png")
    Image.fromarray(PIXELS).convert("RGBA").save("été 中.PNG")
    Image.fromarray(PIXELS).quantize().save("palette.png")
    cv2.imwrite("deep.png", PIXELS[..., ::-1].astype(np.uint16) * 257)
    cv2.imwrite("deep.tif", PIXELS[..., ::-1].astype(np.uint16) * 257)
    assert (read_picture(Path("grey.png")) == PIXELS[..., :1]).all()
    for name in ("été 中.PNG", "palette.png", "deep.png", "deep.tif"):
        assert (read_picture(Path(name)) == PIXELS).all(), name


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_fewer_bits_in_a_file_of_16_read_as_the_8_bit_picture(bits, ending):
    cv2.imwrite("deep" + ending, (PIXELS[..., ::-1] * ((2**bits - 1) / 255)).round().astype(np.uint16))
    assert (read_picture(Path("deep" + ending)) == PIXELS).all()


def test_a_dark_picture_of_16_bits_stays_dark():
    cv2.imwrite("dark.png", (PIXELS[..., ::-1] // 20).astype(np.uint16) * 257)
    assert (read_picture(Path("dark.png")) == PIXELS // 20).all()


@pytest.mark.parametrize("name", ["a.avif", "a.jfif", "a.gif", "a.webp", "a.ppm"])
def test_other_formats_are_read_by_their_content(name):
    Image.fromarray(PIXELS).save(name, quality=100, subsampling="4:4:4")
    Path(name).rename("nameless")
    assert np.abs(read_picture(Path("nameless")).astype(int) - PIXELS).mean() < 5


HEIC = """
AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAAAERA
AAIAAQAAAAAB7AABAAAAAAAAAIcAAgAAAAACcwABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQAC
AABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAA
AAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQANAAaA
AAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AAAAACAAAAEHBpeGkAAAAAAwgICAAAAAlpcm90AwAA
ABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAALNtZGF0AAAAgygBrwngPfMi///yPzf//LDOy/vFxFe//8db
w7/Ulg//5BV6YSgwK4fJZOV/OjuvTe0nzRSLF6VXROUsfyV5YE0dz5ScPKu0k7mrR5Zm03rO8lbypFTqxOw5etvY1hyVJ2YWxFMxWkiECHU6E8t7/aXr
C6g/pw39+aqK+UFz2Mj7hoeOAAAABkV4aWYAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA
"""
"""Red beside blue in 64 x 32 pixels, to be shown turned to the right. Only a decoder is installed."""


def test_a_phones_heic_is_read_and_turned():
    Path("a.HEIC").write_bytes(base64.b64decode(HEIC))
    pixels = read_picture(Path("a.HEIC"))
    assert pixels.shape == (64, 32, 3) and (pixels[5, 5].argmax(), pixels[-5, 5].argmax()) == (0, 2)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_with_lost_data_is_refused_and_one_with_padding_is_not(progressive):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(256, size=(200, 200, 3), dtype=np.uint8)).save("a.jpg", progressive=progressive)
    whole = Path("a.jpg").read_bytes()
    half, end = len(whole) // 2, whole[-2:]
    for damaged in (
        whole[:half] + bytes(half),
        whole[:half] + bytes(half) + end,
        whole[:half] + bytes(4096) + whole[half + 4096 :],
    ):
        Path("a.jpg").write_bytes(damaged)
        with pytest.raises(InputError, match=r"row 7: a.jpg is truncated or damaged"):
            verify([view("a.jpg")])
    black = cv2.imencode(".jpg", np.zeros((200, 200, 3), np.uint8), [cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1].tobytes()
    for sound in (whole[:-2] + bytes(900) + end, whole + b"a film" * 99, black):
        Path("a.jpg").write_bytes(sound)
        assert verify([view("a.jpg")])[0].extent == (200, 200)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save("turned.jpg", exif=exif, quality=100, subsampling=0)
    assert np.abs(read_picture(Path("turned.jpg")).astype(int) - PIXELS).max() < 4
    assert verify([view("turned.jpg")])[0].extent == (96, 64)


def test_listing_skips_other_and_hidden_files():
    for name in ("b.JPG", "sub/a.png", "notes.txt", "._b.JPG", ".trash/c.jpg", "Thumbs.db"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    assert list_pictures(Path()) == [Path("b.JPG"), Path("sub/a.png")]


@pytest.mark.parametrize("ending", [".jpg", ".png"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_truncated_picture_is_refused(ending, kept):
    content = cv2.imencode(ending, PIXELS)[1].tobytes()
    Path("cut" + ending).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=r"row 7: cut.*damaged"):
        verify([view("cut" + ending)])


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    Path("huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT"))
    with pytest.raises(InputError, match="limit of 120,000,000 pixels"):
        read_picture(Path("huge.png"))


def test_boxes_are_clipped_and_useless_ones_refused():
    Image.fromarray(PIXELS).save("a.png")
    assert verify([view("a.png", (-5, -5, 200, 30))])[0].boxes.tolist() == [[0, 0, 96, 30]]
    for box, cause in (((5, 5, 5, 30), "is empty"), ((100, 5, 120, 30), "lies outside a.png, which is 96 x 64")):
        with pytest.raises(InputError, match=f"row 7.*{cause}"):
            verify([view("a.png", box)])


def test_threads_keep_the_order():
    assert list(in_threads(str, range(50), ahead=4)) == list(map(str, range(50)))
