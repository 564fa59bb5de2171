// Finds nodes and widgets by the ids that the server knows: 5:3 is node 3 inside subgraph node 5.
import { app } from "../../scripts/app.js";

// The id of the node that stands for a subgraph's inputs, inside it.
const SUBGRAPH_INPUTS_ID = "-10";

// Returns the subgraph nodes that hold the node, outermost first, and then the node itself.
function pathTo(id) {
  const path = [];
  for (const part of id.split(":")) {
    const graph = path.length ? path.at(-1).subgraph : app.graph;
    const node = graph?.getNodeById(part);
    if (!node) return [];
    path.push(node);
  }
  return path;
}

export const nodeAt = (id) => pathTo(id).at(-1);

// Returns the id by which the server knows a node, or null if it is not in the graph.
export function executionId(wanted, graph = app.graph) {
  for (const node of graph.nodes) {
    if (node === wanted) return String(node.id);
    const inner = node.subgraph && executionId(wanted, node.subgraph);
    if (inner) return `${node.id}:${inner}`;
  }
  return null;
}

// Returns the widgets that an input's value passes through. The last one holds the value.
// There are none if another node computes the value.
export function widgetsBehind(id, name) {
  const widgets = [];
  for (const node of pathTo(id).reverse()) {
    widgets.push(node.widgets?.find((widget) => widget.name === name));
    // A subgraph's node has a getInputLink of its own, which looks inside it.
    const slot = node.findInputSlot(name);
    const link = slot >= 0 && globalThis.LGraphNode.prototype.getInputLink.call(node, slot);
    if (!link) return widgets.filter(Boolean);
    if (String(link.origin_id) !== SUBGRAPH_INPUTS_ID) {
      const source = node.graph.getNodeById(link.origin_id);
      return source?.type.startsWith("Primitive") ? [source.widgets[0]] : [];
    }
    name = node.graph.inputs[link.origin_slot].name;
  }
  return [];
}
