"""One small data set, written in every form that is read, gives the same classes, counts and pixels."""

import io
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from classrep.images.original import Original
from classrep.sources.arguments import items_of, labelled_items
from classrep.sources.data import Data

CLASSES = ["moth", "gu\u00eape"]
NAMES = ["000", "001", "002", "100", "101", "102"]
LABELS = [CLASSES[int(name[0])] for name in NAMES]
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 24, 32, 3), np.uint8)
ROWS = list(zip(NAMES, LABELS, strict=True))
# Each picture is also pasted into a larger scene, at this box.
SCENE, BOX = (70, 50), (11, 7, 43, 31)
FORMS = {}


def form(function):
    FORMS[function.__name__] = function
    return function


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


FILES = [png(pixels) for pixels in PIXELS]


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def save(pattern):
    return [put(pattern.format(name=n, label=c, shard=int(n) % 2), f) for (n, c), f in zip(ROWS, FILES, strict=True)]


def save_scenes(folder):
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        scene = np.zeros((SCENE[1], SCENE[0], 3), np.uint8)
        scene[BOX[1] : BOX[3], BOX[0] : BOX[2]] = pixels
        put(f"{folder}/{name}.png", png(scene))


def table(path, header, pattern, encoding="utf-8"):
    rows = [pattern.format(name=n, label=c, moth=int(c == "moth"), wasp=int(c != "moth")) for n, c in ROWS]
    return put(path, "\r\n".join([header, *rows, ""]).encode(encoding))


def zipped(folder, inside=None):
    archive = shutil.make_archive("photos", "zip", *([folder] if inside is None else [".", folder]))
    shutil.rmtree(folder)
    return archive


@form
def class_folders():
    save("d/{label}/{name}.png")
    return "d"


@form
def zip_archive():
    return zipped(class_folders())


@form
def zip_archive_of_the_folder_itself():
    return zipped(class_folders(), inside=True)


@form
def folder_inside_a_zip_archive():
    save("d/train/{label}/{name}.png")
    save("d/test/other/{name}.png")
    return zipped("d") + "/train"


