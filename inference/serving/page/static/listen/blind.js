// The blind test: two voices say the same sentences, and the listener chooses between them.

import { getJson, postJson } from "../shared/api.js";
import { bindKeys, byId, counted, onPress, setAvailable } from "../shared/dom.js";
import { clearNotice, notify, notifyOfFailure } from "../shared/notices.js";
import { decode, play, stopPlaying } from "../shared/player.js";
import { VoiceFields } from "./voice-fields.js";

const ROUND_TRIALS = 20;
const SIDES = ["first", "second"];

const notice = byId("blind-notice");
const oneVoice = new VoiceFields(byId("one-voice"), ["Speaker"]);
const otherVoice = new VoiceFields(byId("other-voice"), ["Speaker"]);

let round = null; // { pair, length, answered }
let trial = null; // { token, buffers, heard }, while it waits for a choice

export async function show() {
  if (round) return;
  try {
    const voices = await getJson("voices");
    const hasTwo = voices.flatMap((voice) => voice.speakers).length > 1;
    byId("too-few-voices").hidden = hasTwo;
    byId("blind-form").hidden = !hasTwo;
    if (!hasTwo) return;
    oneVoice.offer(voices);
    otherVoice.offer(
      voices,
      voices.find((voice) => voice.model !== voices[0].model) ?? voices.at(-1),
    );
  } catch (error) {
    notifyOfFailure(notice, error, show);
  }
}

function chosenPair() {
  const lines = byId("blind-sentences")
    .value.split("\n")
    .map((line) => line.trim());
  return {
    voices: [oneVoice.name, otherVoice.name],
    sentences: [...new Set(lines.filter(Boolean))],
  };
}

function startRound() {
  const pair = chosenPair();
  round = {
    pair,
    length: Math.min(ROUND_TRIALS, pair.sentences.length || ROUND_TRIALS),
    answered: 0,
  };
  byId("result").hidden = true;
  nextTrial();
}

async function nextTrial() {
  const askingRound = round;
  trial = null;
  renderButtons();
  notify(notice, "plain", "Both voices are speaking…");
  try {
    const made = await postJson("blind/trial", round.pair);
    const buffers = await Promise.all(made.audio.map((wav) => decode(blobOf(wav))));
    if (round !== askingRound) return;
    trial = { token: made.trial, buffers, heard: new Set() };
    const isFirst = byId("trial").hidden;
    byId("blind-form").hidden = true;
    byId("trial").hidden = false;
    byId("trial-number").textContent = `Pair ${round.answered + 1} of ${round.length}`;
    byId("trial-text").textContent = made.text;
    notify(notice, "plain", "Hear both to the end, and then choose.");
    if (isFirst) byId("play-first").focus();
    renderButtons();
  } catch (error) {
    if (round !== askingRound) return;
    if (byId("trial").hidden) round = null;
    notifyOfFailure(notice, error, round && nextTrial);
  }
}

function blobOf(base64) {
  return new Blob([Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))]);
}

function renderButtons() {
  for (const side of SIDES) setAvailable(byId(`play-${side}`), trial !== null);
  const hasHeardBoth = trial?.heard.size === SIDES.length;
  for (const side of [...SIDES, "neither"]) setAvailable(byId(`prefer-${side}`), hasHeardBoth);
}

async function playSide(side) {
  const playedTrial = trial;
  const reachedEnd = await play(trial.buffers[SIDES.indexOf(side)], byId(`play-${side}`));
  if (reachedEnd) playedTrial.heard.add(side);
  renderButtons();
}

async function choose(preferred) {
  const answeredTrial = trial;
  const answeredRound = round;
  stopPlaying();
  trial = null;
  renderButtons();
  try {
    await postJson("blind/choice", { trial: answeredTrial.token, preferred });
  } catch (error) {
    if (error.status === 409)
      return notify(notice, "warning", error.message, { label: "Go on", action: nextTrial });
    trial = answeredTrial;
    renderButtons();
    return notify(notice, "bad", [error.message, "Your choice is not saved. Make it again."]);
  }
  if (round !== answeredRound) return;
  round.answered += 1;
  if (round.answered < round.length) nextTrial();
  else finishRound();
}

function finishRound() {
  const { pair } = round;
  round = trial = null;
  stopPlaying();
  byId("trial").hidden = true;
  byId("blind-form").hidden = false;
  showResult(pair);
}

async function showResult(pair) {
  notify(notice, "plain", "Counting the choices…");
  try {
    renderResult(await postJson("blind/result", pair));
    clearNotice(notice);
  } catch (error) {
    notifyOfFailure(notice, error, () => showResult(pair));
  }
}

function renderResult({
  names: [one, other],
  wins,
  losses,
  ties,
  share,
  interval,
  is_clear,
  file,
}) {
  const percent = (fraction) => `${Math.round(100 * fraction)}%`;
  const choices = wins + losses + ties;
  let verdict = "These choices are too few, or too even, to tell";
  if (is_clear) verdict = `You prefer ${share > 0.5 ? one : other}`;
  if (choices === 0) verdict = "These voices have not been compared yet. Press Start.";
  let words = `In ${counted(choices, "pair")}, you chose ${one} in ${wins}, ${other} in ${losses}, and neither in ${ties}.`;
  const scale = byId("result-scale");
  scale.hidden = interval === null;
  if (interval) {
    const [low, high] = interval;
    words += ` The preference for ${one} is ${percent(share)}, with a 95% confidence interval of ${percent(low)} to ${percent(high)}.`;
    for (const [name, value] of Object.entries({ low, high, share }))
      scale.style.setProperty(`--${name}`, value);
    scale.children[1].textContent = other;
    scale.children[3].textContent = one;
  }
  byId("result").hidden = false;
  byId("result-verdict").textContent = verdict;
  byId("result-words").textContent = words;
  byId("result-method").textContent =
    `This counts every round with these two voices, as stored in ${file}. It holds for whoever listened, and not for other people.`;
  byId("result-verdict").focus();
}

byId("blind-form").addEventListener("submit", startRound);
onPress(byId("show-result"), () => showResult(chosenPair()));
onPress(byId("finish"), finishRound);
for (const side of SIDES) onPress(byId(`play-${side}`), () => playSide(side));
for (const side of [...SIDES, "neither"]) onPress(byId(`prefer-${side}`), () => choose(side));
bindKeys(byId("trial"), {
  1: byId("play-first"),
  2: byId("play-second"),
  a: byId("prefer-first"),
  b: byId("prefer-second"),
  n: byId("prefer-neither"),
});
