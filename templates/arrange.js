// Runs in ComfyUI's page: lays out an API graph in its groups, and returns it as a workflow.
async ({ nodes, groups, stacked, subgraphs, note, seedControl, downloads }) => {
  const WIDTH = 320, PICTURE = 420, GAP = 24, TITLE = LiteGraph.NODE_TITLE_HEIGHT;
  await app.loadApiJson(nodes, "template");
  const graph = app.graph;

  function prepare(node) {
    for (const widget of node.widgets ?? []) {
      const ownsSeed = node.title === "seed" || !graph.nodes.some((n) => n.title === "seed");
      if (widget.name === "control_after_generate") widget.value = ownsSeed ? seedControl : "fixed";
      if (downloads[widget.value]) node.properties.models = [downloads[widget.value]];
    }
    const [width, height] = node.computeSize();
    const showsPicture = /^(Preview|Save|Load)Image$/.test(node.type);
    // Our nodes write their status under their widgets.
    const talks = /^(GraPE(Checklist|Plan|PlanIteratorEnd|ScoreImage)|MoCE(Concepts|Sampler))$/;
    const spare = talks.test(node.type) || /Multiline|PreviewAny/.test(node.type) ? 80 : 0;
    node.setSize(showsPicture ? [PICTURE, PICTURE] : [Math.max(width, WIDTH), height + spare]);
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
        y += GAP + TITLE + node.size[1];
      }
      [left, bottom] = [left + GAP + width, Math.max(bottom, y)];
    }
    return [left + GAP, bottom + GAP];
  }

  const packed = {};
  const found = (columns) => columns.map((ids) => ids.map((id) => packed[id] ?? graph.getNodeById(id)));
  graph.nodes.forEach(prepare);
  for (const [title, columns] of Object.entries(subgraphs)) {
    place(found(columns), 0, 0);
    const { subgraph, node } = graph.convertToSubgraph(new Set(found(columns).flat()));
    subgraph.name = node.title = title;
    prepare((packed[title] = node));
    // A text input gets its box only when the workflow is next loaded.
    node.setSize([WIDTH, 260]);
  }

  const markdown = LiteGraph.createNode("MarkdownNote");
  graph.add(markdown);
  markdown.title = "Read me";
  markdown.widgets[0].value = note;
  markdown.setSize([PICTURE, 460]);
  let [right] = place([[markdown]], 0, 0);

  let [left, bottom] = [0, 0];
  for (const [title, columns] of groups) {
    const top = stacked.includes(title) ? bottom + GAP : 0;
    if (!top) left = right + GAP;
    const corner = place(found(columns), left, top + TITLE);
    const group = new LiteGraph.LGraphGroup(title);
    graph.add(group);
    group.pos = [left, top];
    group.size = [corner[0] - left, corner[1] - top];
    [right, bottom] = [Math.max(right, corner[0]), corner[1]];
  }
  return { ...graph.serialize(), extra: { ds: { scale: 0.7, offset: [120, 160] } } };
}
