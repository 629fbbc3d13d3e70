// Classify with an exported model, in a browser.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

// onnxruntime-web doesn't expose a model's metadata, so this reads the file's top-level protobuf fields.
function readLabels(bytes) {
  const fields = function* (data, at = 0) {
    const number = () => {
      let value = 0, scale = 1, byte;
      do [byte, value, scale] = [data[at], value + (data[at++] & 127) * scale, scale * 128]; while (byte > 127);
      return value;
    };
    while (at < data.length) {
      const [tag, length] = [number(), number()];
      if (tag % 8 === 2) yield [tag >> 3, data.subarray(at, (at += length))];
    }
  };
  const entries = [...fields(bytes)].filter(([field]) => field === 14);
  const pairs = entries.map(([, entry]) => [...fields(entry)].map(([, text]) => new TextDecoder().decode(text)));
  return JSON.parse(Object.fromEntries(pairs).labels);
}

export async function load(url) {
  const bytes = new Uint8Array(await (await fetch(url)).arrayBuffer());
  const session = await ort.InferenceSession.create(bytes);
  const labels = readLabels(bytes);
  return async function classify(file) {
    // Phones store photos sideways, with a note of how to turn them.
    const bitmap = await createImageBitmap(file, { imageOrientation: "from-image" });
    const { width, height } = bitmap;
    const canvas = new OffscreenCanvas(width, height).getContext("2d");
    canvas.fillStyle = "white";
    canvas.fillRect(0, 0, width, height);
    canvas.drawImage(bitmap, 0, 0);
    const rgb = Uint8Array.from(canvas.getImageData(0, 0, width, height).data.filter((_, index) => index % 4 < 3));
    const { probabilities, unknown } = await session.run({ image: new ort.Tensor("uint8", rgb, [height, width, 3]) });
    const best = probabilities.data.indexOf(Math.max(...probabilities.data));
    return { label: labels[best], confidence: probabilities.data[best], unknown: Boolean(unknown.data[0]) };
  };
}
