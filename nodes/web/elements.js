// Builds the page's elements. Strings become text nodes, so nobody's words are read as markup.

const { document } = globalThis;

// Returns a new element. Children may come in arrays, and falsy ones are left out.
export function element(tag, properties = {}, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children.flat().filter(Boolean));
  return created;
}

export const block = (className, ...children) => element("div", { className }, ...children);

export const button = (label, title, onclick) =>
  element("button", { type: "button", title, onclick }, label);

const SCROLLING_PANES = [".attempts", ".viewer", ".details"];
const nameOf = (control) => control.ariaLabel ?? control.textContent;

// Replaces the children of `root`. The keyboard's focus and the scroll bars stay where they were.
export function redraw(root, children) {
  const focusedName = root.contains(document.activeElement) && nameOf(document.activeElement);
  const scrollPositions = SCROLLING_PANES.map((selector) => root.querySelector(selector))
    .map((pane) => pane && [pane.scrollLeft, pane.scrollTop]);
  root.replaceChildren(...children.filter(Boolean));
  SCROLLING_PANES.forEach((selector, index) =>
    root.querySelector(selector)?.scrollTo(...scrollPositions[index] ?? [0, 0])
  );
  if (focusedName === false) return;
  const controls = [...root.querySelectorAll("button, input, [tabindex]")];
  const toFocus = controls.find((control) => nameOf(control) === focusedName) ?? controls.at(-1);
  toFocus?.focus({ preventScroll: true });
}
