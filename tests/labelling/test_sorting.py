import io
import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

from classrep import ClassrepError, Item, Prediction
from classrep.labelling.ledger import LEDGER_FILE
from classrep.labelling.listing import list_pile
from classrep.labelling.sorting import sort_into_folders
from classrep.labelling.sureness import Sureness, sureness_of
from classrep.sources.find import labelled
from classrep.sources.names import class_of

CAT, DOG = Prediction(label="cat"), Prediction(label="dog")
UNSURE, UNKNOWN = Prediction(label="cat", confidence=0.4), Prediction(label="cat", confidence=1.0, unknown=True)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photo(path, shade):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(path, "PNG")
    return path


def shades(root="out"):
    """Give each visible file's shade, which tells which photo it is."""
    files = (path for path in Path(root).rglob("[!.]*") if not path.is_dir())
    return {path.relative_to(root).as_posix(): Image.open(path).getpixel((0, 0))[0] for path in files}


def sort(answers, output="out", **options):
    return sort_into_folders([(Item(path), answer) for path, answer in answers.items()], output, **options)


def test_sureness_puts_unknown_before_unsure_and_trusts_an_answer_with_no_confidence():
    assert [sureness_of(each) for each in (CAT, UNSURE, UNKNOWN)] == [Sureness.SURE, Sureness.UNSURE, Sureness.UNKNOWN]
    assert sureness_of(UNSURE, 0.4) == Sureness.SURE
    assert sureness_of(Prediction(label="good")) == Sureness.SURE


@pytest.mark.parametrize("link", [False, True])
def test_images_go_to_their_folders_and_a_second_run_changes_nothing(link):
    names = "pile/a/x.png", "pile/b/x.png", "pile/c/X.PNG", "pile/same.png", "pile/y.png", "pile/z.png"
    answers = dict(zip(map(photo, names, [1, 2, 3, 1, 4, 5]), [CAT] * 4 + [UNSURE, UNKNOWN], strict=True))
    os.utime(names[0], (1e9, 1e9))
    Path(names[0]).chmod(0o600)
    before = shades("pile")
    result = sort(answers | {"./pile/y.png": UNSURE, "lost.png": CAT, "bad.png": Prediction(error="bad")}, link=link)
    expected = {"cat/x.png": 1, "cat/x (2).png": 2, "cat/X (3).PNG": 3, "cat/same.png": 1}
    expected |= {"_unsure/y.png": 4, "_unknown/z.png": 5}
    assert (shades(), shades("pile")) == (expected, before)
    assert result.counts == {"cat": 4, "_unsure": 1, "_unknown": 1}
    assert [each.path for each in result.skipped] == ["lost.png", "bad.png"]
    first = Path("out/cat/x.png")
    assert (first.is_symlink(), first.stat().st_mtime, first.stat().st_mode & 0o777) == (link, 1e9, 0o600)
    again = sort(dict(reversed(answers.items())), link=link)
    assert (again.written, again.removed, again.counts, shades()) == (0, 0, result.counts, expected)


def test_any_class_name_is_safe_and_fit_reads_it_back():
    names = [
        "a/b",
        "a\\b",
        "a_b:",
        "../..",
        "..",
        ".hidden",
        "/etc",
        "CON",
        "nul.txt",
        "A",
        "a",
        "end. .",
        "x\ny",
        "é" * 300,
    ]
    names += ["é" * 301, "unknown", "_unknown", "_unsure", "Thumbs.db", "n.xmp", "train", "test", "DCIM", "images"]
    names += ["labels", "p.zip", "猫", "100%25"]
    answers = {photo(f"pile/{number}.png", number): Prediction(label=name) for number, name in enumerate(names)}
    sort(answers | {photo("pile/u.png", 98): UNKNOWN, photo("pile/v.png", 99): UNSURE})
    assert sorted(path.name for path in Path().iterdir()) == ["out", "pile"]
    folders = [path.split("/")[0] for path in shades()]
    assert len({name.casefold() for name in folders}) == len(names) + 2
    assert {"_CON", "_nul.txt", "a (2)", "end", "unknown", "猫"} <= set(folders)
    assert all(len(name.encode()) < 255 and not set(name) & set("\\:\n") for name in folders)
    shutil.make_archive("packed", "zip", "out")
    for source in ("out", "packed.zip"):
        assert {int(Path(item.path).stem): item.label for item in labelled(source)} == dict(enumerate(names))


