// The panel: one run of the loop, as it happens, and the buttons that steer it.
import { api } from "../../scripts/api.js";
import { details } from "./details.js";
import { crops } from "./dials.js";
import { block, button, element, redraw } from "./elements.js";
import { LargeView } from "./large.js";
import { menu } from "./menu.js";
import { comparing, draft, faultsOf, frame, picture } from "./pictures.js";
import { pointingLayer } from "./pointing.js";
import * as steering from "./steering.js";

const MIN_HEIGHT_PX = 440;
const MIN_WIDTH_PX = 560;
const FIRST_BOX = { box: [0.4, 0.4, 0.6, 0.6], isDrawn: true };

// Returns the CSS class and the text of an image's status line.
function headline(run, image) {
  if (image.status === "failed") return ["bad", image.headline];
  if (!image.is_done && run.is_running) return ["", image.headline];
  if (!image.is_done) return ["bad", "Cancelled, or failed. What was finished is kept."];
  return [image.is_right ? "good" : "doubtful", image.headline];
}

export class Panel {
  run = null;
  imageIndex = 0;
  // The step of the attempt on show. Null follows the run.
  step = null;
  selection = null;
  // By a picture's tag, the questions of the checks that the user does not want mended.
  untickedByTag = {};
  // What has been typed and not yet sent: the menu's `words`, and each picture's dials.
  typed = {};
  isOutdated = false;
  // The id of a prompt in which the node is at work, and has no run to show yet.
  workingOn = null;
  divider = { value: 0 };
  showsDraft = false;
  // The part of a repair whose crops and dials are on show.
  part = 0;
  // While the user types or drags, nothing is drawn under their hands.
  isBusy = false;
  // "sending" and then "queued", from an order until its run shows. No second order is taken
  // meanwhile, since it would be about an outdated picture.
  awaited = null;
  problem = "";
  latestRequest = 0;
  large = null;

