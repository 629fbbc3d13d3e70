"""Answer with an exported model of any task, and nothing of classrep: python classify.py model.onnx photo.jpg"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
labels = json.loads(metadata["labels"])


def answer(image):
    inputs = {"image": np.asarray(image)}
    if metadata["task"] == "inspect":
        defect, score, patches = session.run(["defect", "defect_score", "defect_map"], inputs)
        row, column = np.unravel_index(patches.argmax(), patches.shape)
        x, y = (column + 0.5) / patches.shape[1] * image.width, (row + 0.5) / patches.shape[0] * image.height
        worst = [int(x), int(y)] if defect[0] else None
        return {"label": "defect" if defect[0] else "good", "defect_score": float(score[0]), "worst_point": worst}
    if metadata["task"] == "multi-label":
        probabilities, present = session.run(["probabilities", "present"], inputs)
        return {"labels": [labels[index] for index in np.argsort(-probabilities) if present[index]]}
    probabilities, unknown = session.run(["probabilities", "unknown"], inputs)
    best = probabilities.argmax()
    return {"label": labels[best], "confidence": float(probabilities[best]), "unknown": bool(unknown[0])}


for path in sys.argv[2:]:
    try:
        # Phones store photos sideways, with a note of how to turn them.
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
    except OSError as error:
        print(json.dumps({"error": f"Can't read {path}: {error}"}))
        continue
    print(json.dumps(answer(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))))
