// The Speak view: any voice says the listener's text, with the words that they have mended.

import { getJson, postForAudio, postJson } from "../shared/api.js";
import { byId, element } from "../shared/dom.js";
import { clearNotice, notify, notifyOfFailure } from "../shared/notices.js";
import { keepPronunciations, pronunciations, showPronunciations } from "./pronunciations.js";
import { VoiceFields } from "./voice-fields.js";

const notice = byId("speak-notice");
const fields = new VoiceFields(byId("speak-voice"), ["Speaker", "Style", "Language"], showVoice);

let speaking = null; // the AbortController of the latest request

export async function show(overview) {
  try {
    const voices = await getJson("voices");
    byId("no-voice").hidden = voices.length > 0;
    byId("speaker-desk").hidden = voices.length === 0;
    byId("voice-awaited").hidden = overview.runs.length === 0;
    byId("voice-remedy").hidden = overview.runs.length > 0;
    if (voices.length === 0) return;
    fields.offer(voices);
    showVoice();
    showPronunciations();
  } catch (error) {
    byId("speaker-desk").hidden = false;
    notifyOfFailure(notice, error, () => show(overview));
  }
}

export function hide() {
  speaking?.abort();
  clearNotice(notice);
}

function showVoice() {
  byId("speed-field").hidden = !fields.voice.has_speed;
  byId("mend-hint").textContent = fields.voice.takes_ipa
    ? "Spell it as it sounds, such as “sequel” for SQL, or give its IPA between slashes."
    : "Spell it as it sounds, such as “sequel” for SQL.";
}

function utterance(text, entries) {
  return {
    voice: fields.name,
    text,
    style: fields.chosen("Style"),
    language: fields.chosen("Language"),
    speed: fields.voice.has_speed ? byId("speed").valueAsNumber : 1,
    pronunciations: entries,
  };
}

/** Resolves to whether the text was spoken. A failure is shown in `box`. */
async function speak(text, entries, box) {
  speaking?.abort(); // which also stops the server's work on it
  speaking = new AbortController();
  clearNotice(byId("mend-notice"));
  notify(notice, "plain", "Speaking…");
  try {
    offerAudio(await postForAudio("speech", utterance(text, entries), speaking.signal), text);
    clearNotice(notice);
    return true;
  } catch (error) {
    if (error.name === "AbortError") return false;
    clearNotice(notice);
    notifyOfFailure(box, error);
    return false;
  }
}

function offerAudio(wav, text) {
  const player = byId("spoken");
  const link = byId("download");
  URL.revokeObjectURL(player.src);
  player.src = link.href = URL.createObjectURL(wav);
  const firstWords = text.match(/[\p{L}\p{M}\p{N}]+/gu)?.slice(0, 5) ?? ["speech"];
  link.download = `${firstWords.join("-").slice(0, 60)}.wav`;
  player.hidden = link.hidden = false;
  player.play().catch(() => {}); // where a browser forbids that, the player's own button remains
}

async function mendWord() {
  const word = byId("word").value.trim();
  const entries = { ...pronunciations(), [word]: byId("say-as").value.trim() };
  const text = byId("speak-text").value;
  const isInText = text.toLowerCase().includes(word.toLowerCase());
  // An entry is kept only once a voice has taken it, so that a wrong one cannot silence the page.
  if (await speak(isInText ? text : word, entries, byId("mend-notice"))) {
    keepPronunciations(entries);
    showPhonemes();
  }
}

/** Shows how the word is said now, as a start for mending its phones. */
async function showPhonemes() {
  const word = byId("word").value.trim();
  if (!word || !fields.voice.takes_ipa) return showVoice();
  try {
    const { phonemes } = await postJson("phonemes", utterance(word, pronunciations()));
    showVoice();
    byId("mend-hint").append(" It is now ", element("code", {}, `/${phonemes}/`), ".");
  } catch {
    showVoice(); // speaking the word will say what is wrong
  }
}

byId("speak-form").addEventListener("submit", () =>
  speak(byId("speak-text").value, pronunciations(), notice),
);
byId("speak-form").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("speak-form").requestSubmit();
});
byId("speed").addEventListener("input", ({ target }) => {
  byId("speed-value").textContent = `${target.valueAsNumber.toFixed(2)}×`;
});
byId("mend-form").addEventListener("submit", mendWord);
byId("word").addEventListener("change", showPhonemes);
