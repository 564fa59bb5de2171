// Runs in ComfyUI's page: lays out an API graph in its groups, and returns it as a workflow.
export async function arrange(given) {
  const { app, LiteGraph } = globalThis;
  const { nodes, groups, stacked, subgraphs, exposed, note, seedControl, downloads } = given;
  // A template opens fitted to the window, so every pixel here costs legibility.
  const WIDTH = 280, GAP = 12, TITLE = LiteGraph.NODE_TITLE_HEIGHT;
  const SIZES = {
    probes: [572, 550],
    GraPEFixImage: [600, 1010],
    GraPEPlanIteratorEnd: [572, 640],
    PrimitiveStringMultiline: [400, 150],
    PreviewImage: [WIDTH, 320],
    SaveImage: [WIDTH, 320],
    LoadImage: [WIDTH, 340],
  };
  // These write their status under their widgets.
  const TALKS =
    /^(GraPE(Checklist|Plan|ScoreImage|MakeEditor)|MoCE(Concepts|Sampler|AutoSampler)|PreviewAny)$/;
  await app.loadApiJson(nodes, "template");
  const graph = app.graph;
  const hasSeedNode = graph.nodes.some((node) => node.title === "seed");

  function prepare(node) {
    const ownsSeed = node.title === "seed" || !hasSeedNode;
    for (const widget of node.widgets ?? []) {
      if (widget.name === "control_after_generate") widget.value = ownsSeed ? seedControl : "fixed";
      if (downloads[widget.value]) node.properties.models = [downloads[widget.value]];
    }
    const [width, height] = node.computeSize();
    const spare = TALKS.test(node.type) ? 60 : 0;
    node.setSize(
      SIZES[node.title] ?? SIZES[node.type] ??
        [Math.min(Math.max(width, WIDTH), 320), height + spare],
    );
  }

  // What a Vue node needs beyond its classic size: a footer, and after a run, its status.
  const TALLER = {
    GraPEChecklist: 40,
    GraPEPlan: 58,
    GraPEMakeEditor: 0,
    GraPEMakePainter: 96,
    MoCEConcepts: 120,
    MoCEAutoSampler: 72,
  };
  function footer(node) {
    if (SIZES[node.title] ?? SIZES[node.type]) return 0;
    const hasFooter = node.isSubgraphNode() || /^(GraPE|MoCE|Miniature)/.test(node.type);
    return TALLER[node.type] ?? (hasFooter ? 54 : 6);
  }

  // Returns the far corner.
  function place(columns, left, top) {
    let bottom = top;
    for (const column of columns.filter((column) => column.length)) {
      const width = Math.max(...column.map((node) => node.size[0]));
      let y = top;
      for (const node of column) {
        node.pos = [left + GAP, y + GAP + TITLE];
        node.setSize([width, node.size[1]]);
        y += GAP + TITLE + node.size[1] + (node === column.at(-1) ? 0 : footer(node));
      }
      [left, bottom] = [left + GAP + width, Math.max(bottom, y)];
    }
    return [left + GAP, bottom + GAP];
  }

  // Gives a box on the subgraph's outside to the number node of that title, or the input of that name.
  function expose(subgraph, name) {
    const number = subgraph.nodes.find((node) => node.title === name);
    const node = number ?? subgraph.nodes.find((node) => node.findInputSlot(name) >= 0);
    const slot = node.inputs[node.findInputSlot(number ? "value" : name)];
    subgraph.addInput(name, String(slot.type)).connect(slot, node);
  }

  // The page calls a second text box text_1. The title of the node behind it says more.
  function nameRepeatedSlots(subgraph) {
    const firstLink = (slot) => subgraph.getLink(slot.linkIds[0]);
    const nameOf = (id) => subgraph.getNodeById(id).title.toLowerCase();
    for (const input of subgraph.inputs.filter((own) => /^text_\d$/.test(own.name))) {
      subgraph.renameInput(input, nameOf(firstLink(input).target_id));
    }
    for (const output of subgraph.outputs.filter((own) => own.type === "CONDITIONING")) {
      subgraph.renameOutput(output, nameOf(firstLink(output).origin_id));
    }
  }

  const packed = {};
  const found = (columns) =>
    columns.map((ids) => ids.map((id) => packed[id] ?? graph.getNodeById(id)));
  graph.nodes.forEach(prepare);
  for (const [title, columns] of Object.entries(subgraphs)) {
    place(found(columns), 0, 0);
    const { subgraph, node } = graph.convertToSubgraph(new Set(found(columns).flat()));
    subgraph.name = node.title = title;
    nameRepeatedSlots(subgraph);
    for (const name of exposed[title]) expose(subgraph, name);
    // A text input gets its box only when the workflow is next loaded.
    const boxes = node.inputs.filter((input) => input.type === "STRING").length;
    node.setSize([WIDTH, node.computeSize()[1] + 30 * boxes]);
    packed[title] = node;
  }

  const markdown = LiteGraph.createNode("MarkdownNote");
  graph.add(markdown);
  markdown.title = "Read me";
  markdown.widgets[0].value = note;
  markdown.setSize([400, 660]);

  let [left, right, bottom] = [0, -GAP, 0];
  for (const [title, ids] of groups) {
    const columns = found(ids);
    if (title === groups[0][0]) columns[0].push(markdown);
    const top = stacked.includes(title) ? bottom + GAP : 0;
    if (!top) left = right + GAP;
    const corner = place(columns, left, top + TITLE);
    const group = new LiteGraph.LGraphGroup(title);
    graph.add(group);
    group.pos = [left, top];
    group.size = [corner[0] - left, corner[1] - top];
    [right, bottom] = [Math.max(right, corner[0]), corner[1]];
  }
  // Without an id, each opening is a workflow of its own, with its own panel.
  const { id: _, ...workflow } = graph.serialize();
  return JSON.parse(
    JSON.stringify({ ...workflow, extra: { ds: { scale: 0.65, offset: [120, 160] } } }),
  );
}
