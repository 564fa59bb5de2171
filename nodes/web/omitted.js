// An input that is newer than a workflow keeps the meaning that the workflow had without it.
// Its default is for nodes that are added now.
import { app } from "../../scripts/app.js";

const meanings = new Map();

export function noteOmittedMeanings(nodeType, definition) {
  const inputs = Object.entries(definition.input?.optional ?? {});
  const own = inputs.filter(([, [, options]]) => options && "when_omitted" in options)
    .map(([name, [, options]]) => [name, options.when_omitted]);
  if (!own.length) return;
  meanings.set(definition.name, Object.fromEntries(own));
  const { onConfigure } = nodeType.prototype;
  nodeType.prototype.onConfigure = function (saved) {
    onConfigure?.call(this, saved);
    const unsaved = this.widgets.slice(saved.widgets_values?.length ?? 0);
    for (const [name, value] of own) {
      const widget = unsaved.find((widget) => widget.name === name);
      if (widget) widget.value = value;
    }
  };
}

// The page has no hook for a workflow that is opened from its API form.
export function keepOmittedMeaningsInApiForms() {
  const load = app.loadApiJson.bind(app);
  const filled = ([id, node]) => [id, {
    ...node,
    inputs: { ...meanings.get(node.class_type), ...node.inputs },
  }];
  app.loadApiJson = (graph, ...rest) =>
    load(Object.fromEntries(Object.entries(graph).map(filled)), ...rest);
}
