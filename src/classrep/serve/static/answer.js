// Shows the answer for an image from outside the pile, whatever the model's task.
import { element, named, percent } from "./dom.js";

const RANKED = 3;

function ranking(pairs) {
  const row = ([name, chance]) => element("div", {}, named(name), element("progress", { value: chance }), element("small", {}, percent(chance)));
  return element("div", { className: "ranking" }, ...pairs.filter(([, chance]) => chance !== null).map(row));
}

export function answerOf({ answer, error }) {
  if (error) return [element("span", { className: "bad" }, `Unreadable: ${error}`)];
  if (!answer) return [element("span", { className: "facts" }, "The model has no classes yet.")];
  if (answer.regions) {
    const score = element("small", {}, ` score ${answer.defect_score.toFixed(2)}, limit 1`);
    return [element("span", {}, element("b", { className: answer.label === "good" ? "good" : "bad" }, answer.label), score)];
  }
  if (answer.labels) {
    const likeliest = Object.entries(answer.probabilities).sort((a, b) => b[1] - a[1]);
    return [element("b", {}, named(answer.labels.join(", ") || "No label")), ranking(likeliest.slice(0, Math.max(RANKED, answer.labels.length)))];
  }
  if (answer.unknown) return [element("span", {}, element("b", { className: "bad" }, "Unknown"), " · closest: ", named(answer.label))];
  return [element("b", {}, named(answer.label)), ranking(answer.top.slice(0, RANKED).map((each) => [each.label, each.confidence]))];
}

// Gives a layer that covers the picture, with an inspection's heat and boxes. The scale is the same for every image.
export function overlayOf({ heat, size, answer }) {
  const layer = element("div", { className: "overlay" });
  if (!heat) return layer;
  const canvas = element("canvas", { width: heat[0].length, height: heat.length }), pixels = new ImageData(canvas.width, canvas.height);
  heat.flat().forEach((value, place) => {
    const level = Math.max(0, Math.min(1, value));
    pixels.data.set([255, 220 * (1 - level), 0, 170 * level], 4 * place);
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  const [across, down] = size.map((side) => (pixels) => `${(100 * pixels) / side}%`);
  layer.append(canvas);
  for (const [left, top, right, bottom] of answer.regions) {
    const box = layer.appendChild(element("div", { className: "region" }));
    Object.assign(box.style, { left: across(left), top: down(top), width: across(right - left), height: down(bottom - top) });
  }
  return layer;
}
