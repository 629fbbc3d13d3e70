// The first view: groups of like images, each to be named at once.
import { byId, counted, element, named, number, redraw } from "./dom.js";
import { explainEmpty, linkTo } from "./empty.js";
import { button, reporting } from "./messages.js";
import { post } from "./net.js";
import { choiceOf, keyCap } from "./picker.js";
import { classes, hasClass, isReading, label, on, state, takesSets } from "./state.js";
import { tile } from "./tiles.js";
import { view } from "./viewer.js";

const SHOWN = 4, MOSTLY_SURE = 0.75, CLOSE = 0.9;
const names = document.body.appendChild(element("datalist", { id: "class-names" }));
const accepted = new Map(); // Cards by step, for undo.
let skipped = [], isFetching = false, askedAt = null, pile = {};

const cards = () => [...byId("groups").children];
const isShown = () => !byId("groups-view").hidden;

// The fringe are the next likest images, which start unticked.
function groupCard({ ids: core, fringe }) {
  const ids = [...core, ...fringe];
  const heading = element("h2"), hint = element("span", { className: "chips" });
  const name = element("input", { placeholder: takesSets() ? "All their labels, with commas between" : "What are these?", ariaLabel: "The group's class", maxLength: 200, dir: "auto", autocomplete: "off" });
  name.setAttribute("list", names.id);
  const accept = element("button", { className: "primary" });
  const tiles = ids.map((id) => Object.assign(tile(id, { onZoom: () => view(ids, id), onDetails: () => queueMicrotask(update) }), { role: "checkbox", ariaChecked: core.includes(id) }));
  // An image that has been labelled elsewhere since is no longer part of the group.
  const open = () => tiles.filter((each) => !each.details?.labels);
  const ticked = () => open().filter((each) => each.ariaChecked === "true");
  const more = element("p", { className: "facts" }, "Tick any of these that belong too. They teach the model most.");
  let typed = [];

  function update() {
    if (card.isConnected && !card.isBusy && !open().some((each) => core.includes(each.dataset.id))) return close();
    for (const each of tiles) each.classList.toggle("gone", Boolean(each.details?.labels));
    typed = (takesSets() && !hasClass(name.value) ? name.value.split(",") : [name.value]).map(choiceOf).filter((each) => each.name);
    heading.textContent = counted(open().filter((each) => core.includes(each.dataset.id)).length, "image");
    more.hidden = !open().some((each) => fringe.includes(each.dataset.id));
    accept.textContent = `Accept ${number(ticked().length)}${typed.some((each) => each.isNew) ? " as a new class" : ""}`;
    accept.disabled = !typed.length || !ticked().length;
    const guess = commonGuess(ticked());
    redraw(hint, guess, () => [
      guess.isUnknown && element("span", { className: "tag unknown" }, "Perhaps a new kind"),
      guess.name && !takesSets() && button(["Accept as ", named(guess.name), keyCap(guess.name)], () => card.accept([{ name: guess.name }])),
    ]);
  }

  function close() {
    const [next, hadFocus] = [card.nextElementSibling, card.contains(document.activeElement)];
    // Whoever works with number keys goes on doing so: in the field, the next key would be typed as a name.
    const following = document.activeElement.matches(".tile") ? ".tile:not(.gone)" : "input";
    card.remove();
    // On a phone, the keyboard would cover the group.
    if (hadFocus && matchMedia("(pointer: fine)").matches) next?.querySelector(following)?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest" });
    topUp(true);
  }

  const tickAll = (isTicked) => (tiles.forEach((each) => (each.ariaChecked = isTicked)), update());
  const skip = () => ((skipped = [...skipped, ...core]), close());
  const card = element(
    "form",
    { className: "card group" },
    element("div", { className: "row" }, heading, hint, button("All", () => tickAll(true), { className: "quiet" }), button("None", () => tickAll(false), { className: "quiet" })),
    element("div", { className: "tiles" }, ...tiles.slice(0, core.length), more, ...tiles.slice(core.length)),
    element("div", { className: "row naming" }, name, accept, button("Skip", skip)),
  );
  tiles.forEach((each, place) => {
    each.tabIndex = place ? -1 : 0;
    each.onclick = () => ((each.ariaChecked = each.ariaChecked !== "true"), update());
    each.onkeydown = (event) => {
      const move = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
      if (move) open()[open().indexOf(each) + move]?.focus();
      else if (event.key === " ") each.click();
      else return;
      event.preventDefault();
    };
  });
  card.accept = reporting(async (choices) => {
    if (card.isBusy || !ticked().length) return;
    card.isBusy = true;
    try {
      accepted.set(await label(ticked().map((each) => each.dataset.id), choices), card);
      close();
    } finally {
      card.isBusy = false;
    }
  });
  // Where an image may have several labels, a key adds its label to the field or takes it out.
  card.choose = (chosen) => {
    if (!takesSets()) return card.accept([{ name: chosen }]);
    const others = typed.map((each) => each.name).filter((each) => each !== chosen);
    name.value = (others.length < typed.length ? others : [...others, chosen]).join(", ");
    update();
  };
  card.onsubmit = (event) => (event.preventDefault(), card.accept(typed));
  name.oninput = update;
  update();
  return Object.assign(card, { ids, update, forget: () => tiles.forEach((each) => (each.details = null)) });
}

