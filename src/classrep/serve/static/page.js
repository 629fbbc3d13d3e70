import { element } from "./dom.js";

const BATCH_FILES = 16, BATCH_BYTES = 16e6, OFFERED = 3;
const byId = (id) => document.getElementById(id);
const percent = (rate) => `${(100 * rate).toFixed(1)}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
let info = { classes: {}, editable: false };

function tell(text, isProblem = false) {
  Object.assign(byId("message"), { textContent: text, className: isProblem ? "problem" : "" });
}

// Wraps an event handler, so that whatever goes wrong is shown.
const reporting = (action) => (...values) => action(...values).catch((error) => tell(error.message, true));

async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`v1/${path}`, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  byId("sign-in").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "That token is wrong." : "");
  if (!response.ok) throw Object.assign(new Error((await response.json()).detail), { status: response.status });
  return response;
}

async function upload(path, files, fields = {}) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  for (const file of files) body.append("images", file);
  return (await call(path, { method: "POST", body })).json();
}

function* batches(files) {
  let batch = [], bytes = 0;
  for (const file of files) {
    if (batch.length && (batch.length === BATCH_FILES || bytes + file.size > BATCH_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(file);
    bytes += file.size;
  }
  if (batch.length) yield batch;
}

// Yields [files, answer]. Files that are refused for their own sake get an error, and the others still go.
async function* uploads(path, files, fields) {
  for (const batch of batches(files)) {
    try {
      yield [batch, await upload(path, batch, fields)];
    } catch (error) {
      if (![413, 422].includes(error.status)) throw error;
      if (batch.length === 1) yield [batch, { error: error.message }];
      else for (const file of batch) yield* uploads(path, [file], fields);
    }
  }
}

async function refresh() {
  info = await (await call("info")).json();
  const classes = Object.entries(info.classes);
  const notes = [counted(classes.length, "class"), counted(info.images, "image")];
  if (info.expected_accuracy != null) {
    const [low, high] = info.expected_balanced_accuracy_interval.map((rate) => Math.round(100 * rate));
    notes.push(`expected accuracy ${percent(info.expected_balanced_accuracy)} a class (likely ${low} to ${high}%)`);
  }
  if (classes.length && !info.calibrated) notes.push("too few images for a confidence");
  if (!info.editable) notes.push("read-only");
  byId("summary").textContent = notes.join(" · ");
  byId("editor").hidden = !info.editable;
  byId("classes").replaceChildren(...classes.map(([label, count]) => classRow(label, count)));
  if (!classes.length) byId("classes").append(element("small", {}, "None yet. Name one above, and drop its examples."));
  document.querySelector("main").hidden = false;
}

function classRow(label, count) {
  const row = element("li", {}, element("span", {}, label), element("small", {}, String(count)));
  if (info.editable) {
    row.append(element("button", { onclick: reporting(() => remove(label)), ariaLabel: `Remove ${label}` }, "Remove"));
    acceptDrops(row, (files) => add(label, files));
  }
  return row;
}

async function remove(label) {
  if (!confirm(`Remove the class ${label}?`)) return;
  await call(`classes/${encodeURIComponent(label)}`, { method: "DELETE" });
  await refresh();
  tell(`Removed ${label}. A backup of it is beside the model file.`);
}

async function add(label, files, move = false) {
  let added = 0;
  const skipped = [];
  tell(`Adding to ${label}…`);
  try {
    for await (const [batch, change] of uploads("classes", files, { label, move })) {
      added += change.added ?? 0;
      const rows = change.skipped ?? [{ path: batch[0].name, error: change.error.replace(/\.$/, "") }];
      skipped.push(...rows.map((row) => ` Skipped ${row.path}: ${row.error}.`));
    }
  } finally {
    await refresh();
  }
  tell(`Added ${counted(added, "image")} to ${label}.${skipped.join("")}`, skipped.length > 0);
  return skipped.length === 0;
}

async function classify(files) {
  const cards = element("div", {});
  cards.style.display = "contents";
  byId("results").prepend(cards);
  tell("Classifying…");
  for await (const [batch, answers] of uploads("predict", files)) {
    const rows = answers.error ? [{ path: batch[0].name, error: answers.error }] : answers;
    cards.append(...rows.map((row, index) => card(row, batch[index])));
  }
  tell("");
}

function card(row, file) {
  const picture = element("img", { src: URL.createObjectURL(file), alt: "" });
  picture.onload = picture.onerror = () => URL.revokeObjectURL(picture.src);
  const caption = element("figcaption", {}, ...answer(row), element("small", {}, row.path));
  if (info.editable && !row.error) caption.append(choices(row, file, caption));
  return element("figure", { className: row.unknown ? "unknown" : "" }, picture, caption);
}

function answer(row) {
  if (row.error) return [element("span", { className: "problem" }, `Unreadable: ${row.error}`)];
  if (row.unknown) return [element("span", {}, element("b", {}, "Unknown"), ` · closest: ${row.label}`)];
  if (row.confidence === null) return [element("b", {}, row.label)];
  const line = element("span", {}, element("b", {}, row.label), ` · ${percent(row.confidence)}`);
  return [line, element("progress", { value: row.confidence })];
}

function choices(row, file, caption) {
  const correct = reporting(async (label) => {
    if (!(await add(label, [file], true))) return;
    caption.parentNode.className = "";
    caption.replaceChildren(element("span", {}, "Now an example of ", element("b", {}, label)), element("small", {}, row.path));
    caption.append(choices({ ...row, label, unknown: false }, file, caption));
  });
  const others = row.top.map((each) => each.label).filter((label) => row.unknown || label !== row.label);
  const buttons = others.slice(0, OFFERED).map((label) => element("button", { onclick: () => correct(label) }, label));
  const menu = element("select", { ariaLabel: "Any class", onchange: () => menu.value && correct(menu.value) });
  menu.append(new Option("other…", ""));
  // Filled when it is used, as classes may have changed, and there may be thousands.
  menu.onfocus = () => menu.replaceChildren(menu.firstChild, ...Object.keys(info.classes).map((label) => new Option(label, label)));
  return element("div", { className: "choices" }, element("small", {}, "Correct to:"), ...buttons, menu);
}

async function download(path, name) {
  tell("Preparing the download…");
  const href = URL.createObjectURL(await (await call(path)).blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  tell("");
}

// Gives the files under a dropped file or folder, without hidden ones.
async function filesOf(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [await new Promise((found, failed) => entry.file(found, failed))];
  const reader = entry.createReader(), files = [];
  for (let some; (some = await new Promise((found, failed) => reader.readEntries(found, failed))).length; ) {
    for (const inner of some) files.push(...(await filesOf(inner)));
  }
  return files;
}

function acceptDrops(zone, use) {
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = reporting(async ({ dataTransfer }) => {
    zone.classList.remove("over");
    const dropped = [...dataTransfer.items].filter((item) => item.kind === "file");
    const found = dropped.map((item) => (item.webkitGetAsEntry() ? filesOf(item.webkitGetAsEntry()) : [item.getAsFile()]));
    await use((await Promise.all(found)).flat());
  });
  zone.querySelector("input")?.addEventListener("change", reporting(async ({ target }) => {
    const files = [...target.files];
    target.value = "";
    await use(files);
  }));
}

// Otherwise the browser would leave the page to show a dropped image.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
acceptDrops(byId("classify"), classify);
acceptDrops(byId("examples"), async (files) => {
  const label = byId("name").value.trim() || prompt("What is this class called?");
  if (!label) return;
  await add(label, files);
  byId("name").value = "";
});
byId("get-model").onclick = reporting(() => download("model", "model.crl"));
byId("get-onnx").onclick = reporting(() => download("model.onnx", "model.onnx"));
byId("sign-in").onsubmit = reporting(async (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  await refresh();
  tell("");
});
reporting(refresh)();
