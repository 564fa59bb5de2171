// The panel: one run of the loop, as it happens, and the buttons that steer it.
import { api } from "../../scripts/api.js";
import { block, button, element } from "./elements.js";
import { comparison, draft, picture } from "./pictures.js";
import * as steering from "./steering.js";

const IDLE_HEIGHT = 36;
const HEIGHT = 440;
const WIDTH = 560;
const MARKS = { met: "✓", failed: "✗", unsure: "?", "not asked": "–" };
const ORDER = ["failed", "unsure", "not asked", "met"];

function outcome(image, attempt) {
  if (attempt.step === image.chosen) return image.is_done ? "result" : "best so far";
  if (attempt.step === 0) return "original";
  return attempt.is_kept ? "kept" : "undone";
}

function headline(run, image) {
  if (image.has_failed) return ["bad", image.status];
  if (!image.is_done && run.is_running) return ["", image.status];
  if (!image.is_done) return ["bad", "Cancelled, or failed. What was finished is kept."];
  const isInDoubt = image.still_wrong.length || image.unsure.length || image.is_unchecked;
  return [isInDoubt ? "doubtful" : "good", image.status];
}

export class Panel {
  run = null;
  imageIndex = 0;
  // Null follows the run.
  step = null;
  divider = { value: 0 };
  showsDraft = false;
  isTyping = false;
  problem = "";
  latestRequest = 0;

  constructor(node) {
    this.node = node;
    this.root = block("grape-moce-panel");
    const getMinHeight = () => this.run ? HEIGHT : IDLE_HEIGHT;
    const options = { serialize: false, hideOnZoom: false, getMinHeight };
    node.addDOMWidget("panel", "grape-moce-panel", this.root, options).serialize = false;
    this.draw();
  }

  // Null once the server has restarted, or has let the run go.
  async fetchRun(runId) {
    const response = await api.fetchApi(`/grape_moce/runs/${runId}`);
    return response.ok ? { ...await response.json(), id: runId } : null;
  }

  async load(runId) {
    const request = ++this.latestRequest;
    const run = await this.fetchRun(runId);
    if (request !== this.latestRequest || JSON.stringify(run) === JSON.stringify(this.run)) return;
    const tags = (own) => own?.images.map((image) => image.tag).join();
    if (tags(run) !== tags(this.run)) this.imageIndex = 0;
    if (run?.id !== this.run?.id) Object.assign(this, { step: null, problem: "", isTyping: false });
    this.run = run;
    this.makeRoom();
    if (!this.isTyping) this.draw();
  }

  // The node may fail before it has a run to show.
  showFailure(promptId) {
    if (!this.run || this.run.prompt_id === promptId) return;
    this.set({ problem: "The latest run failed. This shows an earlier one." });
  }

  makeRoom() {
    const [width, height] = this.node.size;
    const [, needed] = this.node.computeSize();
    if (this.run && height < needed) this.node.setSize([Math.max(width, WIDTH), needed]);
    this.node.setDirtyCanvas(true, true);
  }

  set(changes) {
    Object.assign(this, { isTyping: false }, changes);
    this.draw();
  }

  async act(action) {
    try {
      await action();
      this.set({ problem: "" });
    } catch (error) {
      this.set({ problem: String(error.response ? error : error.message) });
    }
  }

  draw() {
    const image = this.run?.images[this.imageIndex];
    if (!image) return this.root.replaceChildren(block("hint", "Each attempt will show here."));
    const attempt =
      image.attempts[this.step ?? (image.is_done ? image.chosen : image.attempts.length - 1)];
    const [tone, status] = headline(this.run, image);
    const scrolled = this.root.querySelector(".attempts")?.scrollLeft;
    this.root.replaceChildren(...[
      this.run.images.length > 1 && this.batch(),
      block(`status ${tone}`, status),
      attempt && block("main", this.viewer(image, attempt), this.details(image, attempt)),
      attempt && this.attempts(image, attempt),
      this.problem && element("div", { className: "status bad", role: "alert" }, this.problem),
      this.actions(image, attempt),
    ].filter(Boolean));
    const row = this.root.querySelector(".attempts");
    if (row) row.scrollLeft = this.step === null ? row.scrollWidth : scrolled;
  }

