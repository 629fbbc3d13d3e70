// Files from the user's machine: chosen, or dropped with their folders.
import { element } from "./dom.js";
import { reporting } from "./messages.js";

// Gives the files, or none if the user cancels.
export function chooseFiles() {
  return new Promise((resolve) => {
    const input = element("input", { type: "file", multiple: true });
    input.onchange = input.oncancel = () => resolve([...input.files]);
    input.click();
  });
}

// Gives the files under an entry, without hidden ones. Each has `folders`, the names of those that it was dropped in.
async function filesOf(entry, folders = []) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [Object.assign(await new Promise((found, failed) => entry.file(found, failed)), { folders })];
  const reader = entry.createReader(), files = [];
  for (let some; (some = await new Promise((found, failed) => reader.readEntries(found, failed))).length; ) {
    for (const inner of some) files.push(await filesOf(inner, [...folders, entry.name]));
  }
  return files.flat();
}

// Gives the files by class folder, which are the first folders that tell them apart; null if there aren't two.
export function byFolder(files) {
  for (let depth = 0; files.some((file) => file.folders?.[depth]); depth++) {
    const found = Map.groupBy(files.filter((file) => file.folders?.[depth]), (file) => file.folders[depth]);
    if (found.size > 1) return found;
  }
  return null;
}

export function acceptDrops(zone, use) {
  zone.ondragover = (event) => {
    event.preventDefault();
    event.stopPropagation();
    zone.classList.add("over");
  };
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    event.preventDefault();
    event.stopPropagation();
    for (const each of document.querySelectorAll(".over")) each.classList.remove("over");
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const found = dropped.map((item) => (item.webkitGetAsEntry() ? filesOf(item.webkitGetAsEntry()) : [item.getAsFile()]));
    if (found.length) reporting(async () => use((await Promise.all(found)).flat()))();
  };
}
