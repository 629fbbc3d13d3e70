"""Finding, tracing and cutting, against the source networks themselves."""

import threading
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn
from torchvision import models

from classrep import ClassrepError, Settings
from classrep.features.cpu import CpuRunner
from classrep.features.space import FeatureSpace
from classrep.parts import Part, Pick, Recipe, Source, extract_parts, find_parts, load_library, save_library
from classrep.parts.circuit import Node
from classrep.parts.extraction import outputs_of, whole_parts
from classrep.parts.networks import backbone_of
from classrep.parts.repair import correlations
from classrep.parts.sharing import share, share_and_mend
from classrep.parts.tracing import contributions

NETWORKS = {
    "alexnet": (models.alexnet, "features.9"),
    "vgg": (lambda: models.vgg11_bn().features[:18], "17"),
    "torchvision resnet": (models.resnet18, "layer3.0"),
    "resnet": (lambda: timm.create_model("resnet18.tv_in1k", pretrained=True), "layer3.0"),
    "mobilenet": (lambda: timm.create_model("mobilenetv2_100.ra_in1k", pretrained=True), "blocks.3.1.bn1"),
    "efficientnet": (lambda: timm.create_model("efficientnet_b0"), "blocks.3.1.bn1"),
}


def crops(count, seed):
    rng, photos = np.random.default_rng(seed), load_sample_images().images
    corners = rng.integers(0, [270, 480], (count, 2))
    views = (photos[index % 2][top : top + 150, left : left + 150] for index, (top, left) in enumerate(corners))
    return np.stack([Image.fromarray(view).resize((64, 64)) for view in views])


def hooked(source, layer, pixels):
    kept = []
    hook = source.module.get_submodule(layer).register_forward_hook(lambda _m, _i, output: kept.append(output.clone()))
    with torch.no_grad():
        source.module(source.origin.normalise(pixels))
    hook.remove()
    return kept[0]


@pytest.mark.parametrize("name", NETWORKS)
def test_unpruned_parts_equal_the_source_and_pruned_ones_are_smaller(name):
    torch.manual_seed(0)
    build, layer = NETWORKS[name]
    source, pixels = Source(build(), size=64), torch.from_numpy(crops(4, 1))
    if name != "vgg":
        assert [*source.circuit([source.part_layer])[1].values()] == [*source.circuit([layer])[1].values()]
    picks = [Pick("part", layer, (5, 2, 40))]
    (whole,) = extract_parts(source, picks, crops(4, 0), recipe=Recipe(budget=1))
    expected = hooked(source, layer, pixels)[:, [5, 2, 40]]
    torch.testing.assert_close(whole.maps(pixels), expected, atol=1e-4 * float(expected.max() + 1e-3), rtol=1e-3)

    (small,) = extract_parts(source, picks, crops(8, 0), recipe=Recipe(budget=0.015, steps=2))
    assert small.circuit.parameters <= 0.015 * source.origin.parameters < whole.circuit.parameters
    backbone = backbone_of(small.circuit, [small])
    peaks = CpuRunner(FeatureSpace.of(backbone)).open(backbone, 1)([pixels[0].numpy()])[0, :3]
    np.testing.assert_allclose(peaks, small.maps(pixels)[0, [1, 0, 2]].amax(dim=(1, 2)), rtol=1e-3, atol=1e-4)


def test_a_convolution_is_tapped_before_its_norm(source):
    pixels = torch.from_numpy(crops(2, 1))
    (part,) = whole_parts(source, [Pick("raw", "layer2.0.conv1", (3,))])[1]
    torch.testing.assert_close(
        part.maps(pixels), hooked(source, "layer2.0.conv1", pixels)[:, [3]], atol=1e-4, rtol=1e-4
    )


def test_contributions_are_equation_1():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 5, 3), nn.ReLU(), nn.Conv2d(5, 4, 3, stride=2, padding=1), nn.ReLU())
    circuit, _ = Source(network, size=32).circuit(["3"])
    images = torch.randn(2, 3, 32, 32)
    below = network[:2](images).detach().requires_grad_()
    (gradient,) = torch.autograd.grad(network[2:](below)[:, 2].sum(), below)
    found = contributions(circuit, circuit.run(images), circuit.by_name["2"], [2])[0]
    torch.testing.assert_close(found, (below * gradient).abs().sum(dim=(0, 2, 3)))


