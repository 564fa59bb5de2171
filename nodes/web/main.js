// Puts a panel on Fix Image and on Plan Iterator End, and keeps each on its node's latest run.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./elements.js";
import { executionId, nodeAt, widgetsBehind } from "./graph.js";
import { Panel } from "./panel.js";
import { tabOf, watchQueueing, workflowPath } from "./queueing.js";

const { CSS, document } = globalThis;
const NODES_WITH_PANELS = ["GraPEFixImage", "GraPEPlanIteratorEnd"];
// When the node is made taller, the room goes to the panel.
const MAX_TEXT_BOX_HEIGHTS_PX = { prompt: 100, checks: 64, steps: 64 };
// The front end searches aliases from version 1.38.
const FIRST_MINOR_WITH_ALIASES = 38;
const RUN_EVENT = "grape_moce_run";
const STORAGE_KEY = "grape-moce.runs";
// The server keeps half as many, and each is stored under two names.
const MAX_STORED_RUNS = 128;
// No event tells of every change to a widget or a node's mode.
const CHANGE_POLL_MS = 250;
// A workflow that was opened from its API form has this id until it is next loaded.
const NO_ID = "00000000-0000-0000-0000-000000000000";
const MAX_NAMING_WAIT_MS = 5000;
const panels = new WeakMap();
// For each node, the tab whose run it last looked for, and when it was made.
const tabs = new WeakMap();

// Returns the latest run of each node, by tab and node id. The browser stores them, and not the
// workflow, which a run must leave unmodified.
const storedRuns = () => new Map(JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]"));

// Returns a short name for a `choices` text.
const hashOf = (text) =>
  [...String(text ?? "").trim()].reduce((hash, c) => (hash * 31 + c.codePointAt(0)) | 0, 0);

// Stores a node's latest run under its tab, and under its choices, to which Ctrl+Z may go back.
// The workflow's id is not enough: a picture that is dropped in has the id of the workflow that
// made it, but a tab of its own.
function storeRun({ workflow, node, run, prompt, choices }) {
  const { openWorkflows } = app.extensionManager.workflow;
  const runs = storedRuns();
  const known = [...runs.values()].find((stored) => stored.run === run && stored.prompt === prompt);
  const guessedTab = workflow === app.graph.id
    ? workflowPath()
    : openWorkflows.find((openTab) => openTab.activeState?.id === workflow)?.path;
  const tab = known?.tab ?? tabOf(prompt) ?? guessedTab;
  for (const key of [`${tab}/${node}/${hashOf(choices)}`, `${tab}/${node}`]) {
    runs.delete(key);
    runs.set(key, { workflow, run, prompt, tab });
  }
  localStorage.setItem(STORAGE_KEY, JSON.stringify([...runs].slice(-MAX_STORED_RUNS)));
}

// Returns the tab's run with the node's present choices, or else its latest.
function storedRunOf(node) {
  const [runs, id] = [storedRuns(), executionId(node)];
  const key = `${workflowPath()}/${id}`;
  const choices = id && widgetsBehind(id, "choices").at(-1)?.value;
  const stored = runs.get(`${key}/${hashOf(choices)}`) ?? runs.get(key);
  return [NO_ID, app.graph.id].includes(stored?.workflow) ? stored : null;
}

// Loads the node's stored run into its panel. Returns a falsy value if the node has no run.
function loadRun(node) {
  const stored = storedRunOf(node);
  return stored && panels.get(node)?.load(stored.run);
}

const nodesWithPanels = (graph = app.graph) =>
  graph.nodes.flatMap((node) => node.subgraph ? nodesWithPanels(node.subgraph) : [node])
    .filter((node) => panels.has(node));

// The page also hears of a program's prompts, whose nodes may have the ids of its own.
const isFromThisTab = ({ prompt_id }) => tabOf(prompt_id) === workflowPath();

const loadAllRuns = () => nodesWithPanels().forEach(loadRun);

// When Ctrl+Z or another tab brings a new node of the same id, a Vue node keeps the old one's panel.
function mount(node) {
  const { home } = panels.get(node);
  const shown = node.graph === app.canvas.graph &&
    document.querySelector(`[data-node-id="${CSS.escape(node.id)}"] .grape-moce-home`);
  if (shown && shown !== home) shown.replaceWith(home);
}

// The page names a tab only after it has made its nodes, and a slow page does so long after.
// A later change of name is only the workflow being saved, which leaves the run on show.
function followTab(node) {
  const { tab, created } = tabs.get(node);
  if (tab === workflowPath()) return;
  tabs.set(node, { tab: workflowPath(), created });
  if (!loadRun(node) && Date.now() - created < MAX_NAMING_WAIT_MS) panels.get(node).clear();
}

app.registerExtension({
  name: "grape-moce.panel",

  setup() {
    const href = new URL("panel.css", import.meta.url).href;
    document.head.append(element("link", { rel: "stylesheet", href }));
    api.addEventListener(RUN_EVENT, ({ detail }) => {
      storeRun(detail);
      const node = detail.workflow === app.graph.id && nodeAt(detail.node);
      if (node) loadRun(node);
    });
    watchQueueing();
    setInterval(() => {
      for (const node of nodesWithPanels()) {
        mount(node);
        followTab(node);
        panels.get(node).showIfOutdated();
      }
    }, CHANGE_POLL_MS);
    // A slow judge reads the prompt before there is a run to show.
    api.addEventListener("progress_state", ({ detail }) => {
      if (!isFromThisTab(detail)) return;
      for (const { state, display_node_id } of Object.values(detail.nodes)) {
        if (state !== "running") continue;
        panels.get(nodeAt(String(display_node_id)))?.showWorking(detail.prompt_id);
      }
    });
    api.addEventListener("execution_error", ({ detail }) => {
      if (!isFromThisTab(detail)) return;
      panels.get(nodeAt(String(detail.node_id)))?.showFailure(detail.prompt_id);
    });
    // The server knows that a run is over only once it has left the queue.
    api.addEventListener("status", ({ detail }) => {
      loadAllRuns();
      if (detail?.exec_info.queue_remaining) return;
      for (const node of nodesWithPanels()) panels.get(node).showIdleQueue();
    });
  },

  beforeRegisterNodeDef(_nodeType, definition) {
    // An older page searches only the names.
    const [major, minor] = globalThis.__COMFYUI_FRONTEND_VERSION__.split(".").map(Number);
    const isOurs = definition.category?.startsWith("grape-moce") &&
      definition.search_aliases?.length;
    if (isOurs && major === 1 && minor < FIRST_MINOR_WITH_ALIASES) {
      definition.display_name += ` (${definition.search_aliases.slice(0, 2).join(", ")})`;
    }
  },

  nodeCreated(node) {
    if (!NODES_WITH_PANELS.includes(node.comfyClass)) return;
    panels.set(node, new Panel(node));
    tabs.set(node, { created: Date.now() });
    for (const widget of node.widgets.filter(({ name }) => name in MAX_TEXT_BOX_HEIGHTS_PX)) {
      widget.options.getMaxHeight = () => MAX_TEXT_BOX_HEIGHTS_PX[widget.name];
    }
  },
});
