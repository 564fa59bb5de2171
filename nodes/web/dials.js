// What a model was given for a repair, and the dials with which to have it made again.
import { block, button, element } from "./elements.js";

const MAX_CHARACTERS = 1000;

const labelled = (text, control) => element("label", { className: "dial" }, text, control);

// Returns the dials of an attempt. What is typed in them stays in `panel.typed` until it is sent.
export function dials(panel, attempt) {
  const given = attempt.given;
  const typed = panel.typed[attempt.picture] ??= {};
  const field = (tag, name, properties) => {
    const control = element(tag, { ...properties, value: typed[name] ?? given[name] });
    control.oninput = () => typed[name] = control.value;
    return control;
  };
  const number = (name, min, max, step) => field("input", name, { type: "number", min, max, step });
  const changes = () =>
    Object.fromEntries(
      Object.entries(typed)
        .filter(([name, value]) => value !== String(given[name]))
        .map(([name, value]) => [name, name === "words" ? value : Number(value)]),
    );
  return block(
    "dials",
    block("hint", "It paints inside the cyan line. What is inside the magenta one is kept."),
    labelled("Words", field("textarea", "words", { maxLength: MAX_CHARACTERS })),
    labelled("Strength", number("strength", 0.05, 1, 0.05)),
    labelled("Grow the mask, px", number("growth", -256, 256, 1)),
    button(
      "Make it again",
      "Makes only this repair again, with these settings",
      () => panel.give(attempt, { do: "again", ...changes() }),
    ),
  );
}