def test_the_papers_threshold_gives_simple_and_complex_parts():
    torch.manual_seed(0)
    source, picks = Source(models.alexnet(), size=64), [Pick("part", "features.9", (1, 2, 3))]
    simple, complex = (
        extract_parts(source, picks, crops(8, 0), recipe=Recipe("threshold", complex=flag))[0] for flag in (False, True)
    )
    assert len(simple.circuit.neurons("features.6")) < 384
    assert all(node.connections.all() for node, _, _ in simple.circuit.weighted())
    assert not complex.circuit.by_name["features.6"].connections.all()


def test_repair_raises_fidelity_on_unseen_images_and_keeps_connections_pruned(source):
    picks, pixels = [Pick("part", "layer3.0", tuple(range(16)))], torch.from_numpy(crops(24, 1))
    expected = hooked(source, "layer3.0", pixels)[:, :16]
    before, after = (
        extract_parts(source, picks, crops(48, 0), recipe=Recipe(complex=True, steps=n))[0] for n in (0, 80)
    )
    fidelity = [float(correlations(part.maps(pixels), expected).mean()) for part in (before, after)]
    assert fidelity[1] > max(fidelity[0], 0.8)
    assert after.fidelity == pytest.approx(fidelity[1], abs=0.1)
    assert all(
        a.connections.equal(b.connections)
        for (a, *_), (b, *_) in zip(*(p.circuit.weighted() for p in (before, after)), strict=True)
    )
    assert not after.circuit.by_name["layer2.0.conv1"].connections.all()


def test_parts_share_their_layers_exactly_and_branch_at_different_depths(source):
    picks = [Pick("edge", "layer2.0", (1, 2)), Pick("wheel", "layer3.0", (7, 9)), Pick("door", "layer3.0", (9, 30))]
    parts, pixels = extract_parts(source, picks, crops(8, 0), recipe=Recipe(steps=2)), torch.from_numpy(crops(2, 1))
    circuit = share(parts)
    assert circuit.parameters < 0.6 * sum(part.circuit.parameters for part in parts)
    assert len(outputs_of(parts)) == 2
    for part in parts:
        torch.testing.assert_close(Part(part.pick, part.origin, circuit, part.node).maps(pixels), part.maps(pixels))


def test_parts_that_were_cut_separately_are_mended_when_shared(source):
    parts = [
        extract_parts(
            source,
            [Pick(f"p{first}", "layer2.0", (first, first + 1))],
            crops(24, first),
            recipe=Recipe(budget=0.015, steps=0),
        )[0]
        for first in (0, 50)
    ]
    pixels = torch.from_numpy(crops(16, 1))
    circuits = share(parts), share_and_mend(parts, torch.from_numpy(crops(24, 2)), Recipe(steps=60))
    joined, mended = (
        min(correlations(Part(p.pick, p.origin, circuit, p.node).maps(pixels), p.maps(pixels)).mean() for p in parts)
        for circuit in circuits
    )
    assert mended > max(joined, 0.8)


def test_an_unsupported_layer_is_named_only_when_it_is_needed():
    network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.GroupNorm(2, 8), nn.Conv2d(8, 8, 3), nn.ReLU())
    source = Source(network, size=32)
    assert whole_parts(source, [Pick("early", "1", (0,))])[0].parameters == 8 * 28
    for call in (lambda: source.circuit(["4"]), lambda: source.part_layer):
        with pytest.raises(ClassrepError, match=r"layer 2 \(GroupNorm\) isn't supported"):
            call()
    with pytest.raises(ClassrepError, match="no neuron 8"):
        whole_parts(source, [Pick("early", "1", (8,))])


