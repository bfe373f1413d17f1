// Requests to the server. Every failure becomes an error whose message says what to do.

import { byId } from "./dom.js";
import { clearNotice, notify } from "./notices.js";

const KEY_ITEM = "voxloop key";
const RETRY_MILLISECONDS = 1500;

let serverReturn = null; // a promise, while the server does not answer

export function rememberKey(key) {
  // A header holds bytes, and the server compares them with the key's UTF-8.
  sessionStorage.setItem(KEY_ITEM, String.fromCharCode(...new TextEncoder().encode(key.trim())));
}

/** `query` is whatever URLSearchParams takes. */
export function getJson(path, query) {
  return request(path, query, {}, (response) => response.json());
}

export function getAudio(path, query) {
  return request(path, query, {}, (response) => response.blob());
}

export function postJson(path, fields = {}) {
  return request(path, {}, jsonPost(fields), (response) => response.json());
}

export function postForAudio(path, fields, signal) {
  return request(path, {}, { ...jsonPost(fields), signal }, (response) => response.blob());
}

export function postSamples(path, query, samples) {
  const options = { method: "POST", body: samples };
  return request(path, query, options, (response) => response.json());
}

export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Shows that the server is gone, until it answers again. */
export function whenServerAnswers() {
  serverReturn ??= waitForServer();
  return serverReturn;
}

async function waitForServer() {
  const answers = () =>
    fetch("static/icon.svg").then(
      () => true,
      () => false,
    );
  while (!(await answers())) {
    notify(byId("offline"), "bad", [
      "The server has stopped, or cannot be reached.",
      "Start serve.py again with the same command. This page will carry on, and all that it showed as saved is safe.",
    ]);
    await sleep(RETRY_MILLISECONDS);
  }
  clearNotice(byId("offline"));
  serverReturn = null;
}

function jsonPost(fields) {
  return { method: "POST", body: JSON.stringify(fields) };
}

async function request(path, query, options, read) {
  const key = sessionStorage.getItem(KEY_ITEM);
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  let response;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { ...options, headers });
    if (response.ok) return await read(response);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    whenServerAnswers();
    const message =
      "The server did not answer. Start it again if it has stopped, and then try again.";
    throw Object.assign(new Error(message), { isOffline: true });
  }
  throw Object.assign(new Error(await refusalIn(response)), { status: response.status });
}

async function refusalIn(response) {
  if (response.status === 401)
    return "The server has another key now. Reload the page to enter it.";
  const body = await response.json().catch(() => null); // a proxy may answer in its own form
  return (
    body?.error?.message ?? `The server answered ${response.status}. Check that serve.py runs.`
  );
}
