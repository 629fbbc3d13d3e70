// What the work ends with: sorted folders, a table, or the model.
import { ask, byId, counted, element, named, number, redraw } from "./dom.js";
import { button, dismiss, reporting, tell } from "./messages.js";
import { download, get, post } from "./net.js";
import { classes, finishEdit, isReading, on, state, takesSets } from "./state.js";

function slow(id, doing, action) {
  byId(id).onclick = reporting(async () => {
    if (byId(id).ariaBusy === "true") return;
    byId(id).ariaBusy = true;
    tell(doing, { topic: id, stays: true });
    try {
      await action();
    } finally {
      byId(id).ariaBusy = false;
      dismiss(id);
    }
  });
}

async function sort(link) {
  const { counts, written, skipped } = await post(`pile/sort?link=${link}`);
  byId("sorted").replaceChildren(...counts.map(([folder, count]) => element("li", {}, named(folder), element("small", {}, number(count)))));
  const lost = skipped ? ` ${counted(skipped, "image")} could no longer be read.` : "";
  tell(`Sorted into ${state.status.sorted_folder}: ${counted(written, link ? "new link" : "new file")}.${lost}`, { isProblem: skipped > 0 });
}

slow("sort", "Copying…", () => sort(false));
slow("sort-links", "Linking…", () => sort(true));
slow("get-zip", "Packing the folders…", () => download("pile/sorted.zip", "sorted.zip"));
slow("get-csv", "Preparing the table…", () => download("pile/answers.csv", "answers.csv"));
slow("get-model", "Preparing the model…", () => download("model", "model.crl"));
slow("get-onnx", "Exporting…", () => download("model.onnx", "model.onnx"));

byId("delete-uploads").onclick = reporting(async () => {
  const isSure = await ask(`Delete ${counted(state.status.uploads, "uploaded image")}?`, (finish) => [
    element("p", {}, "This can't be undone. The model keeps what it has learnt from them."),
    button("Delete them", () => finish(true), { className: "danger" }),
  ]);
  if (isSure) finishEdit(await get("pile/uploads", { method: "DELETE" }));
});

on("status", () => {
  const hasClasses = classes().some((each) => each.examples);
  byId("get-model").disabled = byId("get-onnx").disabled = !hasClasses;
  if (!state.status) return;
  const { sorted_folder, counts, uploads, skipped, some_skipped } = state.status;
  const apart = takesSets() ? 0 : counts.unsure + counts.unknown, where = sorted_folder ? ` in ${sorted_folder}` : "";
  const wait = isReading() ? "Wait until all the images have been read." : !hasClasses || !counts.all ? "Label some images first." : "";
  const note = `A folder for each class${where}. ${apart ? `The ${counted(apart, "unsure or unknown image")} will be kept apart. ` : ""}Your own files stay as they are.`;
  byId("sort-note").textContent = wait || note;
  for (const id of ["sort", "sort-links", "get-zip", "get-csv"]) byId(id).disabled = Boolean(wait);
  byId("sort").hidden = byId("sort-links").hidden = !sorted_folder;
  byId("get-zip").hidden = Boolean(sorted_folder);
  byId("uploads").hidden = !uploads;
  byId("uploads").querySelector("p").textContent = `The service keeps ${counted(uploads, "uploaded image")} beside the model, so that you can go on later.`;
  byId("skipped").hidden = !skipped;
  byId("skipped").firstChild.textContent = `${counted(skipped, "file")} couldn't be read${skipped > some_skipped.length ? ". The table lists them all" : ""}`;
  redraw(byId("skipped").lastChild, skipped, () => some_skipped.map(([name, cause]) => element("li", {}, named(name), `: ${cause}`)));
});