  batch() {
    return block(
      "batch",
      this.run.images.map((image, imageIndex) => {
        const [tone, status] = headline(this.run, image);
        const mark = { good: " ✓", doubtful: " !", bad: " ✗" }[tone] ?? " …";
        const choose = () => this.set({ imageIndex, step: null });
        const tab = button(`Image ${imageIndex + 1}${mark}`, status, choose);
        tab.ariaPressed = imageIndex === this.imageIndex;
        return tab;
      }),
    );
  }

  viewer(image, attempt) {
    if (this.showsDraft && attempt.regions.length) {
      return draft(image.attempts[attempt.from_step], attempt);
    }
    const before = attempt.step === image.chosen ? 0 : attempt.from_step ?? 0;
    return comparison(attempt.step ? image.attempts[before] : null, attempt, this.divider);
  }

  attempts(image, shown) {
    return block(
      "attempts",
      image.attempts.map((attempt) => {
        const fate = outcome(image, attempt);
        const label = element("span", { className: fate }, `${attempt.step} ${fate}`);
        const tile = button(
          [picture(attempt, ""), label],
          attempt.words,
          () => this.set({ step: attempt.step }),
        );
        tile.ariaPressed = attempt === shown;
        return tile;
      }),
    );
  }

  details(image, attempt) {
    const titles = {
      original: "The original",
      regenerate: "Drawn again",
      edit: `Edit of step ${attempt.from_step}`,
    };
    const isEdit = attempt.action === "edit";
    const findings = ORDER.flatMap((verdict) =>
      attempt.findings.filter((f) => f.verdict === verdict)
    );
    return block(
      "details",
      block(
        "hint",
        `${titles[attempt.action]}${attempt.step ? `: ${outcome(image, attempt)}` : ""}`,
      ),
      this.line("words", attempt.words, isEdit && "steps", attempt.words),
      attempt.regions.length > 0 && this.draftButton(attempt),
      attempt.remarks.map((remark) => block("line failed", remark)),
      findings.map(({ verdict, question, seen }) => {
        const text = `${MARKS[verdict]} ${question}${seen ? ` (${seen})` : ""}`;
        return this.line(verdict, text, image.questions.includes(question) && "checks", question);
      }),
    );
  }

  draftButton(attempt) {
    const label = attempt.draft ? "Show the draft" : "Show the region";
    const flip = () => this.set({ showsDraft: !this.showsDraft });
    const toggle = button(label, `Mended by: ${attempt.repairs.join(", ")}`, flip);
    toggle.ariaPressed = this.showsDraft;
    return toggle;
  }

  // With a `kind`, checks or steps, it can be corrected.
  line(tone, text, kind, original) {
    const line = block(`line ${tone}`, element("span", {}, text));
    if (!kind) return line;
    const open = button("✎", "", () => this.openCorrection(line, kind, original));
    open.ariaLabel = open.title = `Correct: ${original}`;
    line.append(open);
    return line;
  }

  openCorrection(line, kind, original) {
    const placeholder = kind === "checks" ? "Empty removes this check" : "What to tell the editor";
    const box = element("textarea", { value: original, placeholder, ariaLabel: "Correction" });
    const apply = () => this.act(() => steering.correct(this.run, kind, original, box.value));
    const buttons = [
      button("Apply", "Runs again with these words", apply),
      button("Cancel", "", () => this.set({})),
    ];
    line.replaceWith(block("correction", box, block("actions", buttons)));
    this.isTyping = true;
    box.focus();
  }

  actions(image, attempt) {
    const { run } = this;
    const action = (label, title, perform) => button(label, title, () => this.act(perform));
    const isOther = attempt && attempt.step !== image.chosen && attempt.is_judged;
    return block(
      "actions",
      run.is_running &&
        action("Stop and keep the best", "Ends the run here", () => steering.stop(run)),
      isOther &&
        action(
          "Take this one",
          "Makes it the result",
          () => steering.take(run, image, attempt.step),
        ),
      image.is_taken &&
        action("Let the loop choose", "Undoes your choice", () => steering.take(run, image)),
      !run.is_running && steering.canTryMore(image) &&
        action(
          "Try more",
          "Goes on, and lets the loop choose again",
          () => steering.tryMore(run, image),
        ),
    );
  }
}