def test_a_network_that_cannot_be_copied_faithfully_is_refused():
    class Overwriting(nn.Module):
        def __init__(self, inplace):
            super().__init__()
            self.conv, self.act, self.end = nn.Conv2d(3, 4, 3), nn.ReLU(inplace), nn.Sigmoid()

        def forward(self, images):
            maps = self.conv(images)
            return self.end(self.act(maps) + maps)

    assert Source(Overwriting(False), size=32).circuit(["end"])[0].parameters == 4 * 28
    with pytest.raises(ClassrepError, match="up to end gives other values"):
        Source(Overwriting(True), size=32).circuit(["end"])
    with pytest.raises(ClassrepError, match="fails on an RGB image of 32 px"):
        Source(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(9, 2)), size=32)


def test_a_pick_takes_numpy_integers_and_refuses_other_values():
    assert [(type(neuron), neuron) for neuron in Pick("a", "b", np.array([7, 2, 7])).neurons] == [(int, 7), (int, 2)]
    for fields in (("a", "b", [1.5]), ("a", "b", [[1]]), ("a", "b", []), (3, "b", [1]), ("a", None, [1])):
        with pytest.raises(ClassrepError, match="The part"):
            Pick(*fields)


def test_threads_share_whole_batches_and_give_the_same_parts(monkeypatch):
    """PyTorch's own threads spin while they wait for one another, which is ruinous on a busy machine."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 32, 4, 4), nn.ReLU(), nn.Conv2d(32, 32, 3, 2), nn.ReLU()]
    source, picks = Source(nn.Sequential(*layers), size=32), [Pick("part", "3", tuple(range(8)))]
    seen, run, before = set(), Node.__call__, torch.get_num_threads()

    def watched(node, *inputs):
        seen.add((threading.get_ident(), torch.get_num_threads()))
        return run(node, *inputs)

    with monkeypatch.context() as patch:
        patch.setattr(Node, "__call__", watched)
        unrepaired, alone, shared = (
            extract_parts(
                source, picks, crops(24, 0), recipe=Recipe(budget=0.2, steps=steps), settings=Settings(threads=threads)
            )[0]
            for steps, threads in ((0, 1), (20, 1), (20, 3))
        )
    assert len(seen) > 2
    assert {threads for _, threads in seen} == {1}
    assert torch.get_num_threads() == before
    start, one, three = (part.circuit.by_name["2"].weight for part in (unrepaired, alone, shared))
    # Sums in another order round differently, but that is small beside what the repair changes.
    assert (three - one).norm() < 0.1 * (one - start).norm()


def test_found_neurons_are_selective_and_distinct(source, shapes):
    picks = find_parts(source, shapes / "train", others=shapes / "later", neurons=8)
    neurons = [neuron for pick in picks for neuron in pick.neurons]
    assert len(set(neurons)) == len(neurons) == 24
    assert {pick.donor for pick in picks} == {"house", "star", "target"}
    for pick, part in zip(picks, whole_parts(source, picks)[1], strict=True):
        own, other = (
            part.maps(torch.tensor(np.stack([Image.open(path).resize((64, 64)) for path in folder.iterdir()])))
            for folder in (shapes / "test" / pick.donor, shapes / "later/face")
        )
        assert own.amax(dim=(2, 3)).mean() > other.amax(dim=(2, 3)).mean()


def test_a_library_loads_without_its_source(parts, tmp_path):
    save_library(parts, tmp_path)
    pixels = torch.from_numpy(crops(2, 1))
    for loaded, part in zip(load_library(tmp_path), sorted(parts, key=lambda part: part.name), strict=True):
        assert (loaded.pick, loaded.origin, loaded.fidelity) == (part.pick, part.origin, part.fidelity)
        torch.testing.assert_close(loaded.maps(pixels), part.maps(pixels))
    with pytest.raises(ClassrepError, match="force=True"):
        save_library(parts, tmp_path)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[1].glob("fixtures/*/*.part")), ids=lambda path: path.name
)
def test_parts_of_every_format_version_open_whole(path, source):
    part, pixels = Part.load(path), torch.from_numpy(crops(16, 1))
    assert correlations(part.maps(pixels), hooked(source, part.pick.layer, pixels)[:, part.pick.neurons]).mean() > 0.6
