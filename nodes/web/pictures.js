// An attempt's picture: small in a row, or large with its faults, against the one before it.
import { api } from "../../scripts/api.js";
import { block, element } from "./elements.js";
import { rectangle } from "./pointing.js";

export function picture(digest, alt, isWhole = false) {
  const src = api.apiURL(`/grape_moce/pictures/${digest}${isWhole ? "?whole" : ""}`);
  return element("img", { src, alt, draggable: false });
}

// A check's things, numbered as they were counted.
export const outlinesOf = (attempt, finding) =>
  finding.things.flatMap((name) =>
    (attempt.things[name] ?? []).map((box, index) =>
      rectangle(`box ${finding.verdict}`, box, block("tag", String(index + 1)))
    )
  );

export const faultsOf = (attempt) =>
  attempt.findings.filter((finding) => finding.verdict === "failed")
    .flatMap((finding) => finding.boxes ?? []).map((box) => rectangle("box failed", box));

export function frame(attempt, ...layers) {
  const made = block("frame", ...layers);
  made.style.setProperty("--shape", attempt.width / attempt.height);
  return made;
}

// What the models were given: the draft, or else the source, with where they were to work.
export function draft(source, attempt, isWhole) {
  const shown = picture(attempt.draft ?? source.picture, "The draft", isWhole);
  return frame(attempt, shown, attempt.regions.map((box) => rectangle("region", box)));
}

// Lays `before` over a frame, and gives its slider. `divider` holds how much shows, from 0 to 100.
export function comparing(shown, before, divider, isWhole) {
  const earlier = Object.assign(picture(before.picture, "Before", isWhole), {
    className: "before",
  });
  const line = block("divider");
  shown.querySelector("img").after(earlier, line);
  const ariaLabel = "Before and after";
  const slider = element("input", { type: "range", value: divider.value, ariaLabel });
  slider.oninput = () => {
    shown.style.setProperty("--divider", `${divider.value = slider.value}%`);
    line.hidden = slider.value === "0";
  };
  slider.oninput();
  const name = before.step ? `step ${before.step}` : "the original";
  return element("label", { className: "compare" }, slider, `Compare with ${name}`);
}
