// Gives an order about one picture: it goes into the node's choices, and the workflow runs again.
// That costs only what is new, since the server keeps every finished picture and answer.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { nodeAt, widgetsBehind } from "./graph.js";
import { queueAsRunDoes } from "./queueing.js";

const DIGEST_LENGTH = 12;
const LIMITS = { strength: [0.05, 1], growth: [-256, 256] };
const MAX_ORDERS = 200;
const MAX_CHARACTERS = 1000;
const MAX_OTHER_PICTURES = 32;

// Returns the widget that holds the node's choices.
function choicesBox(run) {
  const widget = widgetsBehind(run.node, "choices").at(-1);
  if (!widget) throw new Error("choices comes by a wire. Change it at its source, or unplug it.");
  return widget;
}

function readChoices(box) {
  try {
    return { ...JSON.parse(box.value.trim() || "{}") };
  } catch {
    throw new Error("The choices box is not JSON. Clear it.");
  }
}

// Returns the run's values that would change at the next run: seeds, and picks from {red|blue}.
function varyingValues(run) {
  const isPick = (widget) => widget.dynamicPrompts && /\{.*\|/s.test(widget.value);
  return Object.entries(run.inputs).flatMap(([nodeId, inputs]) =>
    Object.entries(inputs).map(([name, value]) => {
      const widgets = widgetsBehind(nodeId, name);
      const control = widgets.find((widget) => widget.linkedWidgets?.length)?.linkedWidgets[0];
      return { nodeId, name, value, control, widget: widgets.at(-1), isPick: widgets.some(isPick) };
    })
  ).filter((input) => input.control || input.isPick);
}

// Runs `work` with these values in their widgets, and no seed moving on, and then puts all back.
async function withValues(values, work) {
  const held = values.flatMap(({ widget, control }) => control ? [widget, control] : [widget])
    .map((widget) => [widget, widget.value]);
  try {
    for (const { widget, control, value } of values) {
      widget.value = value;
      if (control) control.value = "fixed";
    }
    return await work();
  } finally {
    for (const [widget, value] of held) widget.value = value;
  }
}

// Returns whether the prompt has the wires and values of the run, apart from the choices.
// A wire that it lacks may be one that another extension adds as the prompt is queued.
function matchesRun(run, prompt) {
  return Object.entries(run.wires).every(([nodeId, wires]) => {
    const inputs = prompt[nodeId]?.inputs ?? {};
    const isSame = ([name, value]) =>
      typeof value === "object" || String(inputs[name]) === String(value) ||
      (name === "choices" && nodeId === run.node);
    const isSameWire = ([name, value]) => !Array.isArray(value) || `${value}` === `${wires[name]}`;
    return Object.entries(inputs).every(isSameWire) &&
      Object.entries(run.inputs[nodeId]).every(isSame);
  });
}

// Returns whether the node is off, or a value has been typed that the run didn't have.
export function isOutdated(run) {
  const varying = varyingValues(run).filter((input) => input.control?.value !== "fixed");
  const differs = (nodeId) => ([name, value]) => {
    const widget = widgetsBehind(nodeId, name).at(-1);
    return widget && typeof value !== "object" && String(widget.value) !== String(value) &&
      !varying.some((input) => input.widget === widget);
  };
  return Boolean(nodeAt(run.node)?.mode) ||
    Object.entries(run.inputs).some(([id, inputs]) => Object.entries(inputs).some(differs(id)));
}

const heldSeeds = new WeakMap();

// Keeps the run's seed in its widget, to be saved. It moves on when Run is next pressed.
function holdSeed({ widget, control, value }) {
  if (!heldSeeds.has(control)) {
    const { beforeQueued } = control;
    control.beforeQueued = (...args) => {
      if (control.value === "fixed") return beforeQueued?.apply(control, args);
      if (heldSeeds.get(control) === widget.value) control.afterQueued?.(...args);
      heldSeeds.set(control, null);
      beforeQueued?.apply(control, args);
    };
  }
  heldSeeds.set(control, widget.value = value);
}

// Returns the choices as JSON without empty entries, or "" if nothing is left.
function serializeChoices(run, choices) {
  // This run's pictures go last, and the others that were worked on longest ago go first.
  const isShown = ([tag]) => run.images.some((image) => [image.tag, image.old_tag].includes(tag));
  const lists = Object.entries(choices.pictures).filter(([, list]) => list.length);
  const others = lists.filter((entry) => !isShown(entry)).slice(-MAX_OTHER_PICTURES);
  const all = { ...choices, pictures: Object.fromEntries([...others, ...lists.filter(isShown)]) };
  const nonEmpty = Object.entries(all).filter(([, entries]) => Object.keys(entries).length);
  return nonEmpty.length ? JSON.stringify(Object.fromEntries(nonEmpty)) : "";
}

// Queues the run again, after `change` has edited the orders for its pictures.
// Nothing on the page changes unless the server has taken the request.
async function runAgain(run, change) {
  const box = choicesBox(run);
  const varying = varyingValues(run);
  const choices = { pictures: {}, ...readChoices(box) };
  change(choices.pictures);
  const text = { widget: box, value: serializeChoices(run, choices) };
  // The values that are held only while it queues must not become a step of Ctrl+Z.
  app.canvas.emitBeforeChange();
  try {
    await withValues([...varying, text], async () => {
      if (!matchesRun(run, (await app.graphToPrompt()).output)) {
        throw new Error("The workflow has changed since this run. Change it back, or press Run.");
      }
      await queueAsRunDoes();
    });
    box.value = text.value;
    varying.filter((input) => input.control).forEach(holdSeed);
  } finally {
    app.canvas.emitAfterChange();
  }
  app.graph.setDirtyCanvas(true);
  if (run.is_running) await api.interrupt(run.prompt_id);
}

// Adds an order to the image's list, or throws an error that tells the user why it can't.
function appendOrder(pictures, image, attempt, order) {
  const orders = pictures[image.tag] ??= [];
  if (orders.length >= MAX_ORDERS) {
    throw new Error(`That is ${MAX_ORDERS} actions. Save this picture, and load it to go on.`);
  }
  if ([order.words, order.thing].some((text) => text?.length > MAX_CHARACTERS)) {
    throw new Error(`That is over the limit of ${MAX_CHARACTERS} characters.`);
  }
  for (const [name, [least, most]] of Object.entries(LIMITS)) {
    if (name in order && !(least <= order[name] && order[name] <= most)) {
      throw new Error(`The ${name} must be from ${least} to ${most}.`);
    }
  }
  if (order.do === "reword" && !order.words.trim()) {
    throw new Error("Type what the editor should do.");
  }
  const on = attempt?.picture.slice(0, DIGEST_LENGTH);
  // The seed and the prompt are said only when they are not those of the order before.
  const context = Object.entries(image.context).filter(([name, value]) =>
    orders.findLast((earlier) => name in earlier)?.[name] !== value
  );
  const after = Math.max(image.attempts.length, 1);
  const step = order.do === "again" ? attempt.step : undefined;
  orders.push({ ...order, on, step, after, ...Object.fromEntries(context) });
}

// Adds an order and runs again. `attempt` is the one that the order is about, or null.
export const give = (run, image, attempt, order) =>
  runAgain(run, (pictures) => appendOrder(pictures, image, attempt, order));

// Orders every unfinished image to stop, and runs again.
export const stop = (run) =>
  runAgain(run, (pictures) => {
    for (const image of run.images.filter(({ is_done }) => !is_done)) {
      appendOrder(pictures, image, null, { do: "stop", setup: run.setup });
    }
  });

// Returns the list that holds the image's latest order, which may be an earlier release's.
const ordersOf = (pictures, image) =>
  [pictures?.[image.tag], pictures?.[image.old_tag]].find((list) => list?.length);

export const undo = (run, image) => runAgain(run, (pictures) => ordersOf(pictures, image)?.pop());

export const canUndo = (run, image) =>
  Boolean(ordersOf(JSON.parse(run.inputs[run.node]?.choices?.trim() || "{}").pictures, image));
