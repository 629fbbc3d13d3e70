"""timm networks and modules as backbones, and the PyTorch runner."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import classrep
from classrep import Classifier, ClassrepError, Settings, feature_space
from classrep.features.cpu import CpuRunner
from classrep.features.embedder import Embedder
from classrep.features.space import IMAGENET_MEAN, IMAGENET_STD

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")

from safetensors.torch import save_file  # noqa: E402

from classrep.features.torch_runner import TorchRunner  # noqa: E402


def photo(size):
    return np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((size, size)))


def layer_output(network, layer, size, mean=IMAGENET_MEAN, std=IMAGENET_STD):
    kept = []
    hook = network.get_submodule(layer).register_forward_hook(lambda _m, _i, output: kept.append(output.clone()))
    with torch.no_grad():
        network.eval()(torch.tensor((photo(size) / 255 - mean) / std).float().permute(2, 0, 1)[None])
    hook.remove()
    return kept[0]


def cosine(one, other):
    one, other = np.ravel(one), np.ravel(other)
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.fixture
def small():
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(
        nn.Conv2d(3, 8, 5, 4), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Conv2d(8, 6, 3, 2), nn.Flatten()
    )


def test_paper_is_timms_conv2d_94():
    network = timm.create_model("inception_v3.tv_in1k", pretrained=True)
    expected = layer_output(network, "Mixed_7c.branch_pool.conv", 299, 0.5, 0.5)
    model = Classifier("paper")
    assert (model.head, model.space.width) == ("cosine", 12288)
    # Features are rounded to fp16.
    np.testing.assert_allclose(model.embed(photo(299)).features, expected.flatten(1), rtol=2e-3, atol=2e-3)
    compact = classrep.embed(photo(299), backbone="paper-compact", settings=Settings(device="torch-cpu")).features
    np.testing.assert_allclose(compact, torch.nn.functional.avg_pool2d(expected, 2).flatten(1), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
@pytest.mark.parametrize(("pool", "window"), [("avg", None), ("min", None), ("none", None), ("avg", 2), ("max", 2)])
def test_a_module_is_tapped_before_an_in_place_activation_and_pooled(small, device, pool, window):
    maps = layer_output(small, "1", 64)
    reduce = {"avg": torch.mean, "max": torch.amax, "min": torch.amin, "none": lambda values, _: values}[pool]
    expected = reduce(maps.unfold(2, 2, 2).unfold(3, 2, 2), (4, 5)) if window else reduce(maps, (2, 3))
    options = {"size": 64, "layer": "1", "pool": pool, "window": window, "settings": Settings(device=device)}
    assert cosine(classrep.embed(photo(64), backbone=small, **options).features, expected.numpy()) > 0.99999


def test_a_module_is_left_as_it_was_and_its_model_needs_no_torch(small, shapes, tmp_path):
    small.train()
    model = Classifier(small, size=64, layer="2", pool="max", window=2).fit(shapes / "train")
    assert small[1].training
    assert not any(module._forward_hooks for module in small.modules())
    assert model.space == feature_space(small, size=64, layer="2", pool="max", window=2)
    model.save(tmp_path / "m.crl")
    assert b"site-packages" not in (tmp_path / "m.crl").read_bytes()
    script = "import sys; sys.modules['torch'] = None; from classrep.cli import main; main()"
    command = [sys.executable, "-c", script, "predict", tmp_path / "m.crl", shapes / "test", "--format", "jsonl"]
    rows = map(json.loads, subprocess.check_output(command).splitlines())
    assert [row["label"] for row in rows] == [p.label for p in model.predict(shapes / "test")]


@pytest.mark.parametrize(
    ("name", "layer", "shape"),
    [("resnet101", "layer4.2.conv3", (2048, 7, 7)), ("vgg19", "features.34", (512, 14, 14))],
)
def test_the_papers_other_networks_have_its_shapes(name, layer, shape):
    from classrep.features.timm_modules import list_layers

    assert list_layers(name)[1][layer] == shape


def test_seeded_weights_from_a_folder_give_wide_features_for_either_head(shapes, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("resnet101.tv_in1k", zero_init_last=True)
    save_file(network.state_dict(), tmp_path / "resnet101.safetensors")
    settings = Settings(weights=tmp_path, device="torch-cpu")
    model = Classifier("resnet101.tv_in1k", layer="layer4.2.conv3", pool="none", settings=settings)
    assert model.space.width == 100_352
    assert cosine(model.embed(photo(224)).features, layer_output(network, "layer4.2.conv3", 224).numpy()) > 0.9999
    model.fit(shapes / "test")
    for head in ("whitened", "cosine"):
        other = Classifier(model.space, head=head, settings=settings).merge(model)
        assert other.evaluate(shapes / "test").top1 > 0.7
        assert sum(factor.nbytes for factor in other.fitted.heads[0].factors) <= 12 * 100_352 * 4


def test_a_timm_name_is_pinned_and_a_transformer_gives_its_grid(cli):
    (network,) = feature_space("resnet18", layer="layer3", pool="max").backbones
    assert (network.name, len(network.weights.revision), network.taps[0].width) == ("resnet18.a1_in1k", 40, 256)
    layers = json.loads(cli("layers", "vit_small_patch14_dinov2", "--size", 56, "--json").stdout)
    assert (layers["blocks.3"], layers["blocks.3:class"], layers["output"]) == ([384, 4, 4], [384, 1, 1], [384, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "resnet18x"}, "no backbone 'resnet18x'.*resnet18"),
        ({"backbone": "resnet18", "layer": "layer9"}, "no layer 'layer9'. The closest names are: layer"),
        ({"backbone": "resnet18", "pool": "median"}, "avg, max, min, std, none"),
        ({"backbone": "resnet18", "window": 9}, "7 x 7"),
        ({"backbone": "default", "layer": "x"}, "name a timm network"),
        ({"backbone": 3}, "isn't a backbone"),
    ],
)
def test_wrong_choices_list_the_right_ones(options, message):
    with pytest.raises(ClassrepError, match=message):
        feature_space(**options)


def test_the_torch_runner_takes_the_cascade_in_batches(shapes):
    model, images = Classifier.from_folder(shapes / "train"), [shapes / "test", shapes / "later/face/0.png"]
    in_torch = model.with_embedder(Embedder(model.space, Settings(cache=False, device="torch-cpu")))
    in_fp32 = model.with_embedder(Embedder(model.space, Settings(cache=False), CpuRunner(model.space, int8=False)))
    for ours, expected in zip(in_torch.predict(images), in_fp32.predict(images), strict=True):
        assert (ours.label, ours.unknown) == (expected.label, expected.unknown)
        assert ours.top[0].score == pytest.approx(expected.top[0].score, abs=2e-3)
    assert ours.unknown


@pytest.mark.parametrize(("half", "tolerance"), [(False, 1e-4), (True, 2e-2)])
def test_the_torch_runner_gives_the_same_features(half, tolerance):
    space = feature_space("default", size=56)
    for backbone in space.backbones:
        image = photo(backbone.size)
        batch = TorchRunner(space, "cpu", half=half).open(backbone, 1)([image, image[::-1]])
        np.testing.assert_allclose(batch[:1], CpuRunner(space, int8=False).open(backbone, 1)([image]), atol=tolerance)


def test_a_model_from_the_torch_runner_works_on_the_default_one(model, shapes):
    images = [*sorted((shapes / "train").glob("*/*")), b"junk"]
    other = Classifier("fast", settings=Settings(device="torch-cpu"))
    other.fit(images, [path.parent.name for path in images[:-1]] + ["star"])
    assert (other.classes, len(other.last_change.skipped)) == (model.classes, 1)
    assert Classifier("fast").merge(other).evaluate(shapes / "test").top1 == 1


def test_a_missing_device_is_an_error():
    with pytest.raises(ClassrepError, match="no device cuda:63"):
        Classifier(settings=Settings(device="cuda:63"))
