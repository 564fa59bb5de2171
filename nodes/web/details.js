// The details of one attempt: its instruction and its checks, each of which can be corrected.
import { dials } from "./dials.js";
import { block, button, element } from "./elements.js";
import { outlinesOf } from "./pictures.js";

const VERDICT_MARKS = { met: "✓", failed: "✗", unsure: "?", "not asked": "–" };
const VERDICT_ORDER = ["failed", "unsure", "not asked", "met"];

// Adds a button to `line` that opens a box for correcting the `old` text.
function addCorrectButton(panel, line, old, placeholder, onApply) {
  const open = button("✎", `Correct: ${old}`, () => {
    const box = element("textarea", { value: old, placeholder, ariaLabel: "Correction" });
    const buttons = [
      button("Apply", "Runs again with these words", () => onApply(box.value)),
      button("Cancel", "", () => panel.set({})),
    ];
    line.replaceWith(block("correction", box, block("actions", buttons)));
    panel.isBusy = true;
    box.focus();
  });
  open.ariaLabel = open.title;
  line.append(open);
}

// Returns the checkbox that says whether to mend this check, labelled with the planned repair.
function mendCheckbox(panel, question, intention) {
  const box = element("input", { type: "checkbox", checked: !panel.unticked.has(question) });
  box.ariaLabel = `Mend: ${question}`;
  box.onchange = () => panel.unticked[box.checked ? "delete" : "add"](question);
  return element("label", { className: "intention" }, box, intention);
}

// Returns the line for one check, and its checkbox if a repair is planned.
function checkLine(panel, image, attempt, finding) {
  const { verdict, question, seen: observation } = finding;
  const note = observation ? ` (${observation})` : "";
  const text = element("span", {}, `${VERDICT_MARKS[verdict]} ${question}${note}`);
  const line = block(`line ${verdict}`, text);
  line.tabIndex = 0;
  line.onpointerenter = line.onfocus = () => panel.outline(outlinesOf(attempt, finding));
  line.onpointerleave = line.onblur = () => panel.outline(null);
  if (image.questions.includes(question)) {
    const give = (words) => panel.give(null, { do: "correct", old: question, words });
    addCorrectButton(panel, line, question, "Empty removes this check", give);
  }
  const intention = attempt.step === image.chosen && image.intentions[question];
  return [line, typeof intention === "string" && mendCheckbox(panel, question, intention)];
}

// Returns the line with the attempt's instruction or prompt.
function wordsLine(panel, image, attempt) {
  const line = block("line words", element("span", {}, attempt.words));
  if (attempt.action === "edit" && !attempt.is_ordered) {
    const source = image.attempts[attempt.from_step];
    const give = (words) => panel.give(source, { do: "reword", old: attempt.words, words });
    addCorrectButton(panel, line, attempt.words, "What to tell the editor", give);
  }
  return line;
}

// Returns the button that switches between the attempt and its draft or region.
function draftButton(panel, attempt) {
  const label = attempt.draft ? "Show the draft" : "Show the region";
  const flip = () => panel.set({ showsDraft: !panel.showsDraft, selection: null });
  const toggle = button(label, `Mended by: ${attempt.repairs.join(", ")}`, flip);
  toggle.ariaPressed = panel.showsDraft;
  return toggle;
}

// Returns the block that describes an attempt, with its failed checks first.
export function details(panel, image, attempt) {
  const titles = {
    original: "The original",
    regenerate: `Drawn again: ${attempt.fate}`,
    edit: `Edit of step ${attempt.from_step}: ${attempt.fate}`,
  };
  const findings = VERDICT_ORDER.flatMap((verdict) =>
    attempt.findings.filter((finding) => finding.verdict === verdict)
  );
  return block(
    "details",
    block("hint", titles[attempt.action]),
    wordsLine(panel, image, attempt),
    attempt.regions.length > 0 && draftButton(panel, attempt),
    panel.showsDraft && attempt.given.length > 0 && dials(panel, attempt),
    attempt.remarks.map((remark) => block("line failed", remark)),
    image.is_waiting && image.targeted.map((step) => block("line", `In target: ${step}`)),
    findings.flatMap((finding) => checkLine(panel, image, attempt, finding)),
  );
}
