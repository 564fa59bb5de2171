// Puts a panel on Fix Image and on Plan Iterator End, and keeps each on its node's latest run.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./elements.js";
import { executionId, nodeAt } from "./graph.js";
import { Panel } from "./panel.js";

const { document } = globalThis;
const NODES = ["GraPEFixImage", "GraPEPlanIteratorEnd"];
// When the node is made taller, the room goes to the panel.
const BOX_HEIGHTS = { prompt: 100, checks: 64, steps: 64 };
const FIRST_WITH_ALIASES = 38;
const RUN = "grape_moce_run";
const REMEMBERED = "grape-moce.runs";
// As many as the server keeps.
const MOST_REMEMBERED = 64;
// A workflow that was opened from its API form has this until it is next loaded.
const NO_ID = "00000000-0000-0000-0000-000000000000";
// In milliseconds.
const NAMING_TIME = 5000;
const panels = new WeakMap();

// Runs are remembered by the browser and not in the workflow, which a run must leave unmodified.
const remembered = () => new Map(JSON.parse(localStorage.getItem(REMEMBERED) ?? "[]"));

const workflowPath = () => app.extensionManager.workflow.activeWorkflow?.path;

// A picture that is dropped in has the id of the workflow that made it, but a tab of its own.
function remember({ workflow, node, run, prompt }) {
  const tabs = app.extensionManager.workflow.openWorkflows;
  const tab = workflow === app.graph.id
    ? workflowPath()
    : tabs.find((own) => own.activeState?.id === workflow)?.path;
  const runs = remembered();
  const [begunIn] = [...runs].find(([, own]) => own.run === run && own.prompt === prompt) ?? [];
  const key = begunIn ?? `${tab}/${node}`;
  runs.delete(key);
  runs.set(key, { workflow, run, prompt });
  localStorage.setItem(REMEMBERED, JSON.stringify([...runs].slice(-MOST_REMEMBERED)));
}

// Gives nothing if the node has no run.
function follow(node) {
  const { workflow, run } = remembered().get(`${workflowPath()}/${executionId(node)}`) ?? {};
  return run && [NO_ID, app.graph.id].includes(workflow) && panels.get(node)?.load(run);
}

const nodesWithPanels = (graph = app.graph) =>
  graph.nodes.flatMap((node) => node.subgraph ? nodesWithPanels(node.subgraph) : [node])
    .filter((node) => panels.has(node));

const followAll = () => nodesWithPanels().forEach(follow);

app.registerExtension({
  name: "grape-moce.panel",

  setup() {
    const href = new URL("panel.css", import.meta.url).href;
    document.head.append(element("link", { rel: "stylesheet", href }));
    api.addEventListener(RUN, ({ detail }) => {
      remember(detail);
      const node = detail.workflow === app.graph.id && nodeAt(detail.node);
      if (node) follow(node);
    });
    api.addEventListener("execution_error", ({ detail }) => {
      panels.get(nodeAt(String(detail.node_id)))?.showFailure(detail.prompt_id);
    });
    // The server knows that a run is over only once it has left the queue.
    api.addEventListener("status", ({ detail }) => {
      followAll();
      if (detail?.exec_info.queue_remaining) return;
      for (const node of nodesWithPanels()) panels.get(node).showIdleQueue();
    });
  },

  beforeRegisterNodeDef(nodeType, definition) {
    // An older page searches only the names.
    const [major, minor] = globalThis.__COMFYUI_FRONTEND_VERSION__.split(".").map(Number);
    const isOurs = definition.category?.startsWith("grape-moce") &&
      definition.search_aliases?.length;
    if (isOurs && major === 1 && minor < FIRST_WITH_ALIASES) {
      definition.display_name += ` (${definition.search_aliases.slice(0, 2).join(", ")})`;
    }
  },

  nodeCreated(node) {
    if (!NODES.includes(node.comfyClass)) return;
    panels.set(node, new Panel(node));
    for (const widget of node.widgets.filter(({ name }) => name in BOX_HEIGHTS)) {
      widget.options.getMaxHeight = () => BOX_HEIGHTS[widget.name];
    }
  },

  // The page names its active workflow only after this, and a slow page long after.
  afterConfigureGraph() {
    const [opened, nodes] = [Date.now(), nodesWithPanels()];
    let path = null;
    const watching = setInterval(() => {
      if (Date.now() - opened > NAMING_TIME) clearInterval(watching);
      if (path === workflowPath()) return;
      path = workflowPath();
      for (const node of nodes) {
        if (!follow(node)) panels.get(node).clear();
      }
    }, 200);
  },
});
