// Pointing at the picture, by mouse or keyboard. Places are in shares of its width and height.
import { block, element } from "./elements.js";

// A press that moves less than this on the screen is a click.
const MIN_DRAG_PX = 5;
const KEY_STEP_SHARE = 0.02;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// Returns the value clamped from 0 to 1, with four decimals.
const toShare = (value) => Math.round(1e4 * Math.min(Math.max(value, 0), 1)) / 1e4;
const area = ([left, top, right, bottom]) => (right - left) * (bottom - top);
const contains = ([left, top, right, bottom], [x, y]) =>
  left <= x && x <= right && top <= y && y <= bottom;
const boundsOf = ({ box, point }) => box ?? [...point, ...point];
const middle = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];

// Positions the element over the box, and returns it.
function place(outline, [left, top, right, bottom]) {
  const insets = [top, 1 - right, 1 - bottom, left];
  outline.style.inset = insets.map((inset) => `${100 * inset}%`).join(" ");
  return outline;
}

export const rectangle = (kind, box, ...children) => place(block(kind, ...children), box);

// Returns the box with its middle moved to the point `to`.
function movedTo(box, to) {
  const [x, y] = middle(box);
  return box.map((edge, index) => edge + (index % 2 ? to[1] - y : to[0] - x));
}

// Returns the attempt's things, with each box only once, under its plainest name.
function thingsOf(attempt) {
  const all = Object.entries(attempt.things).flatMap(([thing, boxes]) =>
    boxes.map((box, index) => ({ thing, box: box.map(toShare), number: index + 1 }))
  );
  return all.filter((entry) => all.find((other) => `${other.box}` === `${entry.box}`) === entry);
}

// Returns the selection after an arrow key, which moves a thing or a box that was drawn.
// With `resizes`, it moves that box's far corner.
function nudged(selection, [across, down], resizes) {
  const step = [across * KEY_STEP_SHARE, down * KEY_STEP_SHARE];
  const shifted = (values) => values.map((value, index) => toShare(value + step[index % 2]));
  if (!selection.isDrawn) {
    return { ...selection, to: shifted(selection.to ?? middle(boundsOf(selection))) };
  }
  const box = resizes
    ? [...selection.box.slice(0, 2), ...shifted(selection.box.slice(2))]
    : shifted(selection.box);
  return box[0] < box[2] && box[1] < box[3] ? { ...selection, box } : selection;
}

// Handles the pointer: a click selects, and a drag moves the selection or draws a box.
function followDrags(layer, things, selection, { select, move, setBusy }) {
  const pointAt = (event) => {
    const { left, top, width, height } = layer.getBoundingClientRect();
    return [toShare((event.clientX - left) / width), toShare((event.clientY - top) / height)];
  };
  layer.onpointerdown = (press) => {
    if (press.button) return;
    press.preventDefault();
    press.stopPropagation();
    const start = pointAt(press);
    const side = selection && (press.shiftKey ? "plus" : press.altKey && "minus");
    if (side) return select({ ...selection, [side]: [...selection[side] ?? [], start] });
    const pressedThing = things.filter(({ box }) => contains(box, start))
      .sort((a, b) => area(a.box) - area(b.box))[0];
    // Only what is selected is dragged away, so that a box can be drawn on any thing.
    const dragged = selection?.box && contains(selection.box, start) && selection;
    const trail = layer.appendChild(block("selected"));
    const destination = (end) =>
      middle(dragged.box).map((centre, axis) => toShare(centre + end[axis] - start[axis]));
    const drawnBox = (end) =>
      [Math.min, Math.max].flatMap((pick) => end.map((value, axis) => pick(value, start[axis])));
    const trailBox = (end) => dragged ? movedTo(dragged.box, destination(end)) : drawnBox(end);
    place(trail, trailBox(start));
    setBusy(true);
    layer.setPointerCapture(press.pointerId);
    layer.onpointermove = (event) => place(trail, trailBox(pointAt(event)));
    layer.onpointercancel = () => select(selection);
    layer.onpointerup = (event) => {
      const end = pointAt(event);
      if (Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < MIN_DRAG_PX) {
        select(pressedThing ?? { point: start });
      } else if (dragged) move({ ...dragged, to: destination(end) });
      else if (area(drawnBox(end))) select({ box: drawnBox(end), isDrawn: true });
      else select(pressedThing ?? null);
    };
  };
}

// Returns the layer over the picture on which things are selected, boxed and dragged.
// `handlers` has select(selection), move(selection with `to`) and setBusy(flag).
export function pointingLayer(attempt, selection, handlers) {
  const things = thingsOf(attempt);
  const buttons = things.map((entry) => {
    const ariaLabel = `${entry.thing} ${entry.number}`;
    // This is for the keyboard. `followDrags` handles the mouse.
    const onclick = (event) => event.detail || handlers.select(entry);
    return place(element("button", { className: "thing", ariaLabel, onclick }), entry.box);
  });
  const layer = block("pointing", buttons);
  followDrags(layer, things, selection, handlers);
  if (!selection) return layer;
  const bounds = boundsOf(selection);
  const mark = rectangle("selected", selection.to ? movedTo(bounds, selection.to) : bounds);
  Object.assign(mark, { tabIndex: 0, ariaLabel: "The selection. Arrow keys move it" });
  mark.onkeydown = (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    handlers.select(nudged(selection, ARROWS[event.key], event.shiftKey));
  };
  const dots = Object.entries({ plus: "+", minus: "−" }).flatMap(([side, sign]) =>
    (selection[side] ?? []).map((point) =>
      rectangle("dot", [...point, ...point], block("tag", sign))
    )
  );
  layer.append(mark, ...dots);
  return layer;
}
