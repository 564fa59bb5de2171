// The menu of what can be done with the selected thing, box or point.
import { block, button, element } from "./elements.js";

// Returns the menu. It calls `give` with an order, and `select` with another selection.
export function menu(image, selection, typed, give, select) {
  const { thing, box, point, to, isDrawn, plus, minus } = selection;
  const order = (name, fields) => give({ do: name, thing, box, point, plus, minus, ...fields });
  const words = element("input", {
    type: "text",
    placeholder: "Change it in words",
    ariaLabel: "Change it in words",
    maxLength: 1000,
    value: typed.words ?? "",
    oninput: () => typed.words = words.value,
  });
  const change = () => words.value.trim() ? order("change", { words: words.value }) : words.focus();
  words.addEventListener("keydown", (event) => event.key === "Enter" && change());
  const countAsButton = (name) =>
    button(
      `Count as: ${name}`,
      "Adds an outline that was missed",
      () => order("mark", { thing: name }),
    );
  const placeName = box ? "This box" : "What is here";
  const name = thing ? `${thing} ${selection.number}. Drag it to move it` : placeName;
  return block(
    "menu",
    block("hint", `${name}. Shift-click adds a part, and Alt-click takes one away.`),
    to && button("Move it here", "", () => order("move", { to })),
    button("Remove", "Erases it, and paints the ground", () => order("remove")),
    button("One more", "Puts a copy on free ground", () => order("copy")),
    button(
      "Draw it again",
      "Repaints it, enlarged. Words in the box say what it is",
      () => order("redraw", { words: words.value || undefined }),
    ),
    words,
    button("Change", "Edits only this, as the words say", change),
    thing && button(`Not a ${thing}`, "Strikes out this outline", () => order("strike")),
    isDrawn && image.names.map(countAsButton),
    isDrawn && button("Move", "Then drag it, or use the arrow keys", () => select({ box })),
    button("Cancel", "", () => select(null)),
  );
}
