// Answer with an exported model of any task, in a browser.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

// The model runs in a worker, so that the page stays alive meanwhile.
ort.env.wasm.proxy = true;

// Gives a function from an image file to its answer.
export async function load(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const session = await ort.InferenceSession.create(bytes.slice());
  const metadata = readMetadata(bytes);
  const labels = JSON.parse(metadata.labels);
  return async function classify(file) {
    // Phones store photos sideways, with a note of how to turn them.
    const photo = await createImageBitmap(file, { imageOrientation: "from-image" });
    try {
      // A model that looks for small defects has no `enough_pixels`, since it needs them all.
      const image = await tensorOf(photo, Number(metadata.enough_pixels ?? Infinity));
      return ANSWERS[metadata.task](await session.run({ image }), labels, photo);
    } finally {
      photo.close();
    }
  };
}

const placeOfHighest = (values) => values.reduce((best, value, index) => (value > values[best] ? index : best), 0);

const ANSWERS = {
  classify({ probabilities, unknown }, labels) {
    const best = placeOfHighest(probabilities.data);
    return { label: labels[best], confidence: probabilities.data[best], unknown: Boolean(unknown.data[0]) };
  },
  inspect({ defect, defect_score, defect_map }, _, { width, height }) {
    const [rows, columns] = defect_map.dims, worst = placeOfHighest(defect_map.data);
    const point = [((worst % columns) + 0.5) / columns * width, (Math.floor(worst / columns) + 0.5) / rows * height];
    const [label, worst_point] = defect.data[0] ? ["defect", point.map(Math.floor)] : ["good", null];
    return { label, defect_score: defect_score.data[0], worst_point };
  },
  "multi-label"({ probabilities, present }, labels) {
    const likeliestFirst = [...labels.keys()].sort((a, b) => probabilities.data[b] - probabilities.data[a]);
    return { labels: likeliestFirst.filter((index) => present.data[index]).map((index) => labels[index]) };
  },
};

// Gives a photo's RGB pixels, on white, shrunk to about `most` pixels if it has more.
async function tensorOf(photo, most) {
  const scale = Math.min(1, Math.sqrt(most / (photo.width * photo.height)));
  const [width, height] = [photo.width, photo.height].map((side) => Math.ceil(side * scale));
  const shrunk = await createImageBitmap(photo, { resizeWidth: width, resizeHeight: height, resizeQuality: "high" });
  const canvas = new OffscreenCanvas(width, height).getContext("2d");
  canvas.fillStyle = "white";
  canvas.fillRect(0, 0, width, height);
  canvas.drawImage(shrunk, 0, 0);
  shrunk.close();
  const rgba = canvas.getImageData(0, 0, width, height).data, rgb = new Uint8Array(3 * width * height);
  if (rgba[3] !== 255) throw new Error(`this browser can't draw ${width} x ${height} pixels`);
  for (let from = 0, to = 0; to < rgb.length; from++) if (from % 4 < 3) rgb[to++] = rgba[from];
  return new ort.Tensor("uint8", rgb, [height, width, 3]);
}

// onnxruntime-web doesn't expose a model's metadata, so this reads the file's top-level protobuf fields.
function readMetadata(bytes) {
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
  return Object.fromEntries(pairs);
}
