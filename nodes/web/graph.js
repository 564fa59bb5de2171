// Finds nodes and widgets by the ids that the server knows: 5:3 is node 3 inside subgraph node 5.
import { app } from "../../scripts/app.js";

const SUBGRAPH_INPUTS = "-10";

// The node, after the subgraph nodes that hold it.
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

export function executionId(wanted, graph = app.graph) {
  for (const node of graph.nodes) {
    if (node === wanted) return String(node.id);
    const inner = node.subgraph && executionId(wanted, node.subgraph);
    if (inner) return `${node.id}:${inner}`;
  }
  return null;
}

// The widgets that an input's value passes through, the one that holds it last. None for a wire.
export function widgetsBehind(id, name) {
  const widgets = [];
  for (const node of pathTo(id).reverse()) {
    widgets.push(node.widgets?.find((widget) => widget.name === name));
    // A subgraph's node has a getInputLink of its own, which looks inside it.
    const slot = node.findInputSlot(name);
    const link = slot >= 0 && globalThis.LGraphNode.prototype.getInputLink.call(node, slot);
    if (!link) return widgets.filter(Boolean);
    if (String(link.origin_id) !== SUBGRAPH_INPUTS) {
      const source = node.graph.getNodeById(link.origin_id);
      return source?.type.startsWith("Primitive") ? [source.widgets[0]] : [];
    }
    name = node.graph.inputs[link.origin_slot].name;
  }
  return [];
}
