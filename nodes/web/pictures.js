// An attempt's picture: small in a row, or large against the one before it.
import { api } from "../../scripts/api.js";
import { block, element } from "./elements.js";

export function picture(attempt, alt) {
  const src = api.apiURL(`/grape_moce/pictures/${attempt.picture}`);
  return element("img", { src, alt, draggable: false });
}

function rectangle(kind, [left, top, right, bottom]) {
  const outline = block(kind);
  outline.style.inset = [top, 1 - right, 1 - bottom, left].map((e) => `${100 * e}%`).join(" ");
  return outline;
}

function boxes(attempt) {
  const doubted = attempt.findings.filter((finding) => finding.verdict !== "met");
  return doubted.flatMap((finding) => finding.boxes ?? []).map((box) => rectangle("box", box));
}

// What the models were given: the draft, or else the source, with where they were to work.
export function draft(source, attempt) {
  const shown = picture({ picture: attempt.draft ?? source.picture }, "The draft");
  const frame = block("frame", shown, attempt.regions.map((box) => rectangle("region", box)));
  frame.style.setProperty("--shape", attempt.shape);
  return block("viewer", frame);
}

// `divider` holds how much of the earlier picture shows, from 0 to 100, and outlives this element.
export function comparison(before, after, divider) {
  const shown = picture(after, `Step ${after.step}. If it is missing, press Run.`);
  const frame = block("frame", shown, boxes(after));
  frame.style.setProperty("--shape", after.shape);
  if (!before) return block("viewer", frame);
  const slider = element("input", {
    type: "range",
    value: divider.value,
    ariaLabel: "Before and after",
  });
  slider.oninput = () => frame.style.setProperty("--divider", `${divider.value = slider.value}%`);
  slider.oninput();
  const earlier = picture(before, "Before");
  earlier.className = "before";
  const name = before.step ? `step ${before.step}` : "the original";
  frame.append(
    earlier,
    block("divider"),
    block("tag left", `drag → for ${name}`),
    block("tag right", `step ${after.step}`),
    slider,
  );
  return block("viewer", frame);
}
