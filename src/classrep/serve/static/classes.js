// The list of classes, with what can be done to each.
import { ask, byId, counted, element, named, number, redraw } from "./dom.js";
import { acceptDrops, chooseFiles } from "./files.js";
import { showImages } from "./grid.js";
import { button, reporting } from "./messages.js";
import { get } from "./net.js";
import { KEYS, keyOf, loosely, pickClass, setKey } from "./picker.js";
import { classes, edit, on, state } from "./state.js";
import { addFiles } from "./uploads.js";

const SEARCH_FROM = 8, MOST_LISTED = 300;
const rows = new Map();

export function showSide(isShown) {
  byId("side").classList.toggle("open", isShown);
  byId("show-classes").ariaExpanded = isShown;
}

async function manage(name) {
  const act = await ask(name, (finish) => {
    const text = element("input", { value: name, ariaLabel: "Name", maxLength: 200, required: true, dir: "auto" });
    const renaming = element("form", { className: "row" }, text, element("button", {}, "Rename"));
    renaming.onsubmit = (event) => (event.preventDefault(), finish(() => edit("rename", { name, to: text.value })));
    const key = element("select", { ariaLabel: "Number key" }, new Option("none", ""), ...KEYS.map((each) => new Option(each)));
    Object.assign(key, { value: keyOf(name) ?? "", onchange: () => (setKey(name, key.value), draw()) });
    key.firstChild.disabled = true;
    return [
      renaming,
      element("label", { className: "row" }, "Number key", key),
      button("Merge into another class…", () => finish(() => merge(name))),
      button("Remove the class", () => finish(() => edit("remove", { name })), { className: "danger" }),
    ];
  });
  await act?.();
}

async function merge(name) {
  const other = await pickClass(`Merge ${name} into`, { except: name, mayBeNew: false });
  if (other) await edit("rename", { name, to: other.name, merge: true });
}

function classRow(name) {
  const { has_pile, editable } = state.info, [key, counts] = [element("kbd"), element("small")];
  const show = () => (showSide(false), showImages({ label: name }));
  const face = has_pile ? button([key, named(name), counts], show) : element("span", {}, named(name), counts);
  const row = element("li", {}, Object.assign(face, { className: "name" }));
  if (editable) {
    const add = async () => addFiles(await chooseFiles(), { name });
    row.append(button("+", add, { className: "quiet", ariaLabel: `Add images to ${name}`, title: "Add images, or drop them here" }));
    acceptDrops(row, (files) => addFiles(files, { name }));
  }
  if (has_pile) row.append(button("⋯", () => manage(name), { className: "quiet", ariaLabel: `Edit ${name}`, title: "Rename, merge or remove" }));
  row.update = ({ examples, labelled, guessed }) => {
    key.textContent = keyOf(name) ?? "";
    counts.replaceChildren(...(has_pile ? [element("b", {}, number(labelled)), guessed ? ` +${number(guessed)}` : ""] : [number(examples)]));
    if (has_pile) face.title = `${name}: ${number(labelled)} labelled here and ${number(guessed)} guessed. The model has ${counted(examples, "example")}.`;
  };
  return row;
}

function draw() {
  const text = loosely(byId("class-search").value), all = classes();
  const found = all.filter(({ name }) => loosely(name).includes(text)), shown = found.slice(0, MOST_LISTED);
  for (const each of shown) {
    if (!rows.has(each.name)) rows.set(each.name, classRow(each.name));
    rows.get(each.name).update(each);
  }
  const note = !all.length ? "None yet." : !found.length ? "No class has that name." : found.length > shown.length && "Search to see the others.";
  redraw(byId("classes"), [shown.map(({ name }) => name), note], () => [...shown.map(({ name }) => rows.get(name)), note && element("li", { className: "note" }, note)]);
  byId("class-search").hidden = all.length < SEARCH_FROM && !text;
}

const listRemoved = reporting(async () => {
  if (!byId("removed").open) return;
  const rows = (await get("pile/removed")).map(({ number: kept, classes: counts }) => {
    const names = counts.map(([name]) => name).join(", "), images = counts.reduce((sum, [, count]) => sum + count, 0);
    const restore = button("Restore", () => edit("restore", { number: kept }), { ariaLabel: `Restore ${names}` });
    return element("li", {}, element("span", { className: "name" }, named(names), element("small", {}, number(images))), restore);
  });
  byId("removed").querySelector("ul").replaceChildren(...(rows.length ? rows : [element("li", { className: "note" }, "None.")]));
});

on("status", draw);
on("edited", listRemoved);
byId("removed").ontoggle = listRemoved;
byId("class-search").oninput = draw;
byId("show-classes").onclick = () => showSide(!byId("side").classList.contains("open"));
byId("new-class").onclick = reporting(async () => {
  const choice = await pickClass("Name a class, and then choose its images", { onlyNew: true });
  if (choice) await addFiles(await chooseFiles(), choice);
});
