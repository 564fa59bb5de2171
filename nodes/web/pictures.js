// Shows an attempt's picture: as a thumbnail, with its faults outlined, or against an earlier one.
import { api } from "../../scripts/api.js";
import { block, element } from "./elements.js";
import { rectangle } from "./pointing.js";

// Returns an <img> of a stored picture, at full size if `isWhole`.
export function picture(digest, alt, isWhole = false) {
  const src = api.apiURL(`/grape_moce/pictures/${digest}${isWhole ? "?whole" : ""}`);
  return element("img", { src, alt, draggable: false });
}

// Returns the outlines of a check's things, numbered as they were counted.
export const outlinesOf = (attempt, finding) =>
  finding.things.flatMap((name) =>
    (attempt.things[name] ?? []).map((box, index) =>
      rectangle(`box ${finding.verdict}`, box, block("tag", String(index + 1)))
    )
  );

// Returns the outlines of the places where checks failed.
export const faultsOf = (attempt) =>
  attempt.findings.filter((finding) => finding.verdict === "failed")
    .flatMap((finding) => finding.boxes ?? []).map((box) => rectangle("box failed", box));

// Returns a block with the attempt's proportions, which stacks the layers.
export function frame(attempt, ...layers) {
  const container = block("frame", ...layers);
  container.style.setProperty("--shape", attempt.width / attempt.height);
  return container;
}

// Returns a frame of what the models got: the draft or else the source, with its regions marked.
export function draft(source, attempt, isWhole) {
  const input = picture(attempt.draft ?? source.picture, "The draft", isWhole);
  return frame(attempt, input, attempt.regions.map((box) => rectangle("region", box)));
}

// Lays `before` over a frame and returns its slider. `divider` holds how much shows, from 0 to 100.
export function comparing(pictureFrame, before, divider, isWhole) {
  const earlier = Object.assign(picture(before.picture, "Before", isWhole), {
    className: "before",
  });
  const line = block("divider");
  pictureFrame.querySelector("img").after(earlier, line);
  const ariaLabel = "Before and after";
  const slider = element("input", { type: "range", value: divider.value, ariaLabel });
  slider.oninput = () => {
    pictureFrame.style.setProperty("--divider", `${divider.value = slider.value}%`);
    line.hidden = slider.value === "0";
  };
  slider.oninput();
  const name = before.step ? `step ${before.step}` : "the original";
  return element("label", { className: "compare" }, slider, `Compare with ${name}`);
}
