// Gives an order about one picture: it goes into the node's choices, and the workflow runs again.
// That costs only what is new, since the server keeps every finished picture and answer.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { widgetsBehind } from "./graph.js";

const DIGEST_LENGTH = 12;
const MAX_ORDERS = 200;
const MAX_CHARACTERS = 1000;
const FRONT_OF_QUEUE = -1;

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

// Returns the request to queue, with these values in place of the widgets' current ones.
// The workflow in the request is saved in the picture, so it gets those values too.
async function requestWith(values) {
  const before = values.map(({ widget }) => widget.value);
  try {
    for (const { widget, value } of values) widget.value = value;
    const request = await app.graphToPrompt();
    for (const { nodeId, name, value } of values) {
      if (request.output[nodeId]) request.output[nodeId].inputs[name] = value;
    }
    return request;
  } finally {
    values.forEach(({ widget }, index) => widget.value = before[index]);
  }
}

// Returns a node's wired inputs as a string, for comparison.
const wiresOf = (inputs) =>
  Object.entries(inputs).filter(([, value]) => Array.isArray(value)).sort().join();

// Returns whether the prompt has the wires and values of the run, apart from the choices.
function matchesRun(run, prompt) {
  return Object.entries(run.wires).every(([nodeId, wires]) => {
    const inputs = prompt[nodeId]?.inputs ?? {};
    const isSame = ([name, value]) =>
      typeof value === "object" || String(inputs[name]) === String(value) ||
      (name === "choices" && nodeId === run.node);
    return wiresOf(inputs) === wiresOf(wires) && Object.entries(run.inputs[nodeId]).every(isSame);
  });
}

const heldSeeds = new WeakMap();

// Keeps the run's seed in its widget, to be saved. It moves on when Run is next pressed.
function holdSeed({ widget, control, value }) {
  if (!heldSeeds.has(control)) {
    const { beforeQueued } = control;
    control.beforeQueued = (...args) => {
      if (heldSeeds.get(control) === widget.value) control.afterQueued?.(...args);
      heldSeeds.set(control, null);
      beforeQueued?.apply(control, args);
    };
  }
  heldSeeds.set(control, widget.value = value);
}

// Returns the choices as JSON without empty entries, or "" if nothing is left.
function serializeChoices(run, choices) {
  // Orders for pictures that are no longer in the run are dropped.
  const orders = run.images.map(({ tag }) => [tag, choices.pictures[tag] ?? []]);
  const all = {
    ...choices,
    pictures: Object.fromEntries(orders.filter(([, list]) => list.length)),
  };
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
  const text = {
    nodeId: run.node,
    name: "choices",
    widget: box,
    value: serializeChoices(run, choices),
  };
  const request = await requestWith([...varying, text]);
  if (!matchesRun(run, request.output)) {
    throw new Error("The workflow has changed since this run. Change it back, or press Run.");
  }
  await api.queuePrompt(FRONT_OF_QUEUE, request);
  box.value = text.value;
  varying.filter((input) => input.control).forEach(holdSeed);
  const tracker = app.extensionManager.workflow.activeWorkflow?.changeTracker;
  (tracker?.captureCanvasState ?? tracker?.checkState)?.call(tracker);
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
  if (order.do === "reword" && !order.words.trim()) {
    throw new Error("Type what the editor should do.");
  }
  const on = attempt?.picture.slice(0, DIGEST_LENGTH);
  orders.push({ ...order, on, after: Math.max(image.attempts.length, 1) });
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

export const undo = (run, image) => runAgain(run, (pictures) => pictures[image.tag]?.pop());

// Returns the last order that this run was given for the image, if any.
export const lastOrder = (run, image) =>
  JSON.parse(run.inputs[run.node]?.choices?.trim() || "{}").pictures?.[image.tag]?.at(-1);

// Gives the last order again, on the picture it was first for. A later attempt has another seed.
export function repeat(run, image) {
  const order = lastOrder(run, image);
  return give(run, image, { picture: order.on }, order);
}
