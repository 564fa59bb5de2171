// "Fix this picture", in the menu of any node with an IMAGE output.
import { app } from "../../scripts/app.js";

const GAP_PX = 60;
const TITLE_HEIGHT_PX = 30;

const boundsOf = ({ pos: [x, y], size: [width, height] }) => ({
  left: x,
  top: y - TITLE_HEIGHT_PX,
  right: x + width,
  bottom: y + height,
});

const overlap = (a, b) =>
  a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// Puts the node to the right of its source, and as far down as it takes to cover no other.
function place(node, source) {
  node.pos = [source.pos[0] + source.size[0] + GAP_PX, source.pos[1]];
  const others = source.graph.nodes.filter((other) => other !== node).map(boundsOf);
  for (let covered; (covered = others.find((other) => overlap(other, boundsOf(node))));) {
    node.pos = [node.pos[0], covered.bottom + GAP_PX];
  }
}

// Moves the view to the node, unless its title is on the screen already.
function reveal(node) {
  const [left, top, width, height] = app.canvas.visible_area;
  const view = { left, top, right: left + width, bottom: top + height };
  const title = boundsOf({ pos: node.pos, size: [node.size[0], 0] });
  if (!overlap(view, title)) app.canvas.animateToBounds([...node.pos, ...node.size]);
}

// Puts a Fix Image between that output and all that it feeds, as one step to undo.
function insertFixImage(source, slot) {
  const { graph } = source;
  const links = (source.outputs[slot].links ?? []).map((id) => graph.links.get(id));
  const node = globalThis.LiteGraph.createNode("GraPEFixImage");
  app.canvas.emitBeforeChange();
  graph.add(node);
  place(node, source);
  for (const { target_id, target_slot } of links) {
    const target = graph.getNodeById(target_id);
    if (target) node.connect(0, target, target_slot);
    else graph.outputs[target_slot].connect(node.outputs[0], node); // A subgraph's own output.
  }
  source.connect(slot, node, node.findInputSlot("image"));
  app.canvas.emitAfterChange();
  app.canvas.selectNode(node);
  reveal(node);
  graph.setDirtyCanvas(true, true);
}

app.registerExtension({
  name: "grape-moce.inserting",

  getNodeMenuItems(node) {
    const slot = node.outputs?.findIndex((output) => output.type === "IMAGE") ?? -1;
    if (slot < 0 || node.comfyClass === "GraPEFixImage") return [];
    return [{ content: "Fix this picture", callback: () => insertFixImage(node, slot) }];
  },
});