  constructor(node) {
    this.node = node;
    this.root = block("grape-moce-panel");
    this.home = block("grape-moce-home", this.root);
    // The page would take these for its own shortcuts, and for dragging the node.
    this.root.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey) event.stopPropagation();
    });
    const getMinHeight = () => MIN_HEIGHT_PX;
    const options = { serialize: false, hideOnZoom: false, getMinHeight };
    node.addDOMWidget("panel", "grape-moce-panel", this.home, options).serialize = false;
    node.setSize([Math.max(node.size[0], MIN_WIDTH_PX), node.computeSize()[1]]);
    this.draw();
  }

  get image() {
    return this.run?.images[this.imageIndex];
  }

  get unticked() {
    return this.untickedByTag[this.image.tag] ??= new Set();
  }

  // Returns the run, or null once the server has restarted or has dropped it.
  async fetchRun(runId) {
    const response = await api.fetchApi(`/grape_moce/runs/${runId}`);
    return response.ok ? { ...await response.json(), id: runId } : null;
  }

  // Fetches the run and shows it, unless a later request has overtaken this one.
  async load(runId) {
    const request = ++this.latestRequest;
    const run = await this.fetchRun(runId);
    if (request !== this.latestRequest || JSON.stringify(run) === JSON.stringify(this.run)) return;
    const tags = (someRun) => someRun?.images.map((image) => image.tag).join();
    if (tags(run) !== tags(this.run)) this.imageIndex = 0;
    if (run?.id !== this.run?.id) {
      Object.assign(this, {
        step: null,
        selection: null,
        problem: "",
        isBusy: false,
        awaited: null,
        workingOn: null,
      });
    }
    this.run = run;
    this.isOutdated = Boolean(run) && steering.isOutdated(run);
    this.makeRoom();
    if (!this.isBusy) this.draw();
  }

  clear() {
    this.latestRequest++;
    this.set({ run: null });
  }

  // Warns that the run on show is an earlier one, if the node failed before it had a new one.
  showFailure(promptId) {
    if (!this.run || this.run.prompt_id === promptId) return;
    this.set({ problem: "The latest run failed. This shows an earlier one.", awaited: null });
  }

  // Stops waiting for an order's run, since the queue is empty.
  showIdleQueue() {
    if (this.awaited === "queued" || this.workingOn) this.set({ awaited: null, workingOn: null });
  }

  showWorking(promptId) {
    if (![this.run?.prompt_id, this.workingOn].includes(promptId)) {
      this.set({ workingOn: promptId });
    }
  }

  // Redraws once the node's inputs have come to differ from the run's, or to agree again.
  showIfOutdated() {
    if (!this.run || this.awaited || this.isBusy) return;
    const isOutdated = steering.isOutdated(this.run);
    if (isOutdated !== this.isOutdated) this.set({ isOutdated });
  }

  // Returns the CSS class and the text of the status line.
  get status() {
    if (this.workingOn) return ["", "Working"];
    if (this.awaited) return ["", "Queued"];
    const [tone, text] = headline(this.run, this.image);
    const earlier = `This is an earlier run, and the node has changed since. Press Run.\n${text}`;
    return this.isOutdated && !this.run.is_running ? ["doubtful", earlier] : [tone, text];
  }

  // Enlarges the node if the panel doesn't fit.
  makeRoom() {
    const [width, height] = this.node.size;
    const [, needed] = this.node.computeSize();
    if (this.run && height < needed) this.node.setSize([Math.max(width, MIN_WIDTH_PX), needed]);
    this.node.setDirtyCanvas(true, true);
  }

  // Changes the panel's state and redraws it.
  set(changes) {
    Object.assign(this, { isBusy: false }, changes);
    this.draw();
  }

  // Runs an action that queues the workflow, unless one is awaited, and shows any error.
  async act(action) {
    if (this.awaited) return;
    this.awaited = "sending";
    try {
      await action();
      this.set({
        problem: "",
        typed: {},
        selection: null,
        showsDraft: false,
        awaited: this.awaited && "queued",
      });
    } catch (error) {
      this.set({ problem: String(error.response ? error : error.message), awaited: null });
    }
  }

  // Sends an order about an attempt, or about the whole image if `attempt` is null.
  give(attempt, order) {
    return this.act(() => steering.give(this.run, this.image, attempt, order));
  }

  select(selection, attempt) {
    this.set({ selection, step: attempt.step });
    this.root.querySelector(".selected")?.focus({ preventScroll: true });
  }

  // Draws these outlines over the picture. Null shows the faults again.
  outline(boxes) {
    this.root.querySelector(".outlines")?.replaceChildren(...boxes ?? faultsOf(this.attempt));
  }

  // Returns the attempt on show: the user's pick, or else the result, or else the latest.
  get attempt() {
    const { attempts, is_done, chosen } = this.image;
    return attempts[this.step ?? (is_done ? chosen : attempts.length - 1)];
  }

  draw() {
    const { image, run } = this;
    const idle = this.workingOn ? "Working" : "Each attempt will show here.";
    if (!image) return redraw(this.root, [block("hint", idle)]);
    const { attempt, selection } = this;
    const [tone, status] = this.status;
    const select = (newSelection) => this.select(newSelection, attempt);
    redraw(this.root, [
      run.images.length > 1 && this.batchTabs(),
      block(`status ${tone}`, status),
      attempt && block("main", this.stage(image, attempt), details(this, image, attempt)),
      selection && menu(image, selection, this.typed, (order) => this.give(attempt, order), select),
      attempt && !selection && this.thumbnails(image, attempt),
      this.problem && element("div", { className: "status bad", role: "alert" }, this.problem),
      !selection && this.actions(image, attempt),
    ]);
    const row = this.root.querySelector(".attempts");
    if (row && this.step === null) row.scrollLeft = row.scrollWidth;
  }

  // Returns a row of tabs, one for each image of the batch.
  batchTabs() {
    const tab = (image, imageIndex) => {
      const [tone, status] = headline(this.run, image);
      const mark = { good: " ✓", doubtful: " !", bad: " ✗" }[tone] ?? " …";
      const choose = () => this.set({ imageIndex, step: null, selection: null });
      const control = button(`Image ${imageIndex + 1}${mark}`, status, choose);
      control.ariaPressed = imageIndex === this.imageIndex;
      return control;
    };
    return block("batch", this.run.images.map(tab));
  }

  // Returns the layer on which the user selects and drags things.
  pointing(attempt) {
    return pointingLayer(attempt, this.selection, {
      select: (selection) => this.select(selection, attempt),
      move: ({ thing, box, to, plus, minus }) =>
        this.give(attempt, { do: "move", thing, box, to, plus, minus }),
      setBusy: (isBusy) => this.isBusy = isBusy,
    });
  }

  // Returns the large picture of the attempt, with its overlays and controls.
  stage(image, attempt) {
    const isLarge = this.large?.isOpen;
    const showsDraft = this.showsDraft && attempt.regions.length > 0;
    const pictureFrame = showsDraft
      ? draft(image.attempts[attempt.from_step], attempt, isLarge)
      : frame(
        attempt,
        picture(attempt.picture, `Step ${attempt.step}. If it is missing, press Run.`, isLarge),
        block("outlines", faultsOf(attempt)),
        image.is_checked && attempt.is_judged && this.pointing(attempt),
      );
    const isResult = attempt.step === image.chosen;
    const before = image.attempts[isResult ? 0 : attempt.from_step ?? 0];
    const showsCrops = showsDraft && attempt.given.length > 0;
    const viewer = block("viewer", pictureFrame, showsCrops && crops(this, attempt));
    return block(
      "stage",
      viewer,
      showsCrops
        ? block(
          "hint",
          "The model paints inside the cyan line. Its work is kept inside the magenta.",
        )
        : attempt.step > 0 && comparing(pictureFrame, before, this.divider, isLarge),
      isLarge && this.large.controls(viewer, attempt),
    );
  }

  // Returns a row of thumbnails, one for each attempt.
  thumbnails(image, current) {
    const tile = (attempt) => {
      const label = element("span", { className: attempt.fate }, `${attempt.step} ${attempt.fate}`);
      const show = () => this.set({ step: attempt.step });
      const control = button([picture(attempt.picture, ""), label], attempt.words, show);
      control.ariaPressed = attempt === current;
      return control;
    };
    return block("attempts", image.attempts.map(tile));
  }

  openLarge() {
    this.large = new LargeView(this);
    this.set({});
  }

  // Returns the row of buttons that apply to the run as it stands.
  actions(image, attempt) {
    const { run } = this;
    const act = (label, title, perform) => button(label, title, () => this.act(perform));
    const order = (label, title, about, makeOrder) =>
      button(label, title, () => this.give(about, makeOrder()));
    const ticked = () =>
      Object.keys(image.intentions).filter((question) => !this.unticked.has(question));
    const isAlternative = attempt?.is_judged && attempt.step !== image.chosen;
    const canPoint = image.is_checked && attempt?.is_judged;
    const hasFaults = attempt?.findings.some((finding) => finding.verdict === "failed");
    const canResume = !run.is_running &&
      (image.is_cut_short || image.status === "failed" || !image.is_done);
    return block(
      "actions",
      run.is_running &&
        act("Stop and keep the best", "Ends the run here", () => steering.stop(run)),
      image.is_waiting && order(
        "Mend what is ticked",
        "Spends pictures on those faults alone",
        image.attempts[image.chosen],
        () => ({ do: "mend", checks: ticked() }),
      ),
      isAlternative &&
        order("Take this one", "Makes it the result", attempt, () => ({ do: "take" })),
      canPoint &&
        hasFaults && (isAlternative || (image.is_held_back && !image.is_waiting && !canResume)) &&
        order("Go on from here", "Keeps it, and mends the rest", attempt, () => ({ do: "go on" })),
      canResume &&
        order("Try more", "Two more pictures for this one", null, () => ({ do: "more" })),
      attempt?.can_repeat && !run.is_running &&
        order("Another try", "This repair, with another seed", attempt, () => ({ do: "again" })),
      steering.canUndo(run, image) &&
        act("Undo", "Takes back your last action on this picture", () => steering.undo(run, image)),
      canPoint &&
        button(
          "Draw a box",
          "Or drag on the picture. Arrow keys move it, and with Shift they size it",
          () => this.select(FIRST_BOX, attempt),
        ),
      attempt && !this.large?.isOpen && button("Large view", "", () => this.openLarge()),
    );
  }
}
