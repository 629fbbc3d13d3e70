// What the service last said of the model and the pile, and the edits that change them.
import { dismiss, reporting, tell } from "./messages.js";
import { get, post } from "./net.js";

const BUSY_MS = 400, IDLE_MS = 2000;
export const state = { info: null, status: null };

// Events: "status" when there is a new one, "answers" when any image's may have changed, "edited" after the
// user's own edit, and "undone" with a step's number.
const events = new EventTarget();
export const on = (name, listener) => events.addEventListener(name, ({ detail }) => listener(detail));
const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export const takesSets = () => state.info.task === "multi-label";
export const isReading = () => state.status.waiting !== 0;

export function classes() {
  if (state.status) return state.status.classes;
  const counts = state.info.task === "inspect" ? { good: 0, defect: 0, ...state.info.classes } : state.info.classes;
  return Object.entries(counts).map(([name, examples]) => ({ name, examples }));
}

export const hasClass = (name) => classes().some((each) => each.name === name);

let timer, edits = 0;

function take(status) {
  const hasChanged = status.version !== state.status?.version;
  state.status = status;
  announce("status");
  if (hasChanged) announce("answers");
  clearTimeout(timer);
  timer = setTimeout(poll, status.waiting !== 0 || status.unanswered || !status.is_saved ? BUSY_MS : IDLE_MS);
}

export async function poll() {
  const editsBefore = edits;
  try {
    const status = await get("pile");
    dismiss("status");
    // An answer that was asked for before an edit would bring back the past.
    if (edits === editsBefore) take(status);
  } catch (error) {
    if (error.status === 401) return;
    tell(`${error.message} Trying again…`, { topic: "status", isProblem: true });
    clearTimeout(timer);
    timer = setTimeout(poll, IDLE_MS);
  }
}

export async function refresh() {
  state.info = await get("info");
  if (state.info.has_pile) {
    try {
      return take(await get("pile"));
    } catch (error) {
      if (error.status !== 409) throw error;
      // Another program has the pile. The model can still answer.
      tell(error.message, { topic: "status", isProblem: true });
      Object.assign(state.info, { has_pile: false, editable: false });
    }
  }
  announce("status");
}

export function finishEdit({ story, step, status }, mayUndo = true) {
  edits++;
  take(status);
  dismiss("problem");
  tell(story, { actions: step && mayUndo ? { Undo: () => undo(step) } : {} });
  announce("edited");
  return step;
}

// Gives the number of the edit's step, or null if nothing changed.
export const edit = async (name, body) => finishEdit(await post(`pile/${name}`, body));

// A choice is { name, isNew }. Only a class that the user meant to make can be made.
export function label(ids, choices, { mode = "set", isCheck = false } = {}) {
  const made = choices.filter((each) => each.isNew).map((each) => each.name);
  return edit("label", { assignments: [{ ids, labels: choices.map((each) => each.name), mode }], new: made, is_check: isCheck });
}

export const undo = reporting(async (step = state.status?.last_step?.[0]) => {
  if (!step) return tell("There is nothing to undo.");
  finishEdit(await post("pile/undo", { number: step }), false);
  announce("undone", step);
});
