// Single images, one key each: the doubtful and the unlike, with spot checks that keep the estimate honest.
import { byId, element } from "./dom.js";
import { explainEmpty, linkTo } from "./empty.js";
import { button, reporting } from "./messages.js";
import { post } from "./net.js";
import { question } from "./question.js";
import { on, state } from "./state.js";

const AT_ONCE = 6;
const answered = new Map(); // Questions by step, for undo.
let queue = [], skipped = [], isFetching = false, askedAt = null;

const current = () => byId("question").firstChild;

function next() {
  queue.shift();
  byId("question").replaceChildren();
  return show(true);
}

function skip() {
  if (!current()) return;
  skipped.push(queue[0].id);
  next();
}

const show = reporting(async (isDue = false) => {
  if (byId("review-view").hidden || isFetching || current()) return;
  if (!queue.length && (isDue || askedAt !== state.status.version)) {
    [isFetching, askedAt] = [true, state.status.version];
    try {
      queue = [...queue, ...(await post("pile/questions", { count: AT_ONCE, passed: skipped }))];
    } finally {
      isFetching = false;
    }
  }
  const [asked] = queue;
  if (asked) {
    const why = asked.is_check ? ["Spot check", "Drawn at random, to measure how much is right."] : ["Worth asking", "The model has most to learn from this one."];
    const note = element("div", {}, element("h2", {}, why[0]), element("p", { className: "facts" }, why[1]));
    const onLabelled = (step) => (answered.set(step, asked), next());
    const extras = [button(["Skip", element("kbd", {}, "S")], skip)];
    byId("question").replaceChildren(question(asked.id, { note, isCheck: asked.is_check, onLabelled, extras }));
  }
  explainEmpty(byId("no-question"), !asked, () => {
    if (!skipped.length || !state.status.counts.unlabelled) return ["Nothing is left to ask", linkTo("finish", "Finish")];
    return ["You skipped the rest", button("Ask again", () => ((skipped = []), show(true)))];
  });
});

on("status", () => show());
on("undone", (step) => {
  if (!answered.has(step)) return;
  queue.unshift(answered.get(step));
  byId("question").replaceChildren();
  show();
});

export const review = {
  // Images may have been labelled in another view since.
  show() {
    queue = [];
    byId("question").replaceChildren();
    return show(true);
  },
  chooseClass: (name) => current()?.chooseClass(name),
  get keys() {
    return { ...current()?.keys, s: skip, ArrowRight: skip };
  },
};
