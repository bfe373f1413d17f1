// The Record view: one sentence at a time, and its take.

import { getAudio, getJson, postJson, postSamples } from "../shared/api.js";
import { bindKeys, byId, capitalised, onPress, setAvailable, setText } from "../shared/dom.js";
import { clearNotice, notify, notifyOfFailure } from "../shared/notices.js";
import { decode, isPlaying, play, stopPlaying } from "../shared/player.js";
import { Recorder } from "./recorder.js";

const BADGES = {
  open: ["Not recorded", "plain"],
  opening: ["Waiting for the microphone", "plain"],
  recording: ["Recording", "live"],
  saving: ["Saving", "plain"],
  unsaved: ["Not saved", "bad"],
  saved: ["Saved", "good"],
  flagged: ["Saved, with faults", "warning"],
};
const PROCESSED =
  "This browser does not switch its voice processing off, which will roughen the voice. Try another browser.";

const notice = byId("take-notice");
const recorder = new Recorder(endInterruptedTake);

let corpus = null; // as the server describes it: its prompts, its takes and their seconds
let takes = new Map(); // by their texts; those of this visit have their `faults`
let position = 0; // among the prompts
let activity = null; // "opening", "recording", "saving" or "unsaved"
let savedTakes = 0; // by this tab
let pendingTake = null; // kept until the server has stored it

export async function show() {
  if (activity) return;
  const trouble = byId("record-trouble");
  if (!corpus) notify(trouble, "plain", "Choosing the sentences…");
  try {
    const takesBefore = savedTakes;
    const described = await getJson("recording");
    if (!activity && savedTakes === takesBefore) useCorpus(described); // or it is outdated already
    clearNotice(trouble);
  } catch (error) {
    notifyOfFailure(trouble, error, show);
  }
}

export function hide() {
  if (recorder.isRecording) stopTake();
  recorder.close();
}

function useCorpus(described) {
  const earlierText = currentText();
  const earlierTakes = takes;
  corpus = described;
  takes = new Map(Object.entries(corpus.takes));
  for (const [text, take] of earlierTakes) {
    if (takes.get(text)?.name === take.name) takes.set(text, take);
  }
  const earlier = corpus.prompts.indexOf(earlierText);
  const firstOpen = corpus.prompts.findIndex((text) => !takes.has(text));
  position = earlier >= 0 ? earlier : Math.max(0, firstOpen);

  const hasPrompts = corpus.prompts.length > 0;
  byId("recorder").hidden = false;
  byId("stage").hidden = !hasPrompts;
  byId("own-text").open = !hasPrompts;
  byId("prompt").lang = corpus.language;
  byId("credit").textContent = hasPrompts
    ? corpus.credit
    : `No sentences are shipped for “${corpus.language}”. Paste a text of your own to read.`;
  render();
  adviseOnSentence();
}

function currentText() {
  return corpus?.prompts[position];
}

function stateOfSentence() {
  if (activity) return activity;
  if (!takes.has(currentText())) return "open";
  return takes.get(currentText()).faults?.length ? "flagged" : "saved";
}

function render() {
  const state = stateOfSentence();
  const isSaved = state === "saved" || state === "flagged";
  const hasEnough = corpus.seconds >= corpus.seconds_needed;
  const minutesNeeded = corpus.seconds_needed / 60;
  byId("minutes").textContent =
    `${Math.floor(corpus.seconds / 60)} min ${Math.floor(corpus.seconds % 60)} s`;
  byId("minutes-needed").textContent = hasEnough
    ? `recorded. That is enough to train, and more makes the voice clearer.`
    : `of the ${minutesNeeded} min needed`;
  byId("amount").value = corpus.seconds / corpus.seconds_needed;

  setText(byId("prompt"), currentText() ?? "");
  byId("prompt-number").textContent = `Sentence ${position + 1} of ${corpus.prompts.length}`;
  [byId("take-state").textContent, byId("take-state").dataset.tone] = BADGES[state];
  byId("stage").dataset.state = state;
  byId("take").firstChild.textContent = state === "recording" ? "Stop" : "Record";
  byId("microphones").disabled = activity !== null && activity !== "opening";
  byId("previous").hidden = state === "recording";
  byId("cancel").hidden = state !== "recording";
  setAvailable(byId("cancel"), state === "recording");
  setAvailable(byId("take"), state === "open" || state === "recording");
  setAvailable(byId("hear"), isSaved);
  setAvailable(byId("redo"), isSaved || state === "unsaved" || state === "recording");
  setAvailable(byId("previous"), !activity && position > 0);
  setAvailable(byId("next"), !activity && position < corpus.prompts.length - 1);
}

function adviseOnSentence() {
  const state = stateOfSentence();
  if (state === "open") {
    notify(notice, "plain", "Press Record, wait a moment, read the sentence, and press Stop.");
  } else if (state === "flagged") {
    const { faults } = takes.get(currentText());
    const lines = faults.map(
      ({ kind, finding, remedy }) => `${capitalised(kind)}: ${finding}. ${remedy}`,
    );
    notify(notice, "warning", [...lines, "The take is saved, but it is best to redo it."]);
  } else if (corpus.prompts.every((text) => takes.has(text))) {
    notify(
      notice,
      "good",
      "Saved. Every sentence has a take: train now, or read more text of your own.",
    );
  } else if (position === corpus.prompts.length - 1) {
    notify(
      notice,
      "good",
      "Saved. This is the last sentence, so go back to those that you skipped.",
    );
  } else {
    notify(notice, "good", "Saved. Go on to the next sentence.");
  }
}

