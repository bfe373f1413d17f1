// The Review view: the corpus's clips a page at a time, worst first.

import { getJson, postJson, sleep, whenServerAnswers } from "../shared/api.js";
import { byId, counted, element, onPress, setAvailable, setText } from "../shared/dom.js";
import { clearNotice, notify, notifyOfFailure } from "../shared/notices.js";
import { stopPlaying } from "../shared/player.js";
import { ClipCard } from "./clip-card.js";

const PAGE_CLIPS = 20;
const POLL_MILLISECONDS = 700;
const SEARCH_DELAY_MILLISECONDS = 250;

const trouble = byId("review-trouble");
const filters = byId("filters");
const cardsByElement = new WeakMap();
const nearScreen = new IntersectionObserver(loadAudioOfCards, { rootMargin: "400px" });

// The order stays while the reviewer works through it, or mended clips would shift the pages.
let keys = null;
let firstShown = 0;
let cards = new Map(); // by key
let hasWorkedOnList = false;
let latestListing = 0; // so that a slow answer cannot replace a later one
let isFollowing = false;
let startedChecks = 0; // a state that was asked for before the latest one began is outdated
let searchTimer = null;

export async function show() {
  try {
    hasWorkedOnList = firstShown > 0;
    render(await postJson("review/check"));
    followCheck();
  } catch (error) {
    notifyOfFailure(trouble, error, show);
  }
}

/** Shows the server's state until its check of the corpus is over. */
async function followCheck() {
  startedChecks += 1;
  if (isFollowing) return;
  isFollowing = true;
  try {
    let state = await currentState();
    for (; state.is_checking; state = await currentState()) {
      render(state);
      if (state.is_ready && keys === null) await listClips();
      await sleep(POLL_MILLISECONDS);
    }
    isFollowing = false;
    render(state);
    const isInUse = hasWorkedOnList || [...cards.values()].some((card) => card.hasUnsavedWork);
    if (state.is_ready && !isInUse) await listClips();
    if (state.is_ready && isInUse) await Promise.all([updateCards(), offerNewClips()]);
  } catch (error) {
    isFollowing = false;
    if (error.isOffline)
      whenServerAnswers()
        .then(() => sleep(POLL_MILLISECONDS))
        .then(followCheck);
    else notifyOfFailure(trouble, error, show);
  }
}

async function currentState() {
  const checksBefore = startedChecks;
  const state = await getJson("review");
  return startedChecks === checksBefore ? state : currentState();
}

async function offerNewClips() {
  const listed = new Set(keys);
  const added = (await getJson("review/order", new FormData(filters))).filter(
    (key) => !listed.has(key),
  );
  if (added.length === 0) return;
  const remedy = { label: "List them", action: listClips };
  notify(
    byId("list-notice"),
    "plain",
    `${counted(added.length, "more clip")} can be listed here now.`,
    remedy,
  );
}

/** Resolves to whether the cards can be replaced. One that could not be saved asks what to do. */
async function finishCards() {
  for (const card of cards.values()) {
    if (!(await card.finish())) return false;
  }
  return true;
}

function render(state) {
  byId("review-empty").hidden = !state.is_empty;
  byId("review-waiting").hidden = state.is_ready || !state.is_checking;
  if (!state.is_ready) setText(byId("review-progress"), state.progress);
  byId("review-list").hidden = !state.is_ready && keys === null;
  byId("check-again").textContent = state.is_checking ? "Checking…" : "Check again";
  if (state.error && !state.is_checking) notify(trouble, "bad", state.error.split("\n"));
  else clearNotice(trouble);
  if (!state.is_ready) return;

  const minutes = (state.seconds / 60).toLocaleString("en", { maximumFractionDigits: 1 });
  byId("review-totals").textContent =
    `${counted(state.counts.all, "clip")}, ${minutes} min to train on`;
  for (const radio of filters.elements.show) {
    radio.nextElementSibling.textContent = (state.counts[radio.value] ?? 0).toLocaleString("en");
  }
  const [verdict = "No clip can train yet. Mend the faults below.", ...advice] = state.advice;
  byId("verdict").textContent = verdict;
  byId("advice").replaceChildren(...advice.map((line) => element("li", {}, line)));
}

async function listClips() {
  if (!(await finishCards())) {
    const remedy = { label: "List them", action: listClips };
    return notify(
      byId("list-notice"),
      "warning",
      "Save or drop the change below, to list other clips.",
      remedy,
    );
  }
  const listing = ++latestListing;
  try {
    const ordered = await getJson("review/order", new FormData(filters));
    if (listing !== latestListing) return;
    keys = ordered;
    clearNotice(byId("list-notice"));
    await showPage(0);
  } catch (error) {
    notifyOfFailure(trouble, error, listClips);
  }
}

async function fetchClips(wanted) {
  return wanted.length
    ? getJson(
        "review/clips",
        wanted.map((key) => ["key", key]),
      )
    : [];
}

async function showPage(first) {
  const listing = ++latestListing;
  const clips = await fetchClips(keys.slice(first, first + PAGE_CLIPS));
  if (listing !== latestListing) return;
  firstShown = first;
  stopPlaying();
  nearScreen.disconnect();
  const earlierCards = cards;
  cards = new Map(clips.map((clip) => [clip.key, cardFor(clip, earlierCards.get(clip.key))]));
  byId("clips").replaceChildren(...[...cards.values()].map((card) => card.element));
  for (const card of cards.values()) nearScreen.observe(card.element);

  const last = Math.min(keys.length, first + PAGE_CLIPS);
  byId("clip-range").textContent = keys.length
    ? `${(first + 1).toLocaleString("en")}–${last.toLocaleString("en")} of ${counted(keys.length, "clip")}`
    : "No clip matches. Choose All, or clear the search.";
  setAvailable(byId("earlier-clips"), first > 0);
  setAvailable(byId("later-clips"), last < keys.length);
}

function cardFor(clip, earlierCard) {
  const card = earlierCard ?? new ClipCard(clip, followCheck);
  card.update(clip);
  cardsByElement.set(card.element, card);
  return card;
}

async function updateCards() {
  for (const clip of await fetchClips([...cards.keys()])) cards.get(clip.key)?.update(clip);
}

function loadAudioOfCards(entries) {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) continue;
    nearScreen.unobserve(target);
    cardsByElement.get(target).loadAudio();
  }
}

async function turnPage(pages) {
  try {
    hasWorkedOnList = true;
    if (!(await finishCards())) return;
    await showPage(firstShown + pages * PAGE_CLIPS);
    byId("clips").querySelector(".name")?.focus({ preventScroll: true });
    filters.scrollIntoView();
  } catch (error) {
    notifyOfFailure(trouble, error);
  }
}

onPress(byId("check-again"), show);
onPress(byId("earlier-clips"), () => turnPage(-1));
onPress(byId("later-clips"), () => turnPage(1));
byId("clips").addEventListener("focusin", () => (hasWorkedOnList = true));
byId("clips").addEventListener("pointerdown", () => (hasWorkedOnList = true));
filters.addEventListener("input", ({ target }) => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(listClips, target.name === "search" ? SEARCH_DELAY_MILLISECONDS : 0);
});
addEventListener("focus", () => updateCards().catch(() => {})); // another tab may have changed them
addEventListener("beforeunload", (event) => {
  if ([...cards.values()].some((card) => card.hasUnsavedWork)) event.preventDefault();
});
