"""Classify with an exported model and nothing of classrep: python classify.py model.onnx photo.jpg"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
for path in sys.argv[2:]:
    # Phones store photos sideways, with a note of how to turn them.
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    probabilities, unknown = session.run(["probabilities", "unknown"], {"image": np.asarray(image)})
    best = probabilities.argmax()
    print(json.dumps({"label": labels[best], "confidence": float(probabilities[best]), "unknown": bool(unknown[0])}))
