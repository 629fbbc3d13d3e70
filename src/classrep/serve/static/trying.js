// Answers for images that aren't kept, unless the user makes one an example.
import { answerOf, overlayOf } from "./answer.js";
import { stopCamera } from "./camera.js";
import { byId, element, named } from "./dom.js";
import { chooseFiles } from "./files.js";
import { showImages } from "./grid.js";
import { button, reporting } from "./messages.js";
import { postFiles } from "./net.js";
import { pickClass } from "./picker.js";
import { hasClass, on, state } from "./state.js";
import { addFiles } from "./uploads.js";

const OFFERED = 3;

function card(file, found) {
  const shot = found.picture && element("div", { className: "shot" }, element("img", { src: found.picture, alt: "" }), overlayOf(found));
  const caption = element("figcaption", {}, ...answerOf(found), element("small", { className: "facts" }, file.name));
  if (state.info.editable && !found.error) caption.append(choices(file, found.answer));
  return element("figure", { className: "card" }, shot, caption);
}

function choices(file, answer) {
  const kept = element("small", {}, "Keep as an example of");
  const keep = async (choice) => choice && (await addFiles([file], choice)) && kept.replaceChildren("Now an example of ", element("b", {}, named(choice.name)));
  const likeliest = answer?.top?.map((each) => each.label) ?? answer?.labels ?? [];
  const names = state.info.has_pile ? likeliest.slice(0, OFFERED) : ["good", "defect"];
  const buttons = names.map((name) => button(named(name), () => keep({ name }), { value: name }));
  if (state.info.has_pile) buttons.push(button("Another or a new class…", async () => keep(await pickClass("What is this?"))));
  const similar = state.status?.counts.all > 0 && button("Find similar in the pile", () => showImages({ file }), { className: "quiet" });
  return element("div", { className: "choices" }, kept, element("div", { className: "chips" }, ...buttons), similar);
}

export async function tryFiles(files) {
  const cards = element("div");
  byId("results").prepend(cards);
  const left = [...files];
  // A retry goes on from the file that failed.
  await reporting(async () => {
    for (; left.length; left.shift()) {
      const found = await postFiles("look", [left[0]]).catch((error) => (error.status === 413 ? { error: error.message } : Promise.reject(error)));
      cards.append(card(left[0], found));
    }
  })();
}

on("status", () => {
  for (const each of byId("results").querySelectorAll("button[value]")) each.hidden = !hasClass(each.value);
});
byId("try-files").onclick = reporting(async () => tryFiles(await chooseFiles()));

export const trying = { hide: stopCamera };
