// Gives an order about one picture: it goes into the node's choices, and the workflow runs again.
// That costs only what is new, since the server keeps every finished picture and answer.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { widgetsBehind } from "./graph.js";

const DIGEST_LENGTH = 12;
const MOST_ORDERS = 200;
const MOST_CHARACTERS = 1000;
const FRONT_OF_QUEUE = -1;

function choicesBox(run) {
  const widget = widgetsBehind(run.node, "choices").at(-1);
  if (!widget) throw new Error("choices comes by a wire. Change it at its source, or unplug it.");
  return widget;
}

function read(box) {
  try {
    return { ...JSON.parse(box.value.trim() || "{}") };
  } catch {
    throw new Error("The choices box is not JSON. Clear it.");
  }
}

// The values that are another at each run: seeds, and picks from {red|blue}.
function movingValues(run) {
  const isPick = (widget) => widget.dynamicPrompts && /\{.*\|/s.test(widget.value);
  return Object.entries(run.inputs).flatMap(([nodeId, inputs]) =>
    Object.entries(inputs).map(([name, value]) => {
      const widgets = widgetsBehind(nodeId, name);
      const control = widgets.find((own) => own.linkedWidgets?.length)?.linkedWidgets[0];
      return { nodeId, name, value, control, widget: widgets.at(-1), isPick: widgets.some(isPick) };
    })
  ).filter((own) => own.control || own.isPick);
}

// The workflow in the request is saved in the picture, so it gets the run's values too.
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

const wiresOf = (inputs) =>
  Object.entries(inputs).filter(([, value]) => Array.isArray(value)).sort().join();

function isAsItRan(run, prompt) {
  return Object.entries(run.wires).every(([nodeId, wires]) => {
    const inputs = prompt[nodeId]?.inputs ?? {};
    const isSame = ([name, value]) =>
      typeof value === "object" || String(inputs[name]) === String(value) ||
      (name === "choices" && nodeId === run.node);
    return wiresOf(inputs) === wiresOf(wires) && Object.entries(run.inputs[nodeId]).every(isSame);
  });
}

const heldSeeds = new WeakMap();

// The run's seed stays in its box, to be saved. It moves on when Run is next pressed.
function hold({ widget, control, value }) {
  if (!heldSeeds.has(control)) {
    const { beforeQueued } = control;
    control.beforeQueued = (...given) => {
      if (heldSeeds.get(control) === widget.value) control.afterQueued?.(...given);
      heldSeeds.set(control, null);
      beforeQueued?.apply(control, given);
    };
  }
  heldSeeds.set(control, widget.value = value);
}

function written(run, choices) {
  // Orders for pictures that are gone have had their day.
  const orders = run.images.map(({ tag }) => [tag, choices.pictures[tag] ?? []]);
  const all = { ...choices, pictures: Object.fromEntries(orders.filter(([, own]) => own.length)) };
  const made = Object.entries(all).filter(([, entries]) => Object.keys(entries).length);
  return made.length ? JSON.stringify(Object.fromEntries(made)) : "";
}

// Nothing on the page changes unless the server has taken the request.
async function runAgain(run, change) {
  const [box, moving] = [choicesBox(run), movingValues(run)];
  const choices = { pictures: {}, ...read(box) };
  change(choices.pictures);
  const text = { nodeId: run.node, name: "choices", widget: box, value: written(run, choices) };
  const request = await requestWith([...moving, text]);
  if (!isAsItRan(run, request.output)) {
    throw new Error("The workflow has changed since this run. Change it back, or press Run.");
  }
  await api.queuePrompt(FRONT_OF_QUEUE, request);
  box.value = text.value;
  moving.filter((own) => own.control).forEach(hold);
  const tracker = app.extensionManager.workflow.activeWorkflow?.changeTracker;
  (tracker?.captureCanvasState ?? tracker?.checkState)?.call(tracker);
  app.graph.setDirtyCanvas(true);
  if (run.is_running) await api.interrupt(run.prompt_id);
}

function append(pictures, image, attempt, order) {
  const orders = pictures[image.tag] ??= [];
  if (orders.length >= MOST_ORDERS) {
    throw new Error(`That is ${MOST_ORDERS} actions. Save this picture, and load it to go on.`);
  }
  if ([order.words, order.thing].some((text) => text?.length > MOST_CHARACTERS)) {
    throw new Error(`That is over the limit of ${MOST_CHARACTERS} characters.`);
  }
  if (order.do === "reword" && !order.words.trim()) {
    throw new Error("Type what the editor should do.");
  }
  const on = attempt?.picture.slice(0, DIGEST_LENGTH);
  orders.push({ ...order, on, after: Math.max(image.attempts.length, 1) });
}

// `attempt` is the one that it is about, if it is about one.
export const give = (run, image, attempt, order) =>
  runAgain(run, (pictures) => append(pictures, image, attempt, order));

export const stop = (run) =>
  runAgain(run, (pictures) => {
    for (const image of run.images.filter((own) => !own.is_done)) {
      append(pictures, image, null, { do: "stop", setup: run.setup });
    }
  });

export const undo = (run, image) => runAgain(run, (pictures) => pictures[image.tag]?.pop());

export const lastOrder = (run, image) =>
  JSON.parse(run.inputs[run.node]?.choices?.trim() || "{}").pictures?.[image.tag]?.at(-1);

// On the picture that it was first given for. A later attempt has another seed.
export function repeat(run, image) {
  const order = lastOrder(run, image);
  return give(run, image, { picture: order.on }, order);
}
