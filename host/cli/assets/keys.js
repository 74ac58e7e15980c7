// @ts-check
// The keyboard. A letter presses the button that names it: `data-key` in the selected row, `data-shortcut` anywhere.

/** @param {string} selector */
const inView = (selector) =>
  [...document.querySelectorAll(selector)]
    .filter((found) => found instanceof HTMLElement)
    .filter((found) => found.checkVisibility());

/**
 * @param {Element | null} row
 * @param {number} step
 */
function select(row, step) {
  const rows = inView(".row");
  const next =
    row instanceof HTMLElement
      ? rows[rows.indexOf(row) + step]
      : rows.find((other) => other.getBoundingClientRect().top > 0);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

addEventListener("keydown", (event) => {
  const { target } = event;
  const key = event.key.toLowerCase();
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey || event.altKey) return;
  // A held Enter would press whatever comes under it next.
  if (event.repeat && key === "enter") return event.preventDefault();
  if (document.querySelector("dialog[open]")) return;
  if (key === "escape") {
    // The browser would empty a search field.
    event.preventDefault();
    return target.blur();
  }
  if (target.matches("select, input:not([type=checkbox])")) return;

  const row = target.closest(".row");
  const name = CSS.escape(key);
  const button = row?.querySelector(`[data-key="${name}"]`) ?? inView(`[data-shortcut="${name}"]`)[0];
  if (key === "j" || key === "k") select(row, key === "j" ? 1 : -1);
  else if (key === "/") inView("[type=search]")[0]?.focus();
  else if (button instanceof HTMLElement && !event.repeat) button.click();
  else return;
  event.preventDefault();
});
