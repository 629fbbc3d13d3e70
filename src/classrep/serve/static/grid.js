// Every image, with filters and a selection. The list changes only when the user acts, so nothing moves under a click.
import { byId, counted, element, named, number, redraw } from "./dom.js";
import { explainEmpty } from "./empty.js";
import { button, reporting } from "./messages.js";
import { get, post, postFiles } from "./net.js";
import { pickClass } from "./picker.js";
import { Scroller } from "./scroller.js";
import { hasClass, label, on, state, takesSets } from "./state.js";
import { thumbnail, tile } from "./tiles.js";
import { view, viewer } from "./viewer.js";

const KINDS = { all: "All", unsure: "Unsure", unknown: "Unknown", labelled: "Labelled", unlabelled: "Unlabelled" };
const LOOK_EVERY_MS = 1500, MOST_TOGGLED = 2000;
// `like` is an image's id, and `file` an image from outside the pile.
let filter = { show: "all" }, selected = new Set(), anchor = null, cursor = null, requests = 0, lookTimer = null;

const scroller = new Scroller(byId("scroller"), byId("grid"), gridTile, drawSelection);
const isShown = () => !byId("images-view").hidden;
const placeOf = (id) => scroller.ids.indexOf(id);
const open = (id) => view(scroller.ids, id, (last) => (scroller.reveal(placeOf((cursor = last))), load()));

function gridTile(id) {
  const node = Object.assign(tile(id, { onZoom: () => open(id) }), { role: "option", ondblclick: () => open(id) });
  node.onclick = ({ shiftKey }) => {
    if (shiftKey && anchor) for (const each of between(anchor, id)) selected.add(each);
    else if (!selected.delete((anchor = id))) selected.add(id);
    cursor = id;
    drawSelection();
  };
  return node;
}

function between(one, other) {
  const [first, last] = [placeOf(one), placeOf(other)].sort((a, b) => a - b);
  return first < 0 ? [other] : scroller.ids.slice(first, last + 1);
}

function select(ids) {
  selected = new Set(ids);
  drawSelection();
}

function drawSelection() {
  for (const [id, node] of scroller.nodes) node.ariaSelected = selected.has(id);
  byId("selected").textContent = selected.size ? `${number(selected.size)} selected` : counted(scroller.ids.length, "image");
  for (const each of byId("selection").querySelectorAll("[data-selection]")) each.hidden = !selected.size;
  byId("like-selected").hidden = selected.size !== 1;
  byId("select-all").hidden = selected.size > 0 || !scroller.ids.length;
}

function fetchList() {
  const { file, ...rest } = filter, query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value));
  return file ? postFiles(`pile/like?${query}`, [file]) : get(`pile/images?${query}`);
}

const load = reporting(async () => {
  if (!isShown() || viewer.isOpen) return;
  const request = ++requests, ids = await fetchList();
  if (request !== requests) return;
  const listed = new Set(ids);
  selected = new Set([...selected].filter((id) => listed.has(id)));
  byId("refresh").hidden = true;
  scroller.show(ids);
  explainEmpty(byId("no-images"), !ids.length, () => ["No image fits these filters"]);
});

// Offers the new list when the model's answers have changed it. One that only grows at its end is shown at once.
async function lookForChanges() {
  lookTimer = null;
  if (!isShown() || filter.file) return;
  const request = requests, ids = await fetchList().catch(() => null);
  if (!ids || request !== requests) return;
  const keepsPlaces = scroller.ids.every((id, place) => id === ids[place]);
  if (keepsPlaces && (ids.length > scroller.ids.length || !ids.length)) load();
  else byId("refresh").hidden = keepsPlaces;
}

function narrow(change) {
  filter = { ...filter, ...change };
  byId("scroller").scrollTop = 0;
  byId("file-search").value = filter.text ?? "";
  select([]);
  drawFilters();
  return load();
}

export function showImages(wanted) {
  filter = { show: "all" };
  location.hash = "images";
  return narrow(wanted);
}

function drawFilters() {
  if (!state.status) return;
  if (!byId("kinds").children.length) {
    byId("kinds").append(...Object.entries(KINDS).map(([show, name]) => button([name, element("small")], () => narrow({ show }), { value: show })));
  }
  for (const each of byId("kinds").children) {
    each.ariaPressed = each.value === filter.show;
    // The counts are those of the whole pile.
    each.lastChild.textContent = filter.label || filter.text ? "" : number(state.status.counts[each.value]);
  }
  const chip = (content, change) => button([...content, " ×"], () => narrow(change), { ariaPressed: true, title: "Drop this filter" });
  redraw(byId("narrowing"), [filter.label, filter.like, filter.file?.name], () => [
    filter.label && chip([named(filter.label)], { label: null }),
    filter.like && chip(["Like ", thumbnail(filter.like)], { like: null }),
    filter.file && chip(["Like ", named(filter.file.name)], { file: null }),
  ]);
}

const apply = reporting(async (choice) => {
  const ids = [...selected];
  if (!ids.length) return;
  if (choice && takesSets()) {
    // A label that all of them have is taken off. The selection stays, for the next label.
    const details = ids.length <= MOST_TOGGLED ? await post("pile/details", { ids }) : [{}];
    return label(ids, [choice], { mode: details.every((each) => each.labels?.includes(choice.name)) ? "take" : "add" });
  }
  // From one image that was reached with the arrow keys, the selection steps on to the next.
  const following = ids.length === 1 && anchor === null && scroller.ids[placeOf(ids[0]) + 1];
  await label(ids, choice ? [choice] : [], { mode: choice ? "set" : "clear" });
  select(following ? [(cursor = following)] : []);
  if (following) scroller.reveal(placeOf(following));
});

async function chooseForSelection() {
  const choice = selected.size && (await pickClass(`Label ${counted(selected.size, "image")} as`));
  if (choice) await apply(choice);
}

function move(by, { shiftKey }) {
  if (!scroller.ids.length) return;
  const place = placeOf(cursor) < 0 ? 0 : Math.max(0, Math.min(scroller.ids.length - 1, placeOf(cursor) + by));
  anchor = shiftKey ? (anchor ?? cursor) : null;
  cursor = scroller.ids[place];
  select(anchor ? between(anchor, cursor) : [cursor]);
  scroller.reveal(place);
  byId("grid").focus({ preventScroll: true });
}

on("status", () => (filter.label && !hasClass(filter.label) ? narrow({ label: null }) : drawFilters()));
on("edited", load);
on("answers", () => (lookTimer ??= setTimeout(lookForChanges, LOOK_EVERY_MS)));
byId("file-search").oninput = ({ target }) => narrow({ text: target.value });
byId("refresh").onclick = () => load();
byId("select-all").onclick = () => select(scroller.ids);
byId("select-none").onclick = () => select([]);
byId("label-selected").onclick = reporting(chooseForSelection);
byId("clear-selected").onclick = () => apply(null);
byId("like-selected").onclick = () => showImages({ like: [...selected][0] });

export const grid = {
  show: load,
  chooseClass: (name) => apply({ name }),
  keys: {
    ArrowLeft: (event) => move(-1, event),
    ArrowRight: (event) => move(1, event),
    ArrowUp: (event) => move(-scroller.columns, event),
    ArrowDown: (event) => move(scroller.columns, event),
    Enter: () => placeOf(cursor) >= 0 && open(cursor),
    Escape: () => select([]),
    Delete: () => apply(null),
    Backspace: () => apply(null),
    l: chooseForSelection,
    "Control+a": () => select(scroller.ids),
  },
};
