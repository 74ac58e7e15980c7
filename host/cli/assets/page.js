// @ts-check
// Follows the server's stream for the view that is open, and sends it the person's forms.

import "./keys.js";
import { fill, find, passSelectionOn } from "./panels.js";
import { rearrange, takesPress } from "./settle.js";

const RETRY_MS = 1500;
const SILENCE_MS = 12_000;
const TYPING_MS = 250;
const STOPPED = "Portcullis is not answering. Run “portcullis ui” again, and open the link that it prints.";
const NO_TOKEN = "This tab has no token for this run. Open the link that “portcullis ui” printed.";

const views = [...document.querySelectorAll("section")];
let stream = new AbortController();
let typing = 0;
let toast = 0;

/** Session storage belongs to one tab and one port, where a cookie would go to every port. */
const headers = () => ({ Authorization: `Bearer ${sessionStorage.getItem("token")}` });

function route() {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (token) {
    sessionStorage.setItem("token", token);
    history.replaceState(null, "", "#questions");
  }
  const open = views.find((view) => `#${view.dataset.view}` === location.hash) ?? views[0];
  find("#toast", HTMLOutputElement).classList.remove("shown");
  rearrange(() => {
    for (const view of views) view.hidden = view !== open;
    scrollTo(0, 0);
  });
  for (const link of document.querySelectorAll("a"))
    link.ariaCurrent = link.hash === `#${open?.dataset.view}` ? "page" : null;
  void follow();
}

/**
 * Shows the open view live, until another call takes over.
 * @param {string} [rows] how long a list to ask for
 */
async function follow(rows) {
  stream.abort();
  stream = new AbortController();
  const { signal } = stream;
  const view = find("section:not([hidden])", HTMLElement);
  const filter = view.querySelector(".filter");
  const query = fields(new FormData(filter instanceof HTMLFormElement ? filter : undefined));
  query.set("view", view.dataset.view ?? "");
  if (rows) query.set("rows", rows);
  view.querySelector(".list")?.setAttribute("aria-busy", "true");
  for (;;) {
    const why = await listen(query, signal).catch(() => STOPPED);
    if (signal.aborted) return;
    showConnection(why);
    if (why === NO_TOKEN) return;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/**
 * Reads one stream to its end, and says why it ended.
 * @param {URLSearchParams} query
 * @param {AbortSignal} signal
 */
async function listen(query, signal) {
  const silence = new AbortController();
  let watchdog = setTimeout(() => silence.abort(), SILENCE_MS);
  const response = await fetch(`/live?${query}`, {
    headers: headers(),
    signal: AbortSignal.any([signal, silence.signal]),
  });
  if (!response.ok || !response.body) return response.status === 401 ? NO_TOKEN : response.text();
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let partial = "";
  for (let chunk = await reader.read(); !chunk.done && !signal.aborted; chunk = await reader.read()) {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => silence.abort(), SILENCE_MS);
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) {
      const { panel, html } = /** @type {{panel: string, html: string}} */ (JSON.parse(line));
      fill(panel, html);
      if (panel === "questions") showConnection("");
    }
  }
  return STOPPED;
}

/** @param {string} problem why the page is out of date, if it is */
function showConnection(problem) {
  const gone = find("#gone", HTMLElement);
  rearrange(() => {
    if (gone.textContent !== problem) gone.textContent = problem;
    gone.hidden = !problem;
  });
  for (const part of ["#views", "[data-panel=mode]"]) find(part, HTMLElement).inert = Boolean(problem);
  const waiting = problem ? 0 : Number(document.querySelector("#waiting")?.getAttribute("value") ?? 0);
  const count = find("#count", HTMLElement);
  if (waiting > Number(count.textContent))
    find("#announcement", HTMLElement).textContent = `Questions waiting: ${waiting}`;
  count.textContent = problem ? "?" : String(waiting);
  count.classList.toggle("some", waiting > 0);
  document.title = problem ? "Disconnected · Portcullis" : waiting ? `(${waiting}) Portcullis` : "Portcullis";
  const [icon, href] = [find("#icon", HTMLLinkElement), waiting ? "/icon-waiting.svg" : "/icon.svg"];
  if (icon.getAttribute("href") !== href) icon.href = href;
}

