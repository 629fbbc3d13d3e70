// What a view says when it has no images to show.
import { element, redraw } from "./dom.js";
import { chooseFiles } from "./files.js";
import { button } from "./messages.js";
import { isReading, state } from "./state.js";
import { addFiles } from "./uploads.js";

// `otherwise` gives a heading and what follows it, for a pile that has been read and isn't empty.
export function explainEmpty(place, isEmpty, otherwise) {
  place.hidden = !isEmpty;
  if (!isEmpty) return;
  const [heading, ...rest] = isReading() ? ["Reading the images…", "The first ones will show in a moment."] : state.status.counts.all ? otherwise() : start();
  redraw(place, heading, () => [element("h2", {}, heading), ...rest.map((each) => (typeof each === "string" ? element("p", {}, each) : each))]);
}

const start = () => [
  "Drop a pile of images here",
  "They needn't be sorted. You name a few groups of like images, and the model sorts the rest. Folders of classes work too.",
  button("Choose images", async () => addFiles(await chooseFiles()), { className: "primary" }),
  "They are kept beside the model until you delete them, under Finish.",
];

export const linkTo = (view, text) => element("a", { href: `#${view}`, className: "button primary" }, text);
