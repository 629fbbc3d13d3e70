// Messages float over the page, so they are seen wherever the user has scrolled to.
import { byId, element } from "./dom.js";

const SHOWN_MS = 7000;
const topics = new Map();

// A message replaces the last one of its topic. News fades; problems and work in progress stay.
export function tell(text, { topic = "news", isProblem = false, stays = isProblem, actions = {}, onDismiss } = {}) {
  dismiss(topic);
  const buttons = Object.entries(actions).map(([name, act]) => button(name, () => (dismiss(topic), act())));
  const close = element("button", { className: "quiet", ariaLabel: "Dismiss", onclick: () => (dismiss(topic), onDismiss?.()) }, "×");
  const message = element("div", { className: isProblem ? "problem" : "" }, element("span", {}, text), ...buttons, close);
  topics.set(topic, message);
  byId("messages").append(message);
  if (!stays) setTimeout(() => message.remove(), SHOWN_MS);
}

export const dismiss = (topic) => topics.get(topic)?.remove();

// Wraps an action so that whatever goes wrong is shown, with a way to try again if that might help.
export function reporting(action) {
  return async function run(...values) {
    try {
      return await action(...values);
    } catch (error) {
      const actions = error.isPassing ? { Retry: () => run(...values) } : {};
      if (error.status !== 401) tell(error.message, { topic: "problem", isProblem: true, actions });
    }
  };
}

export function button(content, action, properties = {}) {
  return element("button", { type: "button", onclick: reporting(action), ...properties }, ...[content].flat());
}
