// The Training view: a run's progress and scores, and each of its steps beside the recording.

import { getAudio, getJson } from "../shared/api.js";
import { byId, element, setOptions } from "../shared/dom.js";
import { clearNotice, notify, notifyOfFailure } from "../shared/notices.js";
import { decode, isPlaying, play, stopPlaying } from "../shared/player.js";
import { drawChart } from "./chart.js";

const POLL_MILLISECONDS = 3000;
const MAX_SAMPLED_STEPS = 12; // beside those that are saved
const RECORDING = null; // in place of a step

const stepButtons = new Map(); // by step
let run = null; // as the server describes it
let pollTimer = null;
let latestPress = 0;

export function show(overview) {
  byId("no-run").hidden = overview.runs.length > 0;
  if (overview.runs.length === 0) return;
  setOptions(
    byId("run-name"),
    overview.runs.map((name) => [name, name]),
  );
  refresh();
}

export function hide() {
  clearTimeout(pollTimer);
  latestPress += 1;
}

async function refresh() {
  const name = byId("run-name").value;
  try {
    const described = await getJson("run", { name });
    if (name === byId("run-name").value) run = described;
    clearNotice(byId("run-trouble"));
    render();
  } catch (error) {
    if (!error.isOffline) notifyOfFailure(byId("run-trouble"), error);
  }
  clearTimeout(pollTimer);
  if (!byId("training").hidden) pollTimer = setTimeout(refresh, POLL_MILLISECONDS);
}

function render() {
  byId("run").hidden = false;
  byId("run-step").textContent = `Step ${run.step.toLocaleString("en")}`;
  byId("run-state").textContent = run.is_training ? "Training" : "Not training";
  byId("run-state").dataset.tone = run.is_training ? "good" : "plain";
  byId("run-words").textContent = progressInWords();
  const progress = byId("run-progress");
  progress.hidden = !run.is_training;
  if (run.share_done === null) progress.removeAttribute("value");
  else progress.value = run.share_done;

  byId("scores").replaceChildren(...run.scores.map(figureOf));
  byId("more-scores").hidden = run.scores.length !== 1;
  drawChart(byId("chart"), run.loss, [
    { name: "training", points: run.training_curve },
    { name: "validation", points: run.validation_curve },
  ]);
  setOptions(
    byId("sentence"),
    run.sentences.map(({ id, text }) => [id, shortened(text)]),
  );
  renderSteps();
}

function progressInWords() {
  if (!run.is_training)
    return `To train further, run its command again. ${run.folder}/train.log says why it stopped.`;
  if (run.step === 0)
    return "It is preparing its corpus, or taking its first steps. This page follows it.";
  if (run.seconds_left === null)
    return "It has no limit, so stop it with Ctrl-C when it sounds good.";
  const minutes = Math.ceil(run.seconds_left / 60);
  return `About ${minutes < 120 ? `${minutes} min` : `${Math.round(minutes / 60)} hours`} left.`;
}

function figureOf({ title, value, recordings }) {
  const comparison = recordings === null ? [] : [element("small", {}, `recordings ${recordings}`)];
  return element("div", {}, element("dt", {}, title), element("dd", {}, value, ...comparison));
}

function shortened(text) {
  return text.length > 80 ? `${text.slice(0, 79)}…` : text;
}

function renderSteps() {
  const sentence = run.sentences[byId("sentence").selectedIndex];
  byId("sentence-field").hidden = byId("sentence-text").hidden = !sentence;
  byId("no-sentences").hidden = Boolean(sentence);
  byId("no-sentences").textContent =
    run.step === 0 && run.is_training
      ? "The sentences appear once the run has read its corpus."
      : "This run holds no clips out. To compare its saves, use Speak or the blind test.";
  byId("sentence-text").textContent = sentence?.text ?? "";

  const steps = sentence ? [RECORDING, ...stepsOf(sentence)] : [];
  const buttons = steps.map(buttonOf);
  const box = byId("steps");
  // Only new buttons are inserted, so that the keyboard's focus stays where it is.
  for (const shown of [...box.children]) if (!buttons.includes(shown)) shown.remove();
  buttons.forEach((button, index) => {
    if (box.children[index] !== button) box.insertBefore(button, box.children[index] ?? null);
  });
}

function stepsOf(sentence) {
  const stride = Math.ceil(sentence.sampled_steps.length / MAX_SAMPLED_STEPS);
  const sampled = sentence.sampled_steps.filter((_, index) => index % stride === 0);
  return [...new Set([...sampled, ...run.saved_steps])].sort((first, second) => first - second);
}

function buttonOf(step) {
  if (!stepButtons.has(step)) {
    const title = step === RECORDING ? "Recording" : `Step ${step.toLocaleString("en")}`;
    const button = element("button", { className: "play" }, title, element("small"));
    button.addEventListener("click", () => playStep(step, button));
    stepButtons.set(step, button);
  }
  const button = stepButtons.get(step);
  button.lastChild.textContent = step !== RECORDING && step === run.best_step ? "best" : "";
  return button;
}

async function playStep(step, button) {
  if (isPlaying(button)) return stopPlaying();
  const press = ++latestPress;
  const notice = byId("step-notice");
  const query = { name: byId("run-name").value, clip: byId("sentence").value };
  const waiting = setTimeout(
    () => notify(notice, "plain", "Loading that save, and speaking…"),
    300,
  );
  try {
    const buffer = await decode(
      await getAudio("run/audio", step === RECORDING ? query : { ...query, step }),
    );
    clearNotice(notice);
    if (press === latestPress) play(buffer, button);
  } catch (error) {
    notifyOfFailure(notice, error);
  }
  clearTimeout(waiting);
}

byId("run-name").addEventListener("change", refresh);
byId("sentence").addEventListener("change", renderSteps);