/** @param {FormData} form */
function fields(form) {
  return new URLSearchParams([...form].filter(([, value]) => value).map(([name, value]) => [name, String(value)]));
}

/**
 * @param {DOMStringMap} words a button's `data-ask`, `data-because` and `data-verb`
 * @returns {Promise<boolean>}
 */
function confirmed(words) {
  const dialog = find("#confirm", HTMLDialogElement);
  for (const part of ["ask", "because", "verb"]) find(`#confirm-${part}`, HTMLElement).textContent = words[part] ?? "";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }),
  );
}

/**
 * @param {string} text
 * @param {boolean} ok
 */
function tell(text, ok) {
  const output = find("#toast", HTMLOutputElement);
  output.value = text;
  output.className = ok ? "shown" : "shown failed";
  clearTimeout(toast);
  toast = setTimeout(() => output.classList.remove("shown"), (ok ? 2500 : 8000) + text.length * 30);
}

/**
 * @param {string} path
 * @param {URLSearchParams} body
 */
async function post(path, body) {
  try {
    const response = await fetch(path, { method: "POST", headers: headers(), body });
    return { ok: response.ok, text: await response.text() };
  } catch {
    return { ok: false, text: STOPPED };
  }
}

/**
 * Fills a place with what the server renders on request, unless it is emptied or filled again meanwhile.
 * @param {Element} place
 * @param {string} path
 * @param {Record<string, string>} form
 */
async function load(place, path, form) {
  const note = Object.assign(document.createElement("p"), { className: "quiet", textContent: "Fetching…" });
  place.replaceChildren(note);
  const { ok, text } = await post(path, new URLSearchParams(form));
  if (!ok) Object.assign(note, { className: "problem", textContent: text });
  else if (note.isConnected) place.innerHTML = text;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement} button
 */
async function send(form, button) {
  const body = fields(new FormData(form, button));
  if (form.ariaBusy || !takesPress(form) || (button.dataset.ask && !(await confirmed(button.dataset)))) return;
  const row = form.closest(".row");
  if (row) passSelectionOn(row);
  form.ariaBusy = "true";
  const { ok, text } = await post(form.action, body);
  form.ariaBusy = null;
  const problem = form.querySelector("output");
  if (problem) problem.value = ok ? "" : text;
  if (ok) form.closest("dialog")?.close();
  if (ok || !problem) tell(text, ok);
}

addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement) || form.method === "dialog") return;
  event.preventDefault();
  if (submitter) void send(form, submitter);
});

addEventListener("click", ({ target }) => {
  const { opens, closes, rows } = (target instanceof Element && target.closest("button")?.dataset) || {};
  if (closes !== undefined) find("dialog[open]", HTMLDialogElement).close();
  if (rows) void follow(rows);
  if (opens) {
    // What was picked last time must be picked again.
    find(`#${opens} form`, HTMLFormElement).reset();
    find(`#${opens}`, HTMLDialogElement).showModal();
  }
  if (opens === "auto-dialog") void load(find("#installs", HTMLElement), "/installs", {});
});

addEventListener("change", ({ target }) => {
  if (!(target instanceof HTMLInputElement && target.name === "pick")) return;
  const place = target.parentElement?.nextElementSibling;
  place?.replaceChildren();
  if (place && target.checked) void load(place, "/installs/question", { pick: target.value });
});

addEventListener("input", ({ target }) => {
  if (!(target instanceof Element && target.closest(".filter"))) return;
  clearTimeout(typing);
  typing = setTimeout(() => follow(), TYPING_MS);
});

addEventListener("hashchange", route);
route();
