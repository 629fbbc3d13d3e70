// The large view, which steps through a list of images.
import { byId, element, number } from "./dom.js";
import { showImages } from "./grid.js";
import { button } from "./messages.js";
import { question } from "./question.js";
import { label } from "./state.js";

let ids = [], place = 0, shown = null, opener = null, afterwards = null;

// `onClose` gets the id that was last shown.
export function view(list, id, onClose = null) {
  [ids, opener, afterwards] = [list, document.activeElement, onClose];
  [byId("viewer").hidden, byId("app").inert] = [false, true];
  go(list.indexOf(id));
}

function close() {
  [byId("viewer").hidden, byId("app").inert, shown] = [true, false, null];
  byId("viewer").replaceChildren();
  opener?.focus({ preventScroll: true });
  afterwards?.(ids[place]);
}

const clear = () => label([ids[place]], [], { mode: "clear" });

function go(next) {
  if (next < 0 || next >= ids.length) return;
  place = next;
  const findSimilar = () => (close(), showImages({ like: ids[next] }));
  shown = question(ids[next], { onLabelled: () => shown && go(next + 1), extras: [button("Find similar", findSimilar), button("Clear label", clear)] });
  const bar = element(
    "div",
    { className: "row" },
    button("‹", () => go(next - 1), { ariaLabel: "Previous", disabled: next === 0 }),
    button("›", () => go(next + 1), { ariaLabel: "Next", disabled: next === ids.length - 1 }),
    element("span", {}, `${number(next + 1)} of ${number(ids.length)}`),
    button("Close", close),
  );
  byId("viewer").replaceChildren(bar, shown);
  byId("viewer").focus();
}

export const viewer = {
  get isOpen() {
    return shown !== null;
  },
  chooseClass: (name) => shown.chooseClass(name),
  get keys() {
    return { ...shown.keys, Escape: close, ArrowLeft: () => go(place - 1), ArrowRight: () => go(place + 1), Delete: clear, Backspace: clear };
  },
};
