"""Networks and devices that can't be used give a message, and no traceback."""

import pytest

from classrep import Classifier, ClassrepError, Settings, export_onnx
from classrep.features import builder


def test_an_export_too_large_for_a_protobuf(fitted, monkeypatch):
    monkeypatch.setattr(builder, "MAX_WEIGHT_BYTES", 1000)
    with pytest.raises(ClassrepError, match="one ONNX graph holds under 2 GiB"):
        export_onnx(fitted, head_only=True)


def test_a_network_too_large_for_a_protobuf(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(builder, "MAX_WEIGHT_BYTES", 1000)
    with pytest.raises(ClassrepError, match="one ONNX graph holds under 2 GiB"):
        Classifier(torch.nn.Sequential(torch.nn.Conv2d(3, 64, 3)), size=32)


def test_a_gpu_that_is_counted_but_cannot_be_used(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 64)
    with pytest.raises(ClassrepError, match=r"can't use the device cuda:63 \(.+\)\. Check the driver"):
        Classifier("fast", settings=Settings(device="cuda:63"))
