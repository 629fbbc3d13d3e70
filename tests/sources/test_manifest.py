from pathlib import Path

import pytest

from classrep.errors import ClassrepError
from classrep.images.item import Item
from classrep.sources.find import labelled
from classrep.sources.manifest import csv_cell, read_manifest, write_manifest


@pytest.fixture(autouse=True)
def data_folder(in_empty_folder):
    Path("d").mkdir()


def fields(items):
    return [(item.source, item.label, item.group, item.box) for item in items]


def parse(text, **options):
    Path("d/m.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return fields(read_manifest("d/m.csv", **options))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na.jpg,007\nb.jpg,NA",
        "\ufeffPath;LABEL\r\na.jpg;007\r\nb.jpg;NA\r\n",
        "label\tFile name\r007\ta.jpg\rNA\tb.jpg\r",
        'Image,,\nSurvey, "May",\n,,\npath , label,\n a.jpg , "007",\n\n,,\nb.jpg,NA,\n',
        "sep=|\npath|label\na.jpg|007\npath|label\nb.jpg|NA\n",
        ",path,label,class,width,height,top\n0,a.jpg,007,x,9,9,\n1,b.jpg,NA,y\n",
    ],
)
def test_spreadsheet_habits_give_one_result(text):
    assert parse(text) == [("d/a.jpg", "007", None, None), ("d/b.jpg", "NA", None, None)]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("left;top;right;bottom", "10;20.5;40;60"),
        ("width;height;x_min;y_min;x_max;y_max", "640;480;10;20,5;40;60"),
        ("X1;X2;Y1;Y2", "10;40;20.5;60"),
        ("bbox_x;bbox_y;bbox_width;bbox_height", "10;20.5;30;39.5"),
        ("x (px);y (px);w (px);h (px)", "10;20.5;30;39.5"),
    ],
)
def test_box_spellings(header, row):
    assert parse(f"path;label;group;{header}\na.jpg;cat;g1;{row}\nb.jpg;cat\n") == [
        ("d/a.jpg", "cat", "g1", (10, 20.5, 40, 60)),
        ("d/b.jpg", "cat", None, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a.jpg,cat\n", "no header"),
        ("path,label\n", "lists no images"),
        ("path,species\na.jpg,cat\n", "no label column among path, species"),
        ("path,class,category\na.jpg,a,b\n", "'class' and 'category' compete"),
        ("Title\npath,label\n\na.jpg,\n", "line 4: a.jpg has no label"),
        ("path,label\n,cat\n", "line 2: the path is empty"),
        ("path,label\na.jpg,cat, tabby\n", "line 2: the row has more cells"),
        ('path,label\na.jpg,"cat\nb.jpg,dog\n', "line 2: .* quotes"),
        ("path,label,xmin,ymin,xmax\n", "no column ymax"),
        ("path,label,cx,cy,w,h\n", "centre"),
        ("path,label,x,y,w,h\na.jpg,cat,1,2,3,\n", "isn't a number"),
        ("path,label,x,y,w,h\na.jpg,cat,.1,.2,.3,.4\n", "fractions"),
        ('path,label,x,y,w,h\na.jpg,cat,1,2,3,"1,234"\n', "Write 1234 or 1.234"),
        ("path;label;x;y;w;h\na.jpg;cat;1;2,5;3;1.234\n", "Write 1234 or 1.2340"),
        ("path,label,x1,y1,x2,y2\na.jpg,cat,.1,.2,1.002,.9\n", "fractions"),
        ("path,label\na.jpg,\"['a', 'b']\"\n", "line 2: the label .* is a list"),
        ("path,label\na.jpg,<NA>\n", "a.jpg has no label"),
        ("path,cat,dog\n" + "a.jpg,1e0,0.0\n" * 3 + "b.jpg,?,1\n", "line 5: the column cat holds '\\?'"),
        ("path,cat,dog\na.jpg,1,1\n", "both cat and dog"),
        ("path,cat,dog\na.jpg,0,1\nb.jpg,0,0\n", "line 3: b.jpg has no label"),
        pytest.param("x" * 200_000, "over 100,000 characters", id="long line"),
    ],
)
def test_a_bad_manifest_names_the_cause(text, message):
    with pytest.raises(ClassrepError, match=message):
        parse(text)


def test_paths_from_other_systems_find_their_files():
    Path("d/sub").mkdir()
    Path("d/sub/cafe\u0301.jpg").touch()
    assert Path(parse("path,label\nsub\\caf\u00e9.jpg,a\n")[0][0]).exists()


def test_predictions_read_back(caplog):
    text = "path,label,confidence,unknown,error\na.jpg,'-1,0.9,false,\nb.jpg,,,,the file is empty\n"
    assert parse(text) == [("d/a.jpg", "-1", None, None)]
    assert "in place of a label: 1" in caplog.text
    assert [row[0] for row in parse(text, need_labels=False)] == ["d/a.jpg", "d/b.jpg"]


def test_a_label_typed_in_several_ways_is_one_class(caplog):
    for name in "abcde":
        Path(f"d/{name}.jpg").touch()
    parse("path,label\na.jpg,red fox\nb.jpg,Red_Fox\nc.jpg,red fox\nd.jpg,1.0\ne.jpg,1\n")
    assert [item.label for item in labelled("d/m.csv")] == ["1", "1", "red fox", "red fox", "red fox"]
    assert "'Red_Fox' and 'red fox'" in caplog.text


def test_rows_that_predict_called_unknown_are_not_labelled(caplog):
    text = "path,label,confidence,unknown\na.jpg,cat,0.9,false\nb.jpg,cat,0.9,true\nc.jpg,dog,0.9,TRUE\nd.jpg,dog,,\n"
    assert [row[:2] for row in parse(text)] == [("d/a.jpg", "cat"), ("d/d.jpg", "dog")]
    assert "marked unknown" in caplog.text
    assert len(parse(text, need_labels=False)) == 4


def test_a_manifest_on_another_drive_gets_absolute_paths(monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr("os.path.relpath", across_drives)
    write_manifest([Item("d/a.jpg", "cat")], "m.csv")
    assert [item.source for item in read_manifest("m.csv")] == [Path("d/a.jpg").resolve().as_posix()]


def test_only_formulas_are_escaped():
    texts = ["-1", "=1+1", "@a", "+a", "'=a", "'tis", "cat", "7"]
    assert list(map(csv_cell, texts)) == ["'-1", "'=1+1", "'@a", "'+a", "''=a", "'tis", "cat", "7"]


@pytest.mark.parametrize("text", ["-1", "=1+1", "'", "'tis", "'-1", "''=a", 'a "b", c;d', "a\nb", "\u732b"])
def test_a_written_manifest_reads_back_unchanged(text):
    items = [Item(f"d/{text}.jpg", text, text, (-1, 0.125, 30, 40)), Item("d/sub/b.jpg", "b")]
    write_manifest(items, "d/m.csv")
    assert fields(read_manifest("d/m.csv")) == fields(items)
