"""Decoding keeps to one memory budget, and to its caller's thread."""

import io
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import AvifImagePlugin, Image

from classrep.errors import ImageError
from classrep.images import memory
from classrep.images.decode import decode
from classrep.images.original import Original
from classrep.threads import ordered_map

PEAK = """
import sys
from classrep.images import memory, tiff
from classrep.images.original import Original
from classrep.threads import ordered_map

def peak():
    return int(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]) * 1024

memory.BUDGET_BYTES, before = 200_000_000, peak()
views = ordered_map(lambda path: Original(path).view(None, {32}).pixels(32), [sys.argv[1]] * 12, 12)
print(len(list(views)), peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_many_threads_share_one_memory_budget(tmp_path):
    tifffile.imwrite(tmp_path / "deep.tif", np.full((3000, 3000, 3), 4000, np.uint16))
    count, peak = map(int, subprocess.check_output([sys.executable, "-c", PEAK, tmp_path / "deep.tif"]).split())
    # One image takes 180 MB, so twelve at once would take over 2 GB. The allocator keeps some of what is freed.
    assert (count, peak < 600_000_000) == (12, True), peak


def test_images_that_are_kept_or_that_fail_lock_nobody_out(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "BUDGET_BYTES", 1000)
    monkeypatch.setattr(memory, "SMALL_BYTES", 1)
    Image.new("RGB", (64, 64), "red").save(tmp_path / "whole.bmp")
    (tmp_path / "cut.bmp").write_bytes((tmp_path / "whole.bmp").read_bytes()[:5000])
    kept = [Original(tmp_path / name) for name in ("whole.bmp", "cut.bmp") * 3]

    def colour(original):
        try:
            return original.picture().getpixel((0, 0))
        except ImageError:
            return None

    assert list(ordered_map(colour, kept * 2, 4)) == [(255, 0, 0), None] * 6


def test_avif_is_decoded_on_one_thread(monkeypatch):
    Image.new("RGB", (16, 16)).save(file := io.BytesIO(), "AVIF")
    counts, real = [], AvifImagePlugin._get_default_max_threads
    monkeypatch.setattr(AvifImagePlugin, "_get_default_max_threads", lambda: counts.append(real()) or counts[-1])
    decode(file.getvalue())
    assert (counts, AvifImagePlugin.DEFAULT_MAX_THREADS) == ([1], 0)


def test_heic_is_decoded_on_one_thread(monkeypatch):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_pillow(Image.new("RGB", (64, 64))).save(file := io.BytesIO())
    counts, real, usual = [], pillow_heif.HeifImageFile, pillow_heif.options.DECODE_THREADS
    monkeypatch.setattr(
        pillow_heif, "HeifImageFile", lambda data: counts.append(pillow_heif.options.DECODE_THREADS) or real(data)
    )
    decode(file.getvalue())
    assert (counts, pillow_heif.options.DECODE_THREADS) == ([1], usual)
