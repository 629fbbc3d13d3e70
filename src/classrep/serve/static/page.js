// Starts the page, switches between its views, and hands keys and drops to the one in front.
import { showSide } from "./classes.js";
import { byId } from "./dom.js";
import { acceptDrops, chooseFiles } from "./files.js";
import "./finish.js";
import { grid } from "./grid.js";
import { groups } from "./groups.js";
import { dismiss, reporting, tell } from "./messages.js";
import { isToken } from "./net.js";
import { classOfKey } from "./picker.js";
import "./progress.js";
import { review } from "./review.js";
import { on, refresh, state, undo } from "./state.js";
import { refreshDetails } from "./tiles.js";
import { tryFiles, trying } from "./trying.js";
import { addFiles } from "./uploads.js";
import { viewer } from "./viewer.js";

// A view may have `show`, `hide`, `chooseClass` for the number keys, and other `keys`.
const VIEWS = { groups, review, images: grid, try: trying, finish: {} };
let front = null;

function showView() {
  const { info, status } = state;
  if (!info || (info.has_pile && !status)) return;
  const allowed = info.has_pile ? Object.keys(VIEWS) : ["try", "finish"];
  // Someone who serves a finished model most likely wants its answers.
  const usual = info.has_pile && (status.folder || status.counts.all || status.waiting || !status.classes.length) ? "groups" : "try";
  const name = allowed.find((each) => `#${each}` === location.hash) ?? front ?? usual;
  if (name === front) return;
  VIEWS[front]?.hide?.();
  front = name;
  for (const each of Object.keys(VIEWS)) byId(`${each}-view`).hidden = each !== name;
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  // Enter is now the view's, and not the tab's.
  document.activeElement.closest("#tabs")?.querySelector(":focus").blur();
  showSide(false);
  VIEWS[name].show?.();
  if (status) refreshDetails();
}

function actionOf(event) {
  const { key, code, target } = event, view = viewer.isOpen ? viewer : VIEWS[front];
  const isHeld = event.ctrlKey || event.metaKey, name = `${isHeld ? "Control+" : ""}${key.length === 1 ? key.toLowerCase() : key}`;
  if (!state.status || event.altKey || event.defaultPrevented || document.querySelector("dialog")) return null;
  // An empty field has nothing of its own to undo.
  if (name === "Control+z" && !event.shiftKey && !(target.matches("input") && target.value)) return () => undo();
  if (target.matches("input, select") || (key === "Enter" && target.matches("button, a, summary"))) return null;
  // By its place on the keyboard, since some layouts need Shift for digits.
  const chosen = !isHeld && !event.repeat && classOfKey(/^\d$/.test(key) ? key : code.match(/^Digit(\d)$/)?.[1]);
  if (chosen && view?.chooseClass) return () => view.chooseClass(chosen);
  return key === "Enter" && event.repeat ? null : view?.keys?.[name];
}

async function start() {
  await refresh();
  const has = { pile: state.info.has_pile, edits: state.info.editable };
  for (const each of document.querySelectorAll("[data-needs]")) each.hidden = !has[each.dataset.needs];
  [byId("sign-in").hidden, byId("app").hidden] = [true, false];
  showView();
}

addEventListener("keydown", (event) => {
  const action = event.key && actionOf(event);
  if (!action) return;
  event.preventDefault();
  reporting(action)(event);
});
addEventListener("hashchange", showView);
on("status", showView);
acceptDrops(document.body, (files) => (front === "try" || !state.info.has_pile ? ((location.hash = "try"), tryFiles(files)) : addFiles(files)));
byId("undo").onclick = () => undo();
byId("add").onclick = reporting(async () => {
  if ((await addFiles(await chooseFiles())) && ["try", "finish"].includes(front)) location.hash = "groups";
});
byId("sign-in").onsubmit = reporting(async (event) => {
  event.preventDefault();
  const token = byId("token").value.trim(), wrong = (text) => tell(text, { topic: "token", isProblem: true });
  if (!isToken(token)) return wrong("That token is wrong: a token has only ASCII letters, digits and signs. Check the keyboard's layout.");
  sessionStorage.setItem("token", token);
  dismiss("token");
  await start().catch((error) => (error.status === 401 ? wrong("That token is wrong.") : Promise.reject(error)));
});
reporting(start)();
