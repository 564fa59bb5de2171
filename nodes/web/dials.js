// What a model was given for a repair, and the dials with which to have it made again.
import { api } from "../../scripts/api.js";
import { block, button, element } from "./elements.js";

const MAX_CHARACTERS = 1000;

const JOBS = {
  remove: "The hole",
  fill: "The old place",
  add: "The new thing",
  settle: "The new place",
  recolour: "The colour",
  redraw: "The thing",
  change: "The change",
};

const labelled = (text, control) => element("label", { className: "dial" }, text, control);

// Returns the index of the part of the repair that is on show.
const partOf = (panel, attempt) => panel.part < attempt.given.length ? panel.part : 0;

// Returns the picture of that part's crops, with both masks.
export function crops(panel, attempt) {
  const path = [panel.run.id, panel.imageIndex, attempt.step, partOf(panel, attempt)].join("/");
  const src = api.apiURL(`/grape_moce/runs/${path}`);
  const image = element("img", { src, className: "crops", alt: "What the model was given" });
  image.onerror = () => image.remove();
  return image;
}

// Returns a button for each part of the repair, if it asked the model for more than one thing.
function partTabs(panel, attempt) {
  const tab = ({ job, words }, part) => {
    const control = button(JOBS[job], words, () => panel.set({ part }));
    control.ariaPressed = part === partOf(panel, attempt);
    return control;
  };
  return attempt.given.length > 1 && block("actions", attempt.given.map(tab));
}

// Returns the dials of that part. What is typed in them stays in `panel.typed` until it is sent.
export function dials(panel, attempt) {
  const part = partOf(panel, attempt);
  const given = attempt.given[part];
  const typed = panel.typed[`${attempt.picture}/${part}`] ??= {};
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
    partTabs(panel, attempt),
    labelled("Words", field("textarea", "words", { maxLength: MAX_CHARACTERS })),
    labelled("Strength", number("strength", 0.05, 1, 0.05)),
    labelled("Grow mask, px", number("growth", -256, 256, 1)),
    button(
      "Make it again",
      "Makes only this repair again, with these settings",
      () => panel.give(attempt, { do: "again", part, ...changes() }),
    ),
  );
}
