// What can be done with the thing or the box that is selected.
import { block, button, element } from "./elements.js";

// `give` takes an order, and `select` another selection.
export function menu(image, selection, give, select) {
  const { thing, box, point, to, isDrawn } = selection;
  const here = (name, more) => give({ do: name, thing, box, point, ...more });
  const words = element("input", {
    type: "text",
    placeholder: "Change it in words",
    ariaLabel: "Change it in words",
    maxLength: 1000,
  });
  const change = () => words.value.trim() ? here("change", { words: words.value }) : words.focus();
  words.addEventListener("keydown", (event) => event.key === "Enter" && change());
  const mark = (name) =>
    button(
      `Count as: ${name}`,
      "Adds an outline that was missed",
      () => here("mark", { thing: name }),
    );
  return block(
    "menu",
    block(
      "hint",
      thing
        ? `${thing} ${selection.number}. Drag it to move it`
        : box
        ? "This box"
        : "What is here",
    ),
    to && button("Move it here", "", () => here("move", { to })),
    button("Remove", "Erases it, and paints the ground", () => here("remove")),
    button("One more", "Puts a copy on free ground", () => here("copy")),
    button(
      "Draw it again",
      "Repaints it, enlarged. Words in the box say what it is",
      () => here("redraw", { words: words.value || undefined }),
    ),
    words,
    button("Change", "Edits only this, as the words say", change),
    thing && button(`Not a ${thing}`, "Strikes out this outline", () => here("strike")),
    isDrawn && image.names.map(mark),
    isDrawn && button("Move", "Then drag it, or use the arrow keys", () => select({ box })),
    button("Cancel", "", () => select(null)),
  );
}
