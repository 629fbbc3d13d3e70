// Adding files to the pile, or as examples. They are labelled in one edit once all have arrived, so a cut
// connection leaves no half of a class.
import { ask, counted, element, number } from "./dom.js";
import { byFolder } from "./files.js";
import { button, dismiss, reporting, tell } from "./messages.js";
import { postFiles } from "./net.js";
import { choiceOf } from "./picker.js";
import { edit, refresh, poll, state, takesSets } from "./state.js";

const BATCH_FILES = 16, BATCH_BYTES = 16e6, NAMED = 3;
// Sorting puts images here that it gives no class, so these stay unlabelled.
const APART = ["_unknown", "_unsure", "_no-labels"];
let jobs = 0, running = 0;
addEventListener("beforeunload", (event) => running && event.preventDefault());

function* batches(files) {
  let batch = [], bytes = 0;
  for (const file of files) {
    if (batch.length && (batch.length === BATCH_FILES || bytes + file.size > BATCH_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(file);
    bytes += file.size;
  }
  if (batch.length) yield batch;
}

// Sends files, and gives each one's row. A file that is refused for its own sake gets an error, and the others still
// go. If the connection fails, this waits for the user to retry, and goes on from there.
async function send(files, sendBatch) {
  const rows = new Map(), topic = `upload ${jobs++}`;

  async function sendOrSplit(batch) {
    try {
      (await sendBatch(batch)).forEach((row, place) => rows.set(batch[place], row));
    } catch (error) {
      if (error.isPassing) {
        const text = `The upload stopped after ${number(rows.size)} of ${counted(files.length, "file")}. ${error.message}`;
        const isRetried = await new Promise((decide) => tell(text, { topic, isProblem: true, actions: { Retry: () => decide(true) }, onDismiss: decide }));
        if (!isRetried) throw new Error("The upload was given up. Add the same files again to finish it.");
        await sendOrSplit(batch);
      } else if (![413, 422].includes(error.status)) throw error;
      else if (batch.length === 1) rows.set(batch[0], { error: error.message });
      else for (const file of batch) await sendOrSplit([file]);
    }
  }

  running++;
  try {
    for (const batch of batches(files)) {
      tell(`Uploading: ${number(rows.size)} of ${counted(files.length, "file")}…`, { topic, stays: true });
      await sendOrSplit(batch);
    }
  } finally {
    running--;
    dismiss(topic);
  }
  const skipped = [...rows].filter(([, row]) => row.error).map(([file, row]) => `${file.name}: ${row.error.replace(/\.$/, "")}.`);
  const more = skipped.length > NAMED ? ` And ${number(skipped.length - NAMED)} more.` : "";
  if (skipped.length) tell(`Skipped ${skipped.slice(0, NAMED).join(" ")}${more}`, { topic: "skipped", isProblem: true });
  return rows;
}

// Without a pile, as for an inspection, examples go straight to the model and aren't kept.
async function teach(sets) {
  const added = [];
  for (const [{ name }, files] of sets) {
    const rows = await send(files, async (batch) => {
      const { skipped, added: count } = await postFiles("classes", batch, { label: name, move: true });
      return batch.map((file) => skipped.find((row) => row.path === file.name) ?? { isNew: count === batch.length - skipped.length });
    });
    added.push(...[...rows].filter(([, row]) => !row.error));
  }
  await refresh();
  const Undo = reporting(async () => {
    for (const batch of batches(added.map(([file]) => file))) await postFiles("forget", batch);
    await refresh();
    tell("Took those examples out again.");
  });
  const mayUndo = added.length && added.every(([, row]) => row.isNew);
  tell(`Added ${counted(added.length, "example")} of ${sets.map(([{ name }]) => name).join(", ")}.`, { actions: mayUndo ? { Undo } : {} });
  return added.length > 0;
}

// Asks whether dropped folders are classes. Gives pairs of a choice and its files, or null if the user cancels.
function askOfFolders(folders, files, choice) {
  const names = [...folders.keys()].filter((name) => !APART.includes(name)), shown = names.slice(0, 6).join(", ") + (names.length > 6 ? "…" : "");
  if (!names.length) return choice ? [[choice, files]] : [];
  return ask(names.length === 1 ? "Is this folder a class?" : `Are these ${names.length} folders classes?`, (finish) => [
    element("p", {}, shown),
    button("Yes, label each image by its folder", () => finish(names.map((name) => [choiceOf(name), folders.get(name)])), { className: "primary" }),
    button(choice ? `No, they are all ${choice.name}` : "No, add them unlabelled", () => finish(choice ? [[choice, files]] : [])),
  ]);
}

// Adds files, as examples of `choice` if there is one. Gives whether any was added.
export async function addFiles(files, choice) {
  if (!files.length) return false;
  const folders = state.info.has_pile && byFolder(files);
  const sets = folders ? await askOfFolders(folders, files, choice) : choice ? [[choice, files]] : [];
  if (!sets) return false;
  if (!state.info.has_pile) return teach(sets);
  const rows = await send(files, (batch) => postFiles("pile/uploads", batch));
  const idsOf = (some) => some.map((file) => rows.get(file).id).filter(Boolean);
  if (!idsOf(files).length) return false;
  if (!sets.length) {
    await poll();
    tell(`Added ${counted(idsOf(files).length, "image")} to the pile.`);
    return true;
  }
  const assignments = sets.map(([{ name }, own]) => ({ ids: idsOf(own), labels: [name], mode: takesSets() ? "add" : "set" }));
  const made = sets.filter(([each]) => each.isNew).map(([each]) => each.name);
  return reporting(() => edit("label", { assignments, new: made }).then(() => true))();
}
