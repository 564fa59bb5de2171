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
