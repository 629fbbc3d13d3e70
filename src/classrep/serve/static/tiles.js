// A tile shows one image of the pile with its label or guess, and keeps that up to date while it is on the page.
import { element, named, percent } from "./dom.js";
import { call, pause, post } from "./net.js";
import { on, takesSets } from "./state.js";

const AT_ONCE = 4, KEPT = 1500, MOST_DETAILS = 2000;
const thumbnails = new Map(), waiting = [];
let fetching = 0, isAsking = false, isOutdated = false;

// An <img> can't send the token, so pictures are fetched. One that has left the page meanwhile is passed over.
async function fetchThumbnails() {
  fetching++;
  while (waiting.length) {
    const [picture, id] = waiting.shift();
    if (!picture.isConnected) continue;
    try {
      if (!thumbnails.has(id)) thumbnails.set(id, URL.createObjectURL(await call(`pile/images/${id}`)));
      picture.src = thumbnails.get(id);
    } catch (error) {
      picture.alt = error.isPassing ? "" : "The file is gone";
      if (error.isPassing) await pause(1000).then(() => waiting.push([picture, id]));
    }
    if (thumbnails.size > KEPT) {
      const [[oldest, address]] = thumbnails;
      thumbnails.delete(oldest);
      URL.revokeObjectURL(address);
    }
  }
  fetching--;
}

export function thumbnail(id) {
  const picture = element("img", { alt: "", draggable: false });
  if (thumbnails.has(id)) picture.src = thumbnails.get(id);
  else {
    waiting.push([picture, id]);
    queueMicrotask(() => fetching < AT_ONCE && fetchThumbnails());
  }
  return picture;
}

// Has `show` called with an image's details, now and whenever they change, while the node is on the page.
export function follow(node, id, show) {
  Object.assign(node, { show }).dataset.id = id;
  queueMicrotask(refreshDetails);
  return node;
}

export async function refreshDetails() {
  isOutdated = true;
  if (isAsking) return;
  isAsking = true;
  await null; // Lets the rest of a screenful join this request.
  try {
    while (isOutdated) {
      isOutdated = false;
      const nodes = [...document.querySelectorAll("[data-id]")].filter((node) => !node.closest("[hidden]")).slice(0, MOST_DETAILS);
      const found = nodes.length ? await post("pile/details", { ids: nodes.map((node) => node.dataset.id) }) : [];
      const details = new Map(found.map((each) => [each.id, each]));
      for (const node of nodes) if (details.has(node.dataset.id)) node.show((node.details = details.get(node.dataset.id)));
    }
  } catch (error) {
    // The status says that the service is away.
    if (error.isPassing) setTimeout(refreshDetails, 2000);
  } finally {
    isAsking = false;
  }
}

on("answers", refreshDetails);

// The user's own label is solid and ticked. A guess is outlined, and ends in a question mark or a confidence.
export function tag({ labels, guess, sureness, confidence, is_quick }) {
  const listed = (names) => named(names.join(", ") || "none");
  if (labels) return element("span", { className: "tag own", title: "Your label" }, "✓ ", listed(labels), guess.length > 0 && element("i", {}, `+ ${guess.join(", ")}?`));
  if (!guess) return "";
  if (sureness === "unknown") return element("span", { className: "tag unknown", title: `Like none of the classes. The closest is ${guess[0]}.` }, "unknown");
  const title = is_quick ? "A quick guess. The model's own answer follows." : "The model's guess";
  return element("span", { className: `tag ${sureness}`, title }, listed(guess), element("small", {}, confidence === null || takesSets() ? "?" : percent(confidence)));
}

export function tile(id, { onZoom, onDetails }) {
  const caption = element("span", { className: "caption" });
  const zoom = element("button", { className: "zoom", type: "button", tabIndex: -1, ariaLabel: "Large view" });
  zoom.onclick = (event) => (event.stopPropagation(), onZoom());
  const node = element("div", { className: "tile" }, thumbnail(id), element("span", { className: "tick" }), zoom, caption);
  return follow(node, id, (details) => {
    node.title = node.ariaLabel = details.name;
    caption.replaceChildren(tag(details));
    onDetails?.(details);
  });
}
