// Keeps the user's choice for each row of a table, and saves the table that results. See review.html.
"use strict";

const table = JSON.parse(document.getElementById("table").textContent);
const status = document.getElementById("status");
const choices = new Map(Object.entries(table.choices));
let isSaved = true;

function lineOf(row) {
  const choice = choices.get(String(row));
  if (choice === "drop") return "";
  return choice === "change" ? table.changed[row] : table.lines[row];
}

function countOf(choice) {
  return [...choices.values()].filter((each) => each === choice).length;
}

// One image may have several cards, which all show its one choice.
function show() {
  for (const group of document.querySelectorAll("[data-row]")) {
    const choice = choices.get(group.dataset.row) ?? "keep";
    const offered = group.querySelector(`[value=${choice}]`) ? choice : "keep";
    for (const button of group.querySelectorAll("button")) button.setAttribute("aria-pressed", button.value === offered);
    group.closest(".card").dataset.choice = offered;
  }
  status.textContent = `${countOf("change").toLocaleString("en")} to correct, ${countOf("drop").toLocaleString("en")} to leave out.`;
}

function choose(groups, choice) {
  for (const group of groups) {
    // "Keep" on a card that offers no correction doesn't undo one that was accepted on another.
    const isElsewhere = choices.get(group.dataset.row) === "change" && !group.querySelector("[value=change]");
    if (choice !== "keep" || !isElsewhere) choices.set(group.dataset.row, choice);
  }
  isSaved = false;
  show();
}

// Accepting or rejecting all corrections doesn't bring back the images that were left out.
function groupsUnder(button) {
  const groups = [...button.closest("section").querySelectorAll("[data-row]")];
  const isAboutCorrections = button.parentElement.querySelector("[value=change]");
  return groups.filter((group) => !isAboutCorrections || choices.get(group.dataset.row) !== "drop");
}

function save() {
  const lines = table.lines.map((_, row) => lineOf(row));
  if (!lines.some(Boolean)) {
    status.textContent = "Every image is left out, so there is nothing to save. Keep some first.";
    return;
  }
  const link = document.createElement("a");
  // Excel takes a file for UTF-8 only if it has the byte order mark.
  link.href = URL.createObjectURL(new Blob(["\ufeff", table.header, ...lines], { type: "text/csv" }));
  link.download = "corrected.csv";
  link.click();
  isSaved = true;
  status.textContent = `Look for corrected.csv among your downloads. Then run: classrep fit corrected.csv -o model.crl${table.options ?? ""}`;
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const group = button.closest("[data-row]");
  if (button.id === "save") save();
  else choose(group ? [group] : groupsUnder(button), button.value);
});

window.addEventListener("beforeunload", (event) => {
  if (!isSaved) event.preventDefault();
});

show();