@form
def zip_archive_from_a_mac():
    """Its names are UTF-8, without the flag that says so."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for (name, label), content in zip(ROWS, FILES, strict=True):
            archive.writestr(f"{label.replace(chr(0xEA), '##')}/{name}.png", content)
            archive.writestr(f"__MACOSX/moth/._{name}.png", b"litter")
    return put("photos.zip", file.getvalue().replace(b"gu##pe", "gu\u00eape".encode()))


@form
def zip_archive_with_a_table():
    return zipped(metadata_beside_shards(), inside=True)


@form
def csv_from_excel():
    save("{name}.png")
    return table("t.csv", "Survey;\r\n;\r\nPATH;Label", "{name}.png;{label}", "cp1252")


@form
def unicode_text_from_excel():
    save("{name}.png")
    return table("t.txt", "path\tlabel", "{name}.png\t{label}", "utf-16")


@form
def csv_in_another_language():
    save("{name}.png")
    return Data(table("t.csv", "Inventaire\r\nEsp\u00e8ce;Photo", "{label};{name}.png"), label_column="esp\u00e8ce")


@form
def ids_without_extension():
    save("train/{name}.png")
    return table("id.csv", "id,label", "{name},{label}")


@form
def paths_without_extension():
    save("train/{name}.png")
    return table("image.csv", "image,label", "train/{name},{label}")


@form
def ids_that_the_test_folder_shares():
    save("train_images/{name}.png")
    for name in NAMES:
        put(f"test_images/{name}.png", FILES[0])
    return table("train.csv", "image_id,target", "{name},{label}")


@form
def ids_in_class_folders():
    save("images/{label}/{name}.png")
    return table("t.csv", "id,label", "{name},{label}")


@form
def named_columns_and_folder():
    save("far/away/{name}.png")
    path = table("lists/t.csv", "label,specimen,species", "no,{name},{label}")
    return Data(path, path_column="specimen", label_column="species", image_folder="far/away")


@form
def one_hot_columns():
    save("d/{name}.png")
    table("d/_classes.csv", "filename, moth, gu\u00eape", "{name}.png, {moth}, {wasp}")
    return "d"


@form
def label_studio():
    save("upload/1/{name}.png")
    return table("t.csv", "annotation_id,annotator,choice,id,image", "1,1,{label},7,/data/upload/1/{name}.png")


@form
def windows_paths():
    save("img/{name}.png")
    return table("t.csv", "path,label", "D:\\survey\\img\\{name}.png,{label}")


@form
def windows_paths_in_another_case():
    save("img/{name}.png")
    return table("t.csv", "path,label", "IMG\\{name}.PNG,{label}")


@form
def metadata_beside_shards():
    save("d/site{shard}/{name}.png")
    put("d/metadata.csv", "file_name,label\n" + "".join(f"site{int(n) % 2}/{n}.png,{c}\n" for n, c in ROWS))
    return "d"


@form
def class_list_beside_class_folders():
    put("d/labels.csv", "id,label\n0,moth\n1,gu\u00eape\n")
    return class_folders()


@form
def json_lines():
    save("d/{name}.png")
    put("d/metadata.jsonl", "".join(json.dumps({"file_name": f"{n}.png", "label": c}) + "\n" for n, c in ROWS))
    return "d"


@form
def json_records():
    save("{name}.png")
    return put("t.json", json.dumps([{"image": f"{n}.png", "choice": c} for n, c in ROWS]))


@form
def workbook():
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Photos")
    for row in (["Survey of May"], [], [None, "ID", "Class"], *([None, int(n), c] for n, c in ROWS)):
        sheet.append(row)
    book.save("t.xlsx")
    save("images/{name}.png")
    return "t.xlsx"


def parquet(path, columns, **metadata):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    put(path, b"")
    pq.write_table(pa.table(columns).replace_schema_metadata(metadata), path, row_group_size=4)
    return path


@form
def parquet_with_paths():
    return parquet("t.parquet", {"path": save("{name}.png"), "label": LABELS})


@form
def parquet_with_bytes():
    return parquet("t.parquet", {"path": NAMES, "content": FILES, "label": LABELS})


@form
def parquet_shards_of_hugging_face():
    info = json.dumps({"info": {"features": {"kind": {"names": CLASSES, "_type": "ClassLabel"}}}})
    for shard in (0, 1):
        images = [{"bytes": content, "path": "x.png"} for content in FILES[3 * shard : 3 * shard + 3]]
        parquet(f"d/train-0000{shard}-of-00002.parquet", {"img": images, "kind": [shard] * 3}, huggingface=info)
    return "d"


@form
def pandas_paths():
    return pytest.importorskip("pandas").DataFrame({"path": save("{name}.png"), "label": LABELS}).convert_dtypes()


@form
def pandas_bytes():
    return pytest.importorskip("pandas").DataFrame({"photo": FILES, "label": LABELS}).astype({"label": "category"})


@form
def pandas_ids_in_the_index():
    save("images/{name}.png")
    frame = pytest.importorskip("pandas").DataFrame({"id": NAMES, "label": LABELS}).set_index("id")
    return Data(frame, image_folder="images")


@form
def arrow_table():
    return pytest.importorskip("pyarrow").table({"image": FILES, "label": LABELS})


@form
def hugging_face_data_set():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=CLASSES)})
    images = [*({"bytes": content, "path": None} for content in FILES[:4]), *save("{name}.png")[4:]]
    return datasets.Dataset.from_dict({"image": images, "label": [0, 0, 0, 1, 1, 1]}, features)


@form
def hugging_face_stream():
    return hugging_face_data_set().to_iterable_dataset()


def coco(path, box, scale=1):
    size = {"width": SCENE[0] * scale, "height": SCENE[1] * scale}
    notes = [{"image_id": int(n), "category_id": 5 + CLASSES.index(c), "bbox": box, "iscrowd": "0"} for n, c in ROWS]
    document = {
        "images": [{"id": int(name), "file_name": f"{name}.png", **size} for name in NAMES],
        "categories": [{"id": 5 + index, "name": name} for index, name in enumerate([*CLASSES, "unused"])],
        "annotations": [*notes, notes[0] | {"iscrowd": 1}],
    }
    return put(path, json.dumps(document))


@form
def coco_file():
    save_scenes("d/train2017")
    put("d/val2017/000.png", FILES[5])
    return coco("d/annotations/instances_train2017.json", [11, 7, 32, 24])


@form
def coco_folder():
    save_scenes("d")
    coco("d/_annotations.coco.json", [11, 7, 32, 24])
    return "d"


@form
def coco_in_fractions():
    save_scenes("images")
    return coco("boxes.json", [11 / 70, 7 / 50, 32 / 70, 24 / 50])


@form
def coco_of_images_that_were_shrunk():
    save_scenes("images")
    return coco("boxes.json", [33, 21, 96, 72], scale=3)


def yolo(images, labels, line=f"{27 / 70:.4f} {19 / 50:.4f} {32 / 70:.4f} {24 / 50:.4f}"):
    save_scenes(images)
    for name, label in ROWS:
        put(f"{labels}/{name}.txt", f"{CLASSES.index(label)} {line}\n")


@form
def yolo_folder():
    yolo("d/images/train", "d/labels/train")
    put("d/data.yaml", "train: images/train\nnames:\n  0: moth\n  1: gu\u00eape\n")
    return "d"


@form
def yolo_split():
    yolo_folder()
    yolo("d/images/val", "d/labels/val")
    return "d/images/train"


@form
def yolo_settings_file_with_outlines():
    yolo("d/train/images", "d/train/labels", f"{11 / 70} {7 / 50} {43 / 70} {20 / 50} {20 / 70} {31 / 50}")
    return put("d/data.yaml", "names: [moth, gu\u00eape]\n")


@form
def yolo_beside_the_images():
    yolo("d", "d")
    put("d/classes.txt", "moth\ngu\u00eape\n")
    return "d"


@form
def yolo_in_a_zip_archive():
    return zipped(yolo_folder(), inside=True)


def voc(images, notes):
    save_scenes(images)
    edges = "".join(f"<{tag}>{at}</{tag}>" for tag, at in zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True))
    for name, label in ROWS:
        size = "<size><width>70</width><height>50</height></size>"
        thing = f"<object><name>{label}</name><bndbox>{edges}</bndbox><part><name>wing</name></part></object>"
        put(f"{notes}/{name}.xml", f"<annotation><filename>old.jpg</filename>{size}{thing}</annotation>")


@form
def voc_folder():
    voc("d/JPEGImages", "d/Annotations")
    save("d/SegmentationClass/{name}.png")
    return "d"


@form
def voc_beside_the_images():
    voc("d", "d")
    return "d"


@form
def clips_in_class_folders():
    av = pytest.importorskip("av")
    for index, label in enumerate(CLASSES):
        with av.open(put(f"d/{label}/clip.mov", b""), "w") as container:
            stream = container.add_stream("png", rate=1, width=32, height=24, pix_fmt="rgb24")
            for pixels in PIXELS[3 * index : 3 * index + 3]:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            container.mux(stream.encode())
    return "d"


def contents(items):
    return sorted((item.label, Original(item.source).picture(item.box).tobytes()) for item in items)


EXPECTED = sorted((label, pixels.tobytes()) for label, pixels in zip(LABELS, PIXELS, strict=True))
# Here only the labels' folder says that the images have boxes, and unlabelled images are taken whole.
WHOLE_WHEN_UNLABELLED = {"yolo_split", "yolo_beside_the_images", "voc_beside_the_images"}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_labelled_pixels(name, caplog):
    source = FORMS[name]()
    items = labelled_items(source, None)
    assert contents(items) == EXPECTED
    assert not caplog.records
    assert contents(pickle.loads(pickle.dumps(items))) == EXPECTED


@pytest.mark.parametrize("name", sorted(FORMS.keys() - WHOLE_WHEN_UNLABELLED))
def test_every_form_gives_the_same_pixels_to_classify(name):
    found = [Original(item.source).picture(item.box).tobytes() for item in items_of(FORMS[name]())]
    assert sorted(found) == sorted(pixels for _, pixels in EXPECTED)


@pytest.mark.parametrize("name", ["zip_archive", "parquet_with_bytes", "pandas_bytes", "hugging_face_data_set"])
def test_a_file_has_one_id_wherever_it_is_kept(name):
    ids = {Original(item.source).content_id() for item in labelled_items(FORMS[name](), None)}
    assert ids == {Original(content).content_id() for content in FILES}


def test_objects_in_memory_give_the_same_labelled_pixels():
    torch = pytest.importorskip("torch")
    batch = torch.from_numpy(PIXELS).permute(0, 3, 1, 2)
    for images in (
        FILES,
        [io.BytesIO(content) for content in FILES],
        [Image.fromarray(pixels) for pixels in PIXELS],
        PIXELS,
        batch,
        list(batch),
        (batch / 255).requires_grad_(),
    ):
        assert contents(labelled_items(images, LABELS)) == EXPECTED


@pytest.fixture(scope="module")
def from_files(fitted):
    return fitted.copy().fit(FILES, LABELS)


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_model(name, fitted, from_files):
    model = fitted.copy().fit(FORMS[name]())
    assert model.classes == dict.fromkeys(CLASSES, 3)
    for label, expected in from_files.bank.classes.items():
        np.testing.assert_array_equal(model.bank.classes[label].total, expected.total)
