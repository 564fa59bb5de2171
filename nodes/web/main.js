// Puts a panel on Fix Image and on Plan Iterator End, and keeps each on its node's latest run.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./elements.js";
import { executionId, nodeAt } from "./graph.js";
import { Panel } from "./panel.js";

const { document } = globalThis;
const NODES_WITH_PANELS = ["GraPEFixImage", "GraPEPlanIteratorEnd"];
// When the node is made taller, the room goes to the panel.
const MAX_TEXT_BOX_HEIGHTS_PX = { prompt: 100, checks: 64, steps: 64 };
// The front end searches aliases from version 1.38.
const FIRST_MINOR_WITH_ALIASES = 38;
const RUN_EVENT = "grape_moce_run";
const STORAGE_KEY = "grape-moce.runs";
// The server keeps this many too.
const MAX_STORED_RUNS = 64;
// A workflow that was opened from its API form has this id until it is next loaded.
const NO_ID = "00000000-0000-0000-0000-000000000000";
const MAX_NAMING_WAIT_MS = 5000;
const panels = new WeakMap();

// Returns the latest run of each node, by tab and node id. The browser stores them, and not the
// workflow, which a run must leave unmodified.
const storedRuns = () => new Map(JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]"));

const workflowPath = () => app.extensionManager.workflow.activeWorkflow?.path;

// Stores a node's latest run under its tab. The workflow's id is not enough, since a picture
// that is dropped in has the id of the workflow that made it, but a tab of its own.
function storeRun({ workflow, node, run, prompt }) {
  const tabs = app.extensionManager.workflow.openWorkflows;
  const tab = workflow === app.graph.id
    ? workflowPath()
    : tabs.find((openTab) => openTab.activeState?.id === workflow)?.path;
  const runs = storedRuns();
  const [existingKey] =
    [...runs].find(([, stored]) => stored.run === run && stored.prompt === prompt) ?? [];
  const key = existingKey ?? `${tab}/${node}`;
  runs.delete(key);
  runs.set(key, { workflow, run, prompt });
  localStorage.setItem(STORAGE_KEY, JSON.stringify([...runs].slice(-MAX_STORED_RUNS)));
}

// Loads the node's stored run into its panel. Returns a falsy value if the node has no run.
function loadRun(node) {
  const { workflow, run } = storedRuns().get(`${workflowPath()}/${executionId(node)}`) ?? {};
  return run && [NO_ID, app.graph.id].includes(workflow) && panels.get(node)?.load(run);
}

const nodesWithPanels = (graph = app.graph) =>
  graph.nodes.flatMap((node) => node.subgraph ? nodesWithPanels(node.subgraph) : [node])
    .filter((node) => panels.has(node));

const loadAllRuns = () => nodesWithPanels().forEach(loadRun);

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
    api.addEventListener("execution_error", ({ detail }) => {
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
    for (const widget of node.widgets.filter(({ name }) => name in MAX_TEXT_BOX_HEIGHTS_PX)) {
      widget.options.getMaxHeight = () => MAX_TEXT_BOX_HEIGHTS_PX[widget.name];
    }
  },

  // The page names its active workflow only after this hook, and a slow page does so long after.
  afterConfigureGraph() {
    const [opened, nodes] = [Date.now(), nodesWithPanels()];
    let path = null;
    const timer = setInterval(() => {
      if (Date.now() - opened > MAX_NAMING_WAIT_MS) clearInterval(timer);
      if (path === workflowPath()) return;
      path = workflowPath();
      for (const node of nodes) {
        if (!loadRun(node)) panels.get(node).clear();
      }
    }, 200);
  },
});
