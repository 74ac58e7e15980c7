// @ts-check
// Puts the server's HTML into the page, touching only what has changed, so that focus, scroll and selection stay.

import { rearrange, unsettle } from "./settle.js";

/** What the server sent for each element, before the page or the person changed it. @type {WeakMap<Element, string>} */
const sources = new WeakMap();
/** Where the selection goes once a row that the person dealt with has gone. @type {WeakMap<Element, HTMLElement>} */
const successors = new WeakMap();

/**
 * The element that the page is known to have.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${selector}`);
}

/**
 * Picks the next row now, so that the selection never lands on one that the person has not seen.
 * @param {Element} row
 */
export function passSelectionOn(row) {
  const next = [row.nextElementSibling, row.previousElementSibling].find((other) => other?.matches(".row"));
  if (next instanceof HTMLElement) successors.set(row, next);
}

/**
 * @param {string} name
 * @param {string} html
 */
export function fill(name, html) {
  const panel = find(`[data-panel="${name}"]`, HTMLElement);
  const template = document.createElement("template");
  template.innerHTML = html;
  const old = new Map([...panel.children].map((child) => [sources.get(child), child]));
  const children = [...template.content.children].map((fresh) => {
    const child = old.get(fresh.outerHTML) ?? fresh;
    sources.set(child, fresh.outerHTML);
    return child;
  });
  const focused = document.activeElement;
  const selected = focused?.closest(".row");
  rearrange(() => {
    const kept = new Set(children);
    for (const child of [...panel.children]) if (!kept.has(child)) child.remove();
    children.forEach((child, index) => {
      if (panel.children[index] !== child) panel.insertBefore(child, panel.children[index] ?? null);
    });
    if (focused && !focused.isConnected) refocus(panel, focused.id || selected?.id, selected);
  });
  panel.removeAttribute("aria-busy");
}

/**
 * @param {HTMLElement} panel
 * @param {string | undefined} id
 * @param {Element | null | undefined} row
 */
function refocus(panel, id, row) {
  const same = id ? panel.querySelector(`#${CSS.escape(id)}`) : null;
  const next = row && successors.get(row);
  if (same instanceof HTMLElement) {
    same.focus({ preventScroll: true });
  } else if (next) {
    next.focus();
    unsettle(next);
  }
}
