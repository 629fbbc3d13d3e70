"""The assembled graphs against timm's own networks."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

from classrep import ClassrepError
from classrep.features import presets
from classrep.features.cpu import CpuRunner
from classrep.features.graphs import graph_of
from classrep.features.space import IMAGENET_MEAN, IMAGENET_STD, FeatureSpace
from classrep.features.weights import weights_file


def pixels(size):
    return np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((size, size)))


def run(network, *, int8=False, threads=1, space=None):
    return CpuRunner(space or FeatureSpace.of(network), int8=int8).open(network, threads)([pixels(network.size)])[0]


def tensor(size):
    torch = pytest.importorskip("torch")
    return torch.tensor((pixels(size) / 255 - IMAGENET_MEAN) / IMAGENET_STD).float().permute(2, 0, 1)[None]


def unit(values):
    values = values.detach().numpy().ravel()
    return values / np.linalg.norm(values)


@pytest.mark.parametrize("size", [154, 224])
def test_dinov2_matches_timm(size):
    timm = pytest.importorskip("timm")
    reference = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=size).eval()
    if size < 224:
        for block in reference.blocks:
            block.attn.fused_attn, block.attn.scale = False, np.sqrt(np.log(122) / np.log(257)) / 8
    tokens, (early, late) = reference.forward_intermediates(tensor(size), indices=[2, 8], norm=True)
    expected = np.concatenate(
        list(map(unit, [tokens[:, 0], early.mean(dim=(2, 3)), late.mean(dim=(2, 3)), late.std(dim=(2, 3))]))
    )
    np.testing.assert_allclose(run(presets.dinov2_small(size, presets.ONLY_LOOK)), expected, atol=1e-4)


def test_mobilenet_matches_timm():
    timm = pytest.importorskip("timm")
    reference = timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True, num_classes=0).eval()
    np.testing.assert_allclose(run(presets.mobilenetv2(154))[:1280], unit(reference(tensor(154))), atol=1e-4)
    assert presets.mobilenetv2(154).parameters == sum(p.numel() for p in reference.parameters())


@pytest.mark.parametrize(
    "network", [presets.feature_space(name).backbones[-1] for name in ("default", "best")], ids=lambda n: n.name
)
def test_int8_stays_close_to_fp32_and_ignores_the_thread_count(network):
    exact, quick = run(network), run(network, int8=True)
    assert exact @ quick / (exact @ exact) > 0.97
    np.testing.assert_allclose(run(network, int8=True, threads=2), quick, atol=1e-6)


def test_one_graph_serves_both_sizes_of_dinov2():
    space = presets.feature_space("default")
    assert len(CpuRunner(space).graphs()) == 2
    for backbone in space.backbones[1:]:
        np.testing.assert_allclose(run(backbone, space=space), run(backbone), atol=1e-5)


def test_weights_come_from_a_named_folder_by_digest(tmp_path):
    (tmp_path / "other.safetensors").write_bytes(b"something else")
    with pytest.raises(ClassrepError, match=r"No \.safetensors file under .* timm/mobilenetv2"):
        weights_file(presets.MOBILENETV2, tmp_path)
    shutil.copy(weights_file(presets.MOBILENETV2), tmp_path / "renamed.safetensors")
    assert weights_file(presets.MOBILENETV2, tmp_path) == tmp_path / "renamed.safetensors"


def test_a_damaged_cached_graph_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("CLASSREP_CACHE_DIR", str(tmp_path))
    graph = graph_of([presets.mobilenetv2(64)], int8=False)
    (path,) = (tmp_path / "graphs").iterdir()
    path.write_bytes(graph[:5000] + bytes(100) + graph[5100:])
    assert graph_of([presets.mobilenetv2(64)], int8=False) == graph == path.read_bytes()


def test_a_feature_space_is_a_value():
    space = presets.feature_space("default")
    assert FeatureSpace.from_dict(space.to_dict(), {}) == space == presets.feature_space(["default"])
    assert len({presets.feature_space(name).digest for name in ("default", "fast", "best", "dinov2")}) == 4
    assert presets.feature_space(["fast", "dinov2"]).width == sum(
        presets.feature_space(name).width for name in ("fast", "dinov2")
    )


@pytest.mark.parametrize(("size", "message"), [(150, "Try 140 or 154"), (14_000, "Give 28 to"), (0, "Give 28 to")])
def test_a_wrong_size_is_explained(size, message):
    with pytest.raises(ClassrepError, match=message):
        presets.feature_space("default", size=size)
