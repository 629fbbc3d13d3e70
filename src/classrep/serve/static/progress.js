// The strip under the header: how much is labelled, how much is right, and what the service is busy with.
import { byId, counted, element, number, percent, redraw } from "./dom.js";
import { classes, isReading, on, state } from "./state.js";

const PARTS = ["labelled", "sure", "unsure", "unknown"];
// With fewer spot checks than this, the estimate is mostly the model's own opinion.
const ENOUGH_CHECKS = 10;

function estimateOf({ estimate }) {
  if (!estimate) return "";
  // While any image has only a guess, it is never 100%.
  const rate = (share) => percent(Math.min(share, 0.99));
  const range = `${rate(estimate.low).slice(0, -1)}–${rate(estimate.high)}`;
  const title = "The share of the pile whose label or best guess is right. Review mixes in random images to measure it.";
  const text = estimate.checks < ENOUGH_CHECKS
    ? [element("b", {}, `Perhaps ${range} right`), ". ", element("a", { href: "#review" }, "Review"), " to find out."]
    : [element("b", {}, `About ${rate(estimate.right)} right`), ` (${range}, from ${counted(estimate.checks, "spot check")})`];
  return element("span", { id: "estimate", title }, ...text);
}

function activityOf({ counts, waiting, is_saved, unanswered, problems }) {
  if (problems.length) return problems.join(" ");
  if (isReading()) return waiting === null ? "Listing the files…" : `Reading: ${number(counts.all)} done, ${number(waiting)} to go`;
  return !is_saved || unanswered ? "Updating the answers…" : classes().length ? "Saved" : "";
}

function drawModel({ classes, images, editable, calibrated, expected_balanced_accuracy: accuracy, expected_balanced_accuracy_interval: interval }) {
  const notes = [counted(Object.keys(classes).length, "class"), counted(images, "image")];
  if (accuracy != null) notes.push(`expected accuracy ${percent(accuracy)} a class (likely ${interval.map(percent).join(" to ")})`);
  if (images && !calibrated) notes.push("too few images to be sure of an answer");
  if (!editable) notes.push("read-only");
  byId("summary").textContent = notes.join(" · ");
}

on("status", () => {
  const { status } = state;
  if (!status) return drawModel(state.info);
  const { counts, last_step } = status, whole = counts.all + (status.waiting ?? 0);
  if (!byId("bar").children.length) byId("bar").append(...PARTS.map((part) => element("i", { className: part })));
  PARTS.forEach((part, place) => (byId("bar").children[place].style.width = `${(100 * counts[part]) / (whole || 1)}%`));
  redraw(byId("summary"), [counts, status.estimate, status.skipped], () => [
    !classes().length && element("span", {}, counted(counts.all, "image")),
    ...(classes().length ? PARTS : []).map((part) => element("span", { className: `key ${part}` }, `${number(counts[part])} ${part}`)),
    status.skipped > 0 && element("a", { href: "#finish" }, `${number(status.skipped)} unreadable`),
    estimateOf(status),
  ]);
  Object.assign(byId("activity"), { textContent: activityOf(status), className: status.problems.length ? "bad" : "" });
  Object.assign(byId("undo"), { disabled: !last_step, title: last_step ? `Undo: ${last_step[1]}` : "" });
  byId("folder").textContent = status.folder ?? "";
});