/** Resolves to whether the microphone is open. `retry` is offered if it is not. */
async function openMicrophone(retry, deviceId = null) {
  const activityBefore = activity;
  activity = "opening";
  render();
  const asking = setTimeout(
    () => notify(notice, "plain", "Allow the microphone when your browser asks."),
    300,
  );
  try {
    await recorder.open(deviceId);
    if (byId("record-view").hidden) recorder.close(); // the user left while the browser asked
    return !byId("record-view").hidden;
  } catch (error) {
    if (error.cause?.name === "OverconstrainedError") recorder.forgetChoice();
    notifyOfFailure(notice, error, retry);
    return false;
  } finally {
    clearTimeout(asking);
    activity = activityBefore;
    render();
  }
}

async function testMicrophone(deviceId = null) {
  if (activity || !(await openMicrophone(() => testMicrophone(), deviceId))) return;
  const advice =
    "Speak as you will read. The level should pass the first mark, and stay short of the second.";
  notify(
    notice,
    recorder.isProcessed ? "warning" : "plain",
    recorder.isProcessed ? PROCESSED : advice,
  );
  if (!deviceId) byId("take").focus(); // since the button that was pressed is gone
}

async function startTake() {
  stopPlaying();
  if (!(await openMicrophone(startTake))) return;
  pendingTake = null;
  activity = "recording";
  recorder.start(corpus.max_take_seconds);
  clearNotice(notice); // silently, or a screen reader would speak into the take
  render();
  byId("take").focus();
}

function stopTake() {
  pendingTake = { text: currentText(), ...recorder.stop() };
  return saveTake();
}

function cancelTake() {
  recorder.stop();
  activity = null;
  render();
  notify(notice, "plain", "Cancelled. Nothing was saved or replaced.");
  byId("take").focus();
}

async function endInterruptedTake(cause) {
  const saving = recorder.isRecording ? stopTake() : null;
  if (cause === "lost") recorder.close();
  await saving;
  if (activity) return;
  const messages = {
    full: `Recording stopped, since a take may last ${corpus.max_take_seconds} s. Hear it, or redo it.`,
    lost: "The microphone was disconnected. Plug it in again, and redo the last take if it was cut off.",
  };
  notify(notice, "warning", messages[cause]);
}

async function saveTake() {
  const { text, samples, sampleRate } = pendingTake;
  activity = "saving";
  clearNotice(notice);
  render();
  try {
    const saved = await postSamples("recording/takes", { text, sample_rate: sampleRate }, samples);
    corpus.seconds += saved.seconds - (takes.get(text)?.seconds ?? 0);
    takes.set(text, saved);
    savedTakes += 1;
    activity = pendingTake = null;
    adviseOnSentence();
  } catch (error) {
    if (error.status === 422) {
      activity = pendingTake = null; // it holds no speech, so there is nothing to keep
      notifyOfFailure(notice, error);
    } else {
      activity = "unsaved";
      const lines = [error.message, "The take waits here, so keep this tab open."];
      notify(notice, "bad", lines, { label: "Save again", action: saveTake });
    }
  }
  render();
}

async function hearTake() {
  if (isPlaying(byId("hear"))) return stopPlaying();
  const text = currentText();
  try {
    const buffer = await decode(await getAudio("recording/audio", { name: takes.get(text).name }));
    if (!activity && text === currentText()) play(buffer, byId("hear"));
  } catch (error) {
    notifyOfFailure(notice, error, hearTake);
  }
}

function moveBy(sentences) {
  stopPlaying();
  position += sentences;
  render();
  adviseOnSentence();
}

async function useText(text) {
  const box = byId("own-text-notice");
  if (activity) return notify(box, "warning", "Finish the take first.");
  try {
    useCorpus(await postJson("recording/text", { text }));
    clearNotice(box);
    byId("take").focus();
  } catch (error) {
    notifyOfFailure(box, error);
  }
}

onPress(byId("take"), () => (recorder.isRecording ? stopTake() : startTake()));
onPress(byId("cancel"), cancelTake);
onPress(byId("redo"), startTake);
onPress(byId("hear"), hearTake);
onPress(byId("previous"), () => moveBy(-1));
onPress(byId("next"), () => moveBy(1));
onPress(byId("test-microphone"), () => testMicrophone());
onPress(byId("use-shipped"), () => useText(""));
byId("microphones").addEventListener("change", ({ target }) => testMicrophone(target.value));
byId("own-text-form").addEventListener("submit", () => useText(byId("own-text-field").value));
// After a click on Next, the space bar must record, and not press Next again.
byId("stage").addEventListener("click", ({ target, detail }) => {
  if (detail > 0 && target.closest(".take-buttons")) byId("take").focus();
});
bindKeys(byId("stage"), {
  " ": byId("take"),
  escape: byId("cancel"),
  h: byId("hear"),
  r: byId("redo"),
  n: byId("next"),
  arrowright: byId("next"),
  b: byId("previous"),
  arrowleft: byId("previous"),
});
addEventListener("beforeunload", (event) => {
  if (pendingTake || recorder.isRecording) event.preventDefault();
});