def test_fit_leaves_out_only_the_folders_that_are_no_class(caplog):
    photo("data/unknown/1.png", 1)
    photo("data/unsure/2.png", 2)
    sort({"data/unknown/1.png": CAT, "data/unsure/2.png": UNSURE, photo("3.png", 3): DOG}, "data/sorted")
    assert [item.label for item in labelled("data")] == ["unknown", "unsure"]
    Path("data/sorted/dog/3.png").rename("data/sorted/cat/3.png")
    assert [item.label for item in labelled("data/sorted")] == ["cat", "cat"]
    assert "Left out _unsure" in caplog.text
    Path("data/sorted/_unsure").rename("data/sorted/heron")
    assert labelled("data/sorted")[-1].label == "heron"
    assert (class_of("_unknown/1.png"), class_of("unknown/1.png")) == (None, "unknown")


@pytest.mark.parametrize("link", [False, True])
def test_copies_follow_a_changed_answer_and_what_the_user_did_stays(link):
    paths = [photo(f"pile/{number}.png", number) for number in range(6)]
    photo("out/dog/0.png", 50)
    sort(dict.fromkeys(paths, CAT) | {paths[5]: UNSURE}, link=link)
    Path("out/heron").mkdir()
    Path("out/cat/1.png").rename("out/heron/renamed.png")
    Path("out/cat/2.png").unlink()
    Path(photo("edited.png", 33)).replace("out/cat/3.png")
    Path("out/cat/4.png").rename("out/dog/4.png")
    photo("out/cat/mine.png", 60)
    expected = {"dog/0.png": 50, "dog/0 (2).png": 0, "heron/renamed.png": 1, "dog/2.png": 2, "cat/3.png": 33}
    expected |= {"dog/4.png": 4, "dog/5.png": 5, "cat/mine.png": 60}
    for changes in ((3, 2), (0, 0)):
        result = sort(dict.fromkeys(paths, DOG), link=link)
        assert (shades(), result.written, result.removed, result.left) == (expected, *changes, 2)
    assert not Path("out/_unsure").exists()
    sort(dict.fromkeys(paths, UNKNOWN), link=link)
    assert {"dog/4.png", "dog/0.png", "heron/renamed.png", "cat/3.png"} <= shades().keys()


def test_a_reused_card_never_costs_the_last_weeks_photos():
    sort({photo("card/IMG_1.png", 1): CAT, photo("card/IMG_2.png", 2): CAT})
    shutil.rmtree("card")
    sort({photo("card/IMG_1.png", 3): DOG, photo("card/IMG_2.png", 4): CAT})
    expected = {"cat/IMG_1.png": 1, "cat/IMG_2.png": 2, "dog/IMG_1.png": 3, "cat/IMG_2 (2).png": 4}
    assert shades() == expected
    Path("card").rename("mounted elsewhere")
    assert sort({"mounted elsewhere/IMG_1.png": DOG}).written == 0


def test_links_are_mended_when_the_pile_moves_and_become_copies_when_asked():
    sort({photo("pile/1.png", 1): CAT, photo("pile/2.png", 2): CAT}, link=True)
    sort({photo("pile/2.png", 22): DOG}, link=True)
    Path("pile").rename("moved")
    sort({"moved/1.png": CAT}, link=True)
    Path("moved").rename("pile")
    sort({"pile/1.png": CAT, "pile/2.png": DOG})
    shutil.rmtree("pile")
    assert shades() == {"cat/1.png": 1, "dog/2.png": 22}


@pytest.mark.parametrize("link", [False, True])
def test_the_copies_themselves_can_be_sorted_again_once_the_card_is_wiped(link):
    sort({photo("card/1.png", 1): UNSURE, photo("card/2.png", 2): CAT})
    shutil.rmtree("card")
    photo("out/cat/mine.png", 3)
    sort({item.path: DOG for item in list_pile("out", "out")}, link=link)
    assert shades() == {"dog/1.png": 1, "dog/2.png": 2, "cat/mine.png": 3}
    Path("shortcut.png").symlink_to("out/dog/1.png")
    sort({"shortcut.png": CAT}, link=link)
    assert shades() == {"cat/shortcut.png": 1, "dog/2.png": 2, "cat/mine.png": 3}


