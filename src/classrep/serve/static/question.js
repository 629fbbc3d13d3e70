// One image, large, with the buttons that label it. Review and the large view both use it.
import { counted, element, named, redraw } from "./dom.js";
import { button, reporting } from "./messages.js";
import { call, get } from "./net.js";
import { keyCap, pickClass } from "./picker.js";
import { hasClass, label, takesSets } from "./state.js";
import { follow, tag, thumbnail } from "./tiles.js";

// `onLabelled` gets the edit's step. `extras` are more buttons. The result takes keys, as a view does.
export function question(id, { note, isCheck = false, onLabelled, extras = [] }) {
  const [answer, facts, options] = [element("p"), element("p", { className: "facts" }), element("div", { className: "answers" })];
  // Where an image may have several labels, these are ticked, and then confirmed together.
  const chosen = new Map();
  let candidates = null, isBusy = false, isTouched = false;

  const submit = reporting(async (choices) => {
    if (isBusy) return;
    isBusy = true;
    try {
      onLabelled(await label([id], choices, { isCheck }));
    } finally {
      isBusy = false;
    }
  });

  function choose(choice) {
    if (!takesSets()) return submit([choice]);
    isTouched = true;
    if (!chosen.delete(choice.name)) chosen.set(choice.name, choice);
    candidates = [...new Set([...(candidates ?? []), choice.name])];
    draw();
  }

  async function chooseOther() {
    const choice = await pickClass(takesSets() ? "Add a label" : "What is this?");
    if (choice) choose(choice);
  }

  // Enter takes the first button only where the model has some grounds for it.
  const favourite = () => node.details && (node.details.labels?.[0] ?? (node.details.sureness !== "unknown" && candidates?.[0]));
  const confirm = () => (takesSets() ? node.details && submit([...chosen.values()]) : favourite() ? submit([{ name: favourite() }]) : candidates && chooseOther());

  function draw() {
    if (!candidates || !node.details) return;
    const names = [...new Set([...(node.details.labels ?? []), ...chosen.keys(), ...candidates])].filter((name) => hasClass(name) || chosen.has(name));
    const enter = element("kbd", {}, "Enter");
    const option = (name) => {
      const isFirst = !takesSets() && name === favourite();
      const look = takesSets() ? { ariaPressed: chosen.has(name) } : { className: isFirst ? "primary" : "" };
      return button([named(name), isFirst && enter, keyCap(name)], () => choose({ name }), look);
    };
    const other = button([names.length ? "Another or a new class…" : "Name its class…", element("kbd", {}, "L")], chooseOther);
    const confirming = takesSets() ? [button([`Confirm ${counted(chosen.size, "label")}`, enter], confirm, { className: "primary" })] : [];
    redraw(options, [names, favourite(), [...chosen.keys()]], () => [...names.map(option), other, ...confirming]);
  }

  const frame = element("div", { className: "frame" }, thumbnail(id));
  const panel = element("div", { className: "panel" }, note, answer, options, element("div", { className: "chips" }, ...extras), facts);
  const node = follow(element("div", { className: "question" }, frame, panel), id, (details) => {
    const { name, time, taken, copies, labels, guess } = details;
    answer.replaceChildren(tag(details));
    facts.textContent = [name, time !== null && `at ${time.toFixed(1)} s`, taken?.replace("T", " "), copies && `and ${counted(copies, "identical file")}`].filter(Boolean).join(" · ");
    if (takesSets() && !isTouched && !options.drawn) for (const each of [...(labels ?? []), ...(guess ?? [])]) chosen.set(each, { name: each });
    draw();
  });
  reporting(async () => {
    candidates = await get(`pile/images/${id}/candidates`);
    draw();
  })();
  // The thumbnail stays if this fails.
  call(`pile/images/${id}?large=true`).then((blob) => {
    const large = element("img", { src: URL.createObjectURL(blob), alt: "The image" });
    large.onload = () => (frame.replaceChildren(large), URL.revokeObjectURL(large.src));
  }, () => {});
  return Object.assign(node, { chooseClass: (name) => choose({ name }), keys: { Enter: confirm, l: chooseOther } });
}
