// What the panel's buttons do. Each writes to a node's inputs and runs the workflow again, which
// costs only what is new: the server keeps every finished picture and answer.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { widgetsBehind } from "./graph.js";

const MORE = 2;
const MAX_BUDGET = 64;
const DIGEST_LENGTH = 10;
const FRONT_OF_QUEUE = -1;

function holder(nodeId, name) {
  const widget = widgetsBehind(nodeId, name).at(-1);
  if (!widget) throw new Error(`${name} comes by a wire. Change it at its source, or unplug it.`);
  return widget;
}

// Seeds move on as soon as a run is queued.
function restoreSeeds(run) {
  for (const [nodeId, inputs] of Object.entries(run.inputs)) {
    for (const [name, value] of Object.entries(inputs)) {
      const widgets = widgetsBehind(nodeId, name);
      if (widgets.some((widget) => widget.linkedWidgets?.length)) widgets.at(-1).value = value;
    }
  }
}

// The page picks from {red|blue} anew each time, so such text gets the run's own pick.
async function requestAsItRan(run) {
  const request = await app.graphToPrompt();
  const picks = (widget) => widget.dynamicPrompts && /\{.*\|/s.test(widget.value);
  for (const [nodeId, inputs] of Object.entries(run.inputs)) {
    for (const [name, value] of Object.entries(inputs)) {
      if (request.output[nodeId] && widgetsBehind(nodeId, name).some(picks)) {
        request.output[nodeId].inputs[name] = value;
      }
    }
  }
  return request;
}

const wiresOf = (inputs) =>
  Object.entries(inputs).filter(([, value]) => Array.isArray(value)).sort().join();

function drawsAsBefore(run, prompt) {
  return Object.entries(run.drawn_by).every(([nodeId, wires]) => {
    const inputs = prompt[nodeId]?.inputs ?? {};
    const isSame = ([name, value]) =>
      typeof value === "object" || String(inputs[name]) === String(value);
    return wiresOf(inputs) === wiresOf(wires) && Object.entries(run.inputs[nodeId]).every(isSame);
  });
}

function written(choices) {
  const made = Object.entries(choices).filter(([, entries]) => Object.keys(entries).length);
  return made.length ? JSON.stringify(Object.fromEntries(made)) : "";
}

async function runAgain(run, change) {
  restoreSeeds(run);
  if (!drawsAsBefore(run, (await requestAsItRan(run)).output)) {
    throw new Error("What draws the first picture has changed since this run. Press Run.");
  }
  const box = holder(run.node, "choices");
  const none = { checks: {}, steps: {}, take: {}, stop: {}, seen: {} };
  const choices = { ...none, ...JSON.parse(box.value || "{}") };
  change(choices);
  for (const key of Object.keys(choices.seen)) {
    if (key !== "prompt" && !(key in choices.take)) delete choices.seen[key];
  }
  box.value = written(choices);
  app.extensionManager.workflow.activeWorkflow?.changeTracker.checkState();
  app.graph.setDirtyCanvas(true);
  // Not through the Run button's own route, which would move the seeds on again.
  await api.queuePrompt(FRONT_OF_QUEUE, await requestAsItRan(run));
  if (run.is_running) await api.interrupt(run.prompt_id);
}

// Choices for other pictures have had their day.
const forThisBatch = (run, steps) =>
  Object.fromEntries(
    Object.entries(steps).filter(([tag]) => run.images.some((i) => i.tag === tag)),
  );

function stopWhereItIs(run, choices) {
  choices.stop = forThisBatch(run, choices.stop);
  for (const image of run.images.filter((image) => !image.is_done)) {
    choices.stop[image.tag] = Math.max(image.attempts.length - 1, 0);
  }
}

export const stop = (run) => runAgain(run, (choices) => stopWhereItIs(run, choices));

// With no step, the loop's own choice stands again.
export const take = (run, image, step) =>
  runAgain(run, (choices) => {
    stopWhereItIs(run, choices);
    choices.take = { ...forThisBatch(run, choices.take), [image.tag]: step };
    if (step === undefined) delete choices.take[image.tag];
    else choices.seen[image.tag] = image.attempts[step].picture.slice(0, DIGEST_LENGTH);
  });

export const tryMore = (run, image) =>
  runAgain(run, (choices) => {
    if (image.is_out_of_budget) {
      holder(run.start, "budget").value = Math.min(image.budget + MORE, MAX_BUDGET);
    }
    delete choices.stop[image.tag];
    delete choices.take[image.tag];
  });

// `kind` is checks or steps.
export const correct = (run, kind, before, after) =>
  runAgain(run, (choices) => {
    const prompt = run.images[0].prompt_tag;
    if ((choices.seen.prompt ?? prompt) !== prompt) {
      Object.assign(choices, { checks: {}, steps: {} });
    }
    choices.seen.prompt = prompt;
    const corrections = new Map(Object.entries(choices[kind]));
    const [original] = [...corrections].find(([, text]) => text.split("|")[0].trim() === before) ??
      [before];
    choices[kind] = Object.fromEntries(corrections.set(original, after.trim()));
    // The attempts from here on are others, so choices among the old ones lapse.
    Object.assign(choices, { take: {}, stop: {} });
  });

export const canTryMore = (image) =>
  image.is_stopped || image.has_failed || !image.is_done ||
  (image.is_out_of_budget && image.budget < MAX_BUDGET);
