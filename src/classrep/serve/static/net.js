// Calls to the service. Addresses are relative, so the page works under any prefix.
import { byId, element } from "./dom.js";

const BUSY_TRIES = 5;
const CUT = "The service can't be reached. Check that it is still running, and the connection.";
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
// A header can hold nothing else, and the service has no other kind of token.
export const isToken = (text) => /^[!-~]+$/.test(text);

const failure = (message, status) => Object.assign(new Error(message), { status, isPassing: !status || status === 408 || status >= 429 });

// Gives the whole body of the answer, as a Blob.
export async function call(path, options = {}) {
  const token = sessionStorage.getItem("token") ?? "";
  const headers = { ...options.headers, ...(isToken(token) && { Authorization: `Bearer ${token}` }) };
  for (let tries = 1; ; tries++) {
    let response, body;
    try {
      response = await fetch(`v1/${path}`, { ...options, headers });
      body = await response.blob();
    } catch {
      throw failure(CUT, 0);
    }
    if (response.ok) return body;
    if (response.status === 401) [byId("sign-in").hidden, byId("app").hidden] = [false, true];
    if (response.status !== 429 || tries === BUSY_TRIES) throw failure(await causeOf(response, body), response.status);
    await pause(300 * tries);
  }
}

// A proxy's own errors aren't JSON.
async function causeOf({ status, statusText }, body) {
  try {
    return JSON.parse(await body.text()).detail;
  } catch {
    if (status === 413) return "A proxy refused it as too large. In nginx, raise client_max_body_size.";
    return [502, 504].includes(status) ? CUT : `The service answered ${status} ${statusText}.`;
  }
}

export const get = async (path, options) => JSON.parse(await (await call(path, options)).text());
export const post = (path, value = {}) => get(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(value) });

export function postFiles(path, files, fields = {}) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  for (const file of files) body.append("images", file);
  return get(path, { method: "POST", body });
}

export async function download(path, name) {
  const href = URL.createObjectURL(await call(path));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