// Gives what the model says of most of a group: whether they are unknown, and the class that they are closest to.
// With only a class or two, everything is closest to one of them, so an unknown group is offered none.
function commonGuess(tiles) {
  const commonest = (pick) => [...Map.groupBy(tiles, ({ details }) => details && pick(details))].find(([, own]) => own.length > tiles.length / 2)?.[0];
  const isUnknown = commonest(({ sureness }) => sureness === "unknown");
  const name = commonest(({ guess, confidence }) => confidence >= CLOSE && guess?.[0]);
  return { isUnknown, name: hasClass(name) && (!isUnknown || classes().length > 2) && name };
}

// Groups on the page stay as they are, since the user may be at work on any of them.
const topUp = reporting(async (isDue = false) => {
  if (!isShown() || isFetching) return;
  if (cards().length < SHOWN && (isDue || askedAt !== state.status.version)) {
    [isFetching, askedAt] = [true, state.status.version];
    try {
      const passed = [...skipped, ...cards().flatMap((card) => card.ids)];
      byId("groups").append(...(await post("pile/groups", { count: SHOWN - cards().length, passed })).map(groupCard));
    } finally {
      isFetching = false;
    }
  }
  explainEmpty(byId("no-groups"), !cards().length, () => {
    if (!state.status.counts.unlabelled) return ["Every image has a label", linkTo("finish", "Finish")];
    if (state.status.unanswered) return ["Looking for groups…"];
    if (!skipped.length) return ["No more groups", "The images that are left are near-copies of labelled ones.", linkTo("finish", "Finish")];
    return ["You skipped the rest", button("Show them again", () => ((skipped = []), topUp(true)))];
  });
});

on("status", () => {
  if (!state.status) return;
  const { counts, unanswered, folder } = state.status;
  // The uploads were deleted, or the service was started again on another folder.
  if (folder !== pile.folder || (!isReading() && counts.all < pile.size)) byId("groups").replaceChildren();
  pile = { folder, size: counts.all };
  if (!unanswered) {
    byId("time-to-review").hidden = counts.sure <= MOSTLY_SURE * counts.unlabelled;
    byId("time-to-review").previousElementSibling.hidden = !byId("time-to-review").hidden;
  }
  redraw(names, classes().map(({ name }) => name), () => classes().map(({ name }) => new Option(name)));
  for (const card of cards()) card.update();
  topUp();
});
on("undone", (step) => {
  const card = accepted.get(step);
  if (!card) return;
  card.forget();
  byId("groups").prepend(card);
  card.update();
  card.scrollIntoView({ block: "nearest" });
});

// Gives how much of a card is on the screen, from 0 to 1. One that fills the screen counts as whole.
function shownShare(card) {
  const own = card.getBoundingClientRect(), frame = byId("groups-view").getBoundingClientRect();
  return Math.max(0, Math.min(own.bottom, frame.bottom) - Math.max(own.top, frame.top)) / Math.min(own.height, frame.height);
}

export const groups = {
  show: () => topUp(true),
  // A key never labels a group that the user can't see.
  chooseClass(name) {
    const inView = cards().filter((card) => shownShare(card) > 0), most = Math.max(...inView.map(shownShare));
    const focused = inView.find((card) => card.contains(document.activeElement));
    (focused ?? inView.find((card) => shownShare(card) > 0.99 * most))?.choose(name);
  },
};
