// What there is to say of one attempt: its words and its checks, each of which can be corrected.
import { block, button, element } from "./elements.js";
import { outlinesOf } from "./pictures.js";

const MARKS = { met: "✓", failed: "✗", unsure: "?", "not asked": "–" };
const ORDER = ["failed", "unsure", "not asked", "met"];

function correctable(panel, line, old, placeholder, give) {
  const open = button("✎", `Correct: ${old}`, () => {
    const box = element("textarea", { value: old, placeholder, ariaLabel: "Correction" });
    const buttons = [
      button("Apply", "Runs again with these words", () => give(box.value)),
      button("Cancel", "", () => panel.set({})),
    ];
    line.replaceWith(block("correction", box, block("actions", buttons)));
    panel.isBusy = true;
    box.focus();
  });
  open.ariaLabel = open.title;
  line.append(open);
}

function tick(panel, question, intention) {
  const box = element("input", { type: "checkbox", checked: !panel.unticked.has(question) });
  box.ariaLabel = `Mend: ${question}`;
  box.onchange = () => panel.unticked[box.checked ? "delete" : "add"](question);
  return element("label", { className: "intention" }, box, intention);
}

function checkLine(panel, image, attempt, finding) {
  const { verdict, question, seen } = finding;
  const text = element("span", {}, `${MARKS[verdict]} ${question}${seen ? ` (${seen})` : ""}`);
  const line = block(`line ${verdict}`, text);
  line.tabIndex = 0;
  line.onpointerenter = line.onfocus = () => panel.outline(outlinesOf(attempt, finding));
  line.onpointerleave = line.onblur = () => panel.outline(null);
  if (image.questions.includes(question)) {
    const give = (words) => panel.give(null, { do: "correct", old: question, words });
    correctable(panel, line, question, "Empty removes this check", give);
  }
  const intention = attempt.step === image.chosen && image.intentions[question];
  return [line, typeof intention === "string" && tick(panel, question, intention)];
}

function wordsLine(panel, image, attempt) {
  const line = block("line words", element("span", {}, attempt.words));
  if (attempt.action === "edit" && !attempt.is_ordered) {
    const source = image.attempts[attempt.from_step];
    const give = (words) => panel.give(source, { do: "reword", old: attempt.words, words });
    correctable(panel, line, attempt.words, "What to tell the editor", give);
  }
  return line;
}

function draftButton(panel, attempt) {
  const label = attempt.draft ? "Show the draft" : "Show the region";
  const flip = () => panel.set({ showsDraft: !panel.showsDraft, selection: null });
  const toggle = button(label, `Mended by: ${attempt.repairs.join(", ")}`, flip);
  toggle.ariaPressed = panel.showsDraft;
  return toggle;
}

export function details(panel, image, attempt) {
  const titles = {
    original: "The original",
    regenerate: `Drawn again: ${attempt.fate}`,
    edit: `Edit of step ${attempt.from_step}: ${attempt.fate}`,
  };
  const findings = ORDER.flatMap((own) => attempt.findings.filter((f) => f.verdict === own));
  return block(
    "details",
    block("hint", titles[attempt.action]),
    wordsLine(panel, image, attempt),
    attempt.regions.length > 0 && draftButton(panel, attempt),
    attempt.remarks.map((remark) => block("line failed", remark)),
    image.is_waiting && image.targeted.map((step) => block("line", `In target: ${step}`)),
    findings.flatMap((finding) => checkLine(panel, image, attempt, finding)),
  );
}
