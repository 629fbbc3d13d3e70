"""The pieces that all pages and pictures share."""

import numpy as np
import pytest
from jinja2 import ChoiceLoader, DictLoader, PackageLoader
from PIL import Image

from classrep import ClassrepError, Item
from classrep.accounts import Caution, Table
from classrep.analysis import lettering, pages
from classrep.analysis.drawing import GAP, TILE, save_picture, sheet
from classrep.analysis.short_names import short_names, short_paths

TRIAL = """{% extends "base.html" %}{% import "pieces.html" as show %}{% block content %}
{{ show.opening(text, text, "good") }}{{ show.account(account) }}{{ show.cut(2, 1200, "image") }}
<div class="row">{% for item in items %}{% call show.card("", item) %}{{ text }}{% endcall %}{% endfor %}</div>
{% endblock %}"""


def test_a_page_of_long_text_fits_a_phone_and_tells_its_files_apart(page, monkeypatch):
    loader = ChoiceLoader([DictLoader({"trial.html": TRIAL}), PackageLoader("classrep.analysis")])
    monkeypatch.setattr(pages, "PackageLoader", lambda _: loader)
    text = "<b>" + "long" * 60
    account = [text, Caution(text), Table([text, *["precision"] * 9], [[text, *range(9)]])]
    items = [Item(path) for path in ("/d/train/<i>/1.jpg", "/d/test/<i>/1.jpg", "/d/test/<i>/2.jpg")]
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(pages.render("trial.html", title=text, text=text, account=account, items=items))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("small").all_inner_texts() == ["train/<i>/1.jpg", "test/<i>/1.jpg", "<i>/2.jpg"]
    assert page.locator(".conclusion, .caution").all_inner_texts() == [text, text]
    assert "Showing 2 of 1,200 images." in page.inner_text("body")


def test_short_paths_and_names_stay_distinct():
    paths = ["a/x/1.jpg", "b/a/x/1.jpg", "c/a/x/1.jpg", "x/1.jpg", "x\\1.jpg", "1.jpg"]
    assert len(set(short_paths(paths).values())) == len(paths)
    stem = "Lepidoptera Nymphalidae "
    names = [f"{stem}{middle} (adult, upper side)" for middle in ("Danaus", "Vanessa")] + [stem + "a", "a\0", "a\1"]
    short = short_names(names)
    assert len(set(short.values())) == len(names)
    assert "Danaus" in short[names[0]] and "Vanessa" in short[names[1]]


def caption_pixels(text):
    return np.asarray(sheet([[(Image.new("RGB", (8, 8)), text)]]))[GAP + TILE :]


@pytest.mark.parametrize("has_fonts", [True, False])
def test_letters_of_any_script_are_not_drawn_as_boxes(has_fonts, monkeypatch):
    if not has_fonts:
        monkeypatch.setattr(lettering, "font_files", list)
    assert len({caption_pixels(letter).tobytes() for letter in "éßЖяλ猫犬"}) == 7
    assert lettering.lettered("кот é")[0] == ("кот é" if has_fonts else "kot e")


def test_a_long_caption_stays_under_its_picture_and_keeps_its_end():
    one, other = (caption_pixels("W" * 80 + end) for end in "12")
    assert (one[:, GAP + TILE + 1 :] == 255).all() and (one != other).any()


def test_a_picture_is_saved_as_its_name_says(tmp_path):
    for name, kind in (("a.png", "PNG"), ("a.JPG", "JPEG"), ("a.webp", "WEBP"), ("a.tif", "TIFF")):
        save_picture(Image.new("RGB", (8, 8)), tmp_path / name)
        assert Image.open(tmp_path / name).format == kind
    with pytest.raises(ClassrepError, match=r"Use \.png, \.jpg"):
        save_picture(Image.new("RGB", (8, 8)), tmp_path / "a.txt")
    assert not (tmp_path / "a.txt").exists()
