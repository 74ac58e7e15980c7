// @ts-check
// A row that has just appeared or moved takes no answer, since that click or key was meant for something else.

const SETTLE_MS = 700;

/** @type {WeakMap<Element, {at: number, timer: number}>} */
const settles = new WeakMap();
/** When the press that is under way began. A slow click is judged by its start. */
let pressed = Infinity;

const rows = () => [...document.querySelectorAll("[data-settles]")];

/** @param {Element} row */
export function unsettle(row) {
  clearTimeout(settles.get(row)?.timer);
  row.classList.add("unsettled");
  const timer = setTimeout(() => row.classList.remove("unsettled"), SETTLE_MS);
  settles.set(row, { at: performance.now() + SETTLE_MS, timer });
}

/**
 * Whether a press on this element counts. One that comes too soon restarts the wait, so hammering gets nowhere.
 * @param {Element} element
 */
export function takesPress(element) {
  const row = element.closest("[data-settles]");
  if (!row) return true;
  // A selected row that has been scrolled away is not the one that the person is reading.
  const { top, bottom } = row.getBoundingClientRect();
  const isInView = top < innerHeight && bottom > (document.querySelector("header")?.offsetHeight ?? 0);
  if (isInView && Math.min(pressed, performance.now()) >= (settles.get(row)?.at ?? Infinity)) return true;
  if (!isInView) row.scrollIntoView();
  unsettle(row);
  return false;
}

/**
 * Changes the page, and unsettles each row whose buttons are not where they were.
 * @param {() => void} change
 */
export function rearrange(change) {
  /** @param {Element} row */
  const place = (row) => Math.round(row.querySelector("form")?.getBoundingClientRect().bottom ?? 0);
  const before = new Map(rows().map((row) => [row, place(row)]));
  change();
  const moved = rows().filter((row) => before.get(row) !== place(row));
  moved.forEach(unsettle);
}

for (const type of ["pointerdown", "keydown"]) {
  addEventListener(type, (event) => (pressed = event.timeStamp), true);
}
for (const type of ["pointerup", "pointercancel", "keyup", "blur"]) {
  addEventListener(type, () => setTimeout(() => (pressed = Infinity)));
}
// Each of these can put a question under a pointer that was aimed elsewhere.
for (const type of ["visibilitychange", "resize", "close", "change"]) {
  addEventListener(type, () => rows().forEach(unsettle), true);
}
