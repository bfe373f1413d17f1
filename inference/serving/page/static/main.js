// Opens the page: asks for the key if the server has one, and shows the view of the address.

import * as blind from "./listen/blind.js";
import * as speak from "./listen/speak.js";
import * as training from "./listen/training.js";
import * as record from "./record/record.js";
import * as review from "./review/review.js";
import { getJson, rememberKey, whenServerAnswers } from "./shared/api.js";
import { byId, showCommand } from "./shared/dom.js";
import { notify } from "./shared/notices.js";
import { stopPlaying } from "./shared/player.js";

// Each module has `show(overview)`, and may have `hide()`.
const VIEWS = {
  "#record": { section: "record-view", title: "Record", module: record, needsCorpus: true },
  "#review": { section: "review-view", title: "Review", module: review, needsCorpus: true },
  "#listen": { section: "speak", title: "Listen", module: speak },
  "#listen/training": { section: "training", title: "Training", module: training },
  "#listen/blind": { section: "blind", title: "Blind test", module: blind },
};
const EXAMPLE_TRAINING =
  "accelerate launch train_vits.py -p Configs/vits_quick.yml --set train_data=corpora/mine --set max_minutes=30";

let shownModule = null;

async function fetchOverview() {
  for (let hasAsked = false; ;) {
    try {
      return await getJson("overview");
    } catch (error) {
      if (error.status === 401) {
        await askForKey(hasAsked);
        hasAsked = true;
      } else if (error.isOffline) {
        await whenServerAnswers();
      } else {
        throw error;
      }
    }
  }
}

async function askForKey(wasWrong) {
  const form = byId("key-form");
  byId("opening").hidden = true;
  form.hidden = false;
  if (wasWrong) notify(byId("key-notice"), "bad", "That is not the server's key. Try again.");
  byId("key").select();
  await new Promise((resolve) => form.addEventListener("submit", resolve, { once: true }));
  rememberKey(byId("key").value);
}

function showView(overview, movesFocus) {
  const address = location.hash in VIEWS ? location.hash : overview.first_view;
  const view = VIEWS[address];
  const lacksCorpus = view.needsCorpus && !overview.corpus;
  const section = byId(lacksCorpus ? "no-corpus" : view.section);

  stopPlaying();
  shownModule?.hide?.();
  for (const other of document.querySelectorAll("main > section")) other.hidden = other !== section;
  byId("listen-nav").hidden = !address.startsWith("#listen");
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.closest("header")
      ? address.startsWith(link.hash)
      : address === link.hash;
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  document.title = `${view.title} · voxloop`;
  if (movesFocus) section.querySelector("h1").focus({ preventScroll: true });
  shownModule = lacksCorpus ? null : view.module;
  shownModule?.show(overview);
}

document.addEventListener("submit", (event) => event.preventDefault());
try {
  const overview = await fetchOverview();
  byId("opening").hidden = true;
  byId("key-form").hidden = true;
  byId("corpus-name").textContent = overview.corpus ?? "";
  for (const box of document.querySelectorAll("[data-command]")) {
    const isTraining = box.dataset.command === "training";
    showCommand(
      box,
      isTraining ? (overview.training_command ?? EXAMPLE_TRAINING) : box.dataset.command,
    );
  }
  addEventListener("hashchange", () => showView(overview, true));
  showView(overview, false);
} catch (error) {
  byId("opening").textContent = error.message;
}