def test_an_output_inside_the_pile_or_around_it_is_not_sorted_again():
    paths = [photo("pile/a.png", 1), photo("pile/z.png", 2)]
    photo("pile/sorted/mine.png", 3)
    for answer in (CAT, DOG):
        assert [item.path for item in list_pile("pile", "pile/sorted")] == paths
        sort(dict.fromkeys(paths, answer), "pile/sorted")
    assert shades("pile/sorted") == {"dog/a.png": 1, "dog/z.png": 2, "mine.png": 3}
    for pile in ("pile", ["pile/a.png", "pile/sorted", "pile/z.png"]):
        assert [item.path for item in list_pile(pile)] == ["pile/a.png", "pile/sorted/mine.png", "pile/z.png"]

    photo("home/inbox/a.png", 1)
    for answer in (CAT, DOG, DOG):
        sort({item.path: answer for item in list_pile("home", "home")}, "home")
        assert shades("home") == {"inbox/a.png": 1, f"{answer.label}/a.png": 1}
    Path("home/dog/a.png").unlink()
    assert sort({"home/inbox/a.png": DOG}, "home").written == 1


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_run_that_is_killed_in_the_middle_of_a_file_is_finished_by_the_next():
    paths = [photo(f"pile/{number}.png", number) for number in range(4)]
    sort(dict.fromkeys(paths, CAT))
    script = f"""
import os, signal
from classrep import Item, Prediction
from classrep.labelling.listing import list_pile
from classrep.labelling.sorting import sort_into_folders
def pairs():
    for path in {paths}:
        if path.endswith("2.png"):
            os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL)
        yield Item(path), Prediction(label="dog")
sort_into_folders(pairs(), "out")
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert len(list(Path("out/dog").iterdir())) == 3
    with Path("out", LEDGER_FILE).open("a") as ledger:
        ledger.write('{"folder": "do')
    sort(dict.fromkeys(paths, UNSURE))
    assert shades() == {f"_unsure/{number}.png": number for number in range(4)}
    assert not list(Path("out").glob("*/.*"))


def test_a_ledger_cannot_lead_outside_its_folder():
    sort({photo("pile/1.png", 1): CAT})
    ledger = Path("out", LEDGER_FILE)
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"folder": "../pile"}) + "\n[]\n")
    Path("out/.classrep-classes.json").write_text('{"../pile": "dog"}')
    sort({"pile/1.png": DOG})
    assert (shades("pile"), shades()) == ({"1.png": 1}, {"cat/1.png": 1, "dog/1.png": 1})


def test_boxes_archive_members_and_images_in_memory_become_files_even_when_linking():
    picture = Image.new("RGB", (40, 20), (7, 0, 0))
    picture.paste((9, 0, 0), (20, 0, 40, 20))
    picture.save("two.png")
    picture.save(stream := io.BytesIO(), "BMP")
    with zipfile.ZipFile("pile.zip", "w") as archive:
        archive.write(photo("m.png", 5), "inner/m.png")
    items = [Item("two.png", box=(20, 0, 40, 10)), Item("pile.zip/inner/m.png"), Item(picture), Item(stream.getvalue())]
    for answer in (CAT, DOG):
        sort_into_folders([(item, answer) for item in items], "out", link=True)
    assert shades() == {"dog/two_box_20_0_40_10.png": 9, "dog/m.png": 5, "dog/image.png": 7, "dog/image.bmp": 7}
    assert Image.open("out/dog/two_box_20_0_40_10.png").size == (20, 10)
    sort({item.path: CAT for item in list_pile("out/dog")})
    assert sort_into_folders([(item, CAT) for item in items], "out").written == 0


def test_frames_are_named_for_their_clip_and_time():
    av = pytest.importorskip("av")
    with av.open("clip.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=1, width=32, height=32)
        for shade in (0, 200):
            container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (32, 32), (shade, 0, 0)))))
        container.mux(stream.encode())
    for answer in (CAT, DOG):
        sort_into_folders([(item, answer) for item in list_pile("clip.mp4")], "out")
    assert shades() == pytest.approx({"dog/clip_00000.000s.jpg": 0, "dog/clip_00001.000s.jpg": 200}, abs=5)


def test_a_file_in_the_way_is_refused_or_stepped_around():
    Path("file").write_text("mine")
    with pytest.raises(ClassrepError, match="file is a file, not a folder"):
        sort({}, "file/out")
    photo("out/cat", 9)
    photo("out/_unsure", 8)
    sort({photo("1.png", 1): CAT})
    with pytest.raises(ClassrepError, match="_unsure is a file"):
        sort({"1.png": UNSURE})
    assert shades() == {"cat": 9, "_unsure": 8, "cat (2)/1.png": 1}


def test_an_image_goes_into_the_folder_of_each_of_its_labels():
    paths = photo("1.png", 1), photo("2.png", 2), photo("3.png", 3)
    answers = Prediction(labels=("cat", "dog")), Prediction(labels=()), Prediction(label="defect", defect_score=2.0)
    sort(dict(zip(paths, answers, strict=True)))
    others = {"_no-labels/2.png": 2, "defect/3.png": 3}
    assert shades() == {"cat/1.png": 1, "dog/1.png": 1} | others
    sort({"1.png": Prediction(labels=("sofa", "dog"))})
    assert shades() == {"sofa/1.png": 1, "dog/1.png": 1} | others
