// Choosing a class: by search in a dialog, or by its number key.
import { ask, element, named } from "./dom.js";
import { classes, hasClass, on, state } from "./state.js";

export const KEYS = [..."1234567890"];
const MOST_LISTED = 50;
// A class keeps its key when others come and go.
let keys = JSON.parse(localStorage.getItem("keys") ?? "[]");

export const keyOf = (name) => KEYS[keys.indexOf(name)];
export const classOfKey = (key) => (hasClass(keys[KEYS.indexOf(key)]) ? keys[KEYS.indexOf(key)] : null);
export const keyCap = (name) => keyOf(name) && element("kbd", {}, keyOf(name));

export function setKey(name, key) {
  const [from, to] = [keys.indexOf(name), KEYS.indexOf(key)];
  if (from >= 0) keys[from] = keys[to] ?? null;
  if (to >= 0) keys[to] = name;
  localStorage.setItem("keys", JSON.stringify(keys));
}

on("status", () => {
  const names = new Set(classes().map((each) => each.name));
  const free = KEYS.filter((_, place) => !names.has(keys[place]));
  for (const name of names) if (free.length && !keyOf(name)) setKey(name, free.shift());
});

export const loosely = (text) => text.normalize("NFKD").replace(/[\p{M}\p{Cf}]/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// Reads a typed name as an existing class, whatever its case, or else as a new one.
export function choiceOf(text) {
  const name = text.normalize("NFC").trim();
  const twin = name.length > 1 && classes().find((each) => each.name.toLowerCase() === name.toLowerCase());
  return hasClass(name) ? { name } : twin ? { name: twin.name } : { name, isNew: true };
}

// Gives { name, isNew }, or null. The arrow keys only move the highlight: it takes Enter or a click to choose.
export function pickClass(title, { except, mayBeNew = state.info.task !== "inspect", onlyNew = false } = {}) {
  return ask(title, (finish) => {
    const placeholder = onlyNew ? "Its name" : mayBeNew ? "Search, or name a new class" : "Search";
    const search = element("input", { placeholder, ariaLabel: placeholder, maxLength: 200, dir: "auto", autocomplete: "off" });
    const list = element("div", { className: "options", role: "listbox" });
    let choices = [], place = -1;

    function highlight(next) {
      place = next;
      [...list.children].forEach((option, index) => (option.ariaSelected = index === place));
      list.children[place]?.scrollIntoView({ block: "nearest" });
    }

    function fill() {
      const typed = choiceOf(search.value), text = loosely(search.value);
      const matches = onlyNew ? [] : classes().filter(({ name }) => name !== typed.name && loosely(name).includes(text));
      choices = [...(typed.isNew ? [] : [typed]), ...matches.slice(0, MOST_LISTED).map(({ name }) => ({ name }))];
      if (typed.isNew && typed.name && mayBeNew) choices.push(typed);
      choices = choices.filter(({ name }) => name !== except);
      const option = (choice) => element("div", { role: "option", onclick: () => finish(choice) }, choice.isNew && "New class: ", named(choice.name), keyCap(choice.name));
      list.replaceChildren(...choices.map(option));
      highlight(typed.name ? 0 : -1);
    }

    search.oninput = fill;
    search.onkeydown = (event) => {
      const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.isComposing || !(move || event.key === "Enter")) return;
      event.preventDefault();
      if (move) highlight(Math.max(0, Math.min(choices.length - 1, place + move)));
      else if (choices[place]) finish(choices[place]);
    };
    fill();
    return [search, list];
  });
}
