// Builds elements from text nodes, so that names are never read as HTML. A child that is false or null is left out.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export const byId = (id) => document.getElementById(id);
export const number = (count) => count.toLocaleString("en");
export const percent = (rate) => `${Math.round(100 * rate)}%`;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

// Keeps a right-to-left name from reordering the text around it.
export const named = (name) => element("bdi", {}, name);

// Redraws only when `facts` have changed, so that a button isn't replaced under the pointer or the focus.
export function redraw(parent, facts, draw) {
  const drawn = JSON.stringify(facts);
  if (parent.drawn !== drawn) parent.replaceChildren(...draw().filter(Boolean));
  parent.drawn = drawn;
}

// Shows a modal dialog. `fill` gets the function that closes it with a value; Escape and a click outside give null.
export function ask(title, fill) {
  return new Promise((resolve) => {
    const dialog = element("dialog", { ariaLabel: title });
    const finish = (value) => {
      dialog.close();
      dialog.remove();
      resolve(value);
    };
    const cancel = element("button", { className: "quiet", onclick: () => finish(null) }, "Cancel");
    dialog.append(element("div", {}, element("h2", { dir: "auto" }, title), ...fill(finish), cancel));
    dialog.onclose = () => finish(null);
    dialog.onmousedown = ({ target }) => target === dialog && finish(null);
    document.body.append(dialog);
    dialog.showModal();
  });
}
