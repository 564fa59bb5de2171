// Builds the page's elements. Strings become text nodes, so nobody's words are read as markup.

const { document } = globalThis;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export const block = (className, ...children) => element("div", { className }, ...children);

export const button = (label, title, onclick) =>
  element("button", { type: "button", title, onclick }, label);

const SCROLLING = [".attempts", ".viewer", ".details"];
const nameOf = (control) => control.ariaLabel ?? control.textContent;

// The keyboard's focus and the scroll bars stay where they were.
export function redraw(root, children) {
  const focused = root.contains(document.activeElement) && nameOf(document.activeElement);
  const scrolled = SCROLLING.map((own) => root.querySelector(own))
    .map((own) => own && [own.scrollLeft, own.scrollTop]);
  root.replaceChildren(...children.filter(Boolean));
  SCROLLING.forEach((own, index) =>
    root.querySelector(own)?.scrollTo(...scrolled[index] ?? [0, 0])
  );
  if (focused === false) return;
  const controls = [...root.querySelectorAll("button, input, [tabindex]")];
  (controls.find((own) => nameOf(own) === focused) ?? controls.at(-1))?.focus({
    preventScroll: true,
  });
}
