// Live answers from the browser's camera, and examples recorded with it.
import { answerOf, overlayOf } from "./answer.js";
import { byId, element, named } from "./dom.js";
import { reporting } from "./messages.js";
import { pause, postFiles } from "./net.js";
import { pickClass } from "./picker.js";
import { addFiles } from "./uploads.js";

const LIVE_MS = 150, RECORD_MS = 250, MOST_RECORDED = 200, SIDE = 960;
const video = byId("camera").querySelector("video");
const CAUSES = {
  NotAllowedError: "The browser wasn't allowed to use the camera. Allow it in the site's settings.",
  NotFoundError: "The browser found no camera.",
  NotReadableError: "Another program is using the camera.",
};
let stream = null, facing = "environment", choice = null, isHeld = false;

async function frame() {
  const scale = Math.min(1, SIDE / Math.max(video.videoWidth, video.videoHeight));
  const canvas = element("canvas", { width: video.videoWidth * scale, height: video.videoHeight * scale });
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.9));
  return new File([blob], `camera-${new Date().toISOString().replace(/[:.]/g, "-")}.jpg`);
}

async function startCamera() {
  if (!navigator.mediaDevices) throw new Error("Browsers give the camera only to pages on localhost or HTTPS.");
  stopCamera();
  const own = await navigator.mediaDevices.getUserMedia({ video: { facingMode: facing } }).catch((error) => {
    throw new Error(CAUSES[error.name] ?? `The camera didn't start: ${error.message}`);
  });
  stopCamera();
  stream = video.srcObject = own;
  // The user may have left while the browser asked.
  if (byId("try-view").hidden) return stopCamera();
  byId("camera").hidden = false;
  await video.play();
  byId("flip-camera").hidden = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput").length < 2;
  while (stream === own) {
    if (!document.hidden) {
      const found = await postFiles("look", [await frame()]).catch((error) => ({ failure: error.message }));
      byId("live").replaceChildren(...(found.failure ? [found.failure] : answerOf(found)));
      video.parentNode.replaceChild(overlayOf(found), video.nextSibling);
    }
    await pause(LIVE_MS);
  }
}

export function stopCamera() {
  for (const track of stream?.getTracks() ?? []) track.stop();
  [stream, isHeld, byId("camera").hidden] = [null, false, true];
}

// A click takes one frame, and holding takes more.
const record = reporting(async () => {
  if (isHeld || !choice) return;
  isHeld = true;
  const frames = [];
  do {
    frames.push(await frame());
    byId("record").textContent = `Recording: ${frames.length}`;
    await pause(RECORD_MS);
  } while (isHeld && frames.length < MOST_RECORDED);
  byId("record").textContent = "Hold to record";
  if (await addFiles(frames, choice)) choice = { name: choice.name };
});

video.after(overlayOf({}));
byId("start-camera").onclick = reporting(startCamera);
byId("stop-camera").onclick = stopCamera;
byId("flip-camera").onclick = reporting(() => ((facing = facing === "user" ? "environment" : "user"), startCamera()));
byId("camera-class").onclick = reporting(async () => {
  choice = (await pickClass("Record examples of")) ?? choice;
  if (choice) byId("camera-class").replaceChildren("Class: ", named(choice.name));
  byId("record").disabled = !choice;
});
const release = () => void (isHeld = false);
Object.assign(byId("record"), {
  onpointerdown: () => record(),
  onkeydown: ({ key, repeat }) => void ([" ", "Enter"].includes(key) && !repeat && record()),
  oncontextmenu: (event) => event.preventDefault(),
  ...Object.fromEntries(["onpointerup", "onpointerleave", "onpointercancel", "onkeyup", "onblur"].map((name) => [name, release])),
});
