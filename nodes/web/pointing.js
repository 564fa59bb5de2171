// Pointing at the picture, by mouse or keyboard. Places are in shares of its width and height.
import { block, element } from "./elements.js";

// In pixels of the screen. A press that moves less is a click.
const DRAG = 5;
const KEY_STEP = 0.02;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const share = (value) => Math.round(1e4 * Math.min(Math.max(value, 0), 1)) / 1e4;
const area = ([left, top, right, bottom]) => (right - left) * (bottom - top);
const holds = ([left, top, right, bottom], [x, y]) =>
  left <= x && x <= right && top <= y && y <= bottom;
const boundsOf = ({ box, point }) => box ?? [...point, ...point];
const middle = ([left, top, right, bottom]) => [(left + right) / 2, (top + bottom) / 2];

function place(outline, [left, top, right, bottom]) {
  outline.style.inset = [top, 1 - right, 1 - bottom, left].map((e) => `${100 * e}%`).join(" ");
  return outline;
}

export const rectangle = (kind, box, ...children) => place(block(kind, ...children), box);

function movedTo(box, to) {
  const [x, y] = middle(box);
  return box.map((edge, index) => edge + (index % 2 ? to[1] - y : to[0] - x));
}

// Each box once, under its plainest name.
function thingsOf(attempt) {
  const all = Object.entries(attempt.things).flatMap(([thing, boxes]) =>
    boxes.map((box, index) => ({ thing, box: box.map(share), number: index + 1 }))
  );
  return all.filter((own) => all.find((other) => `${other.box}` === `${own.box}`) === own);
}

// An arrow moves a thing, or a box that was drawn. With Shift it moves that box's far corner.
function nudged(selection, [across, down], resizes) {
  const step = [across * KEY_STEP, down * KEY_STEP];
  const by = (values) => values.map((value, index) => share(value + step[index % 2]));
  if (!selection.isDrawn) {
    return { ...selection, to: by(selection.to ?? middle(boundsOf(selection))) };
  }
  const box = resizes
    ? [...selection.box.slice(0, 2), ...by(selection.box.slice(2))]
    : by(selection.box);
  return box[0] < box[2] && box[1] < box[3] ? { ...selection, box } : selection;
}

function followDrags(layer, things, selection, { select, move, setBusy }) {
  const at = (event) => {
    const { left, top, width, height } = layer.getBoundingClientRect();
    return [share((event.clientX - left) / width), share((event.clientY - top) / height)];
  };
  layer.onpointerdown = (press) => {
    if (press.button) return;
    press.preventDefault();
    press.stopPropagation();
    const start = at(press);
    const under = things.filter(({ box }) => holds(box, start))
      .sort((a, b) => area(a.box) - area(b.box))[0];
    // Only what is selected is dragged away, so that a box can be drawn on any thing.
    const held = selection?.box && holds(selection.box, start) && selection;
    const trail = layer.appendChild(block("selected"));
    const destination = (end) => middle(held.box).map((own, i) => share(own + end[i] - start[i]));
    const drawn = (end) => [Math.min, Math.max].flatMap((of) => end.map((e, i) => of(e, start[i])));
    const shown = (end) => held ? movedTo(held.box, destination(end)) : drawn(end);
    place(trail, shown(start));
    setBusy(true);
    layer.setPointerCapture(press.pointerId);
    layer.onpointermove = (event) => place(trail, shown(at(event)));
    layer.onpointercancel = () => select(selection);
    layer.onpointerup = (event) => {
      const end = at(event);
      if (Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < DRAG) {
        select(under ?? { point: start });
      } else if (held) move({ ...held, to: destination(end) });
      else select(area(drawn(end)) ? { box: drawn(end), isDrawn: true } : under ?? null);
    };
  };
}

// `on` has select(selection), move(selection with `to`) and setBusy(flag).
export function pointingLayer(attempt, selection, on) {
  const things = thingsOf(attempt);
  const buttons = things.map((own) => {
    const ariaLabel = `${own.thing} ${own.number}`;
    const onclick = (event) => event.detail || on.select(own); // A mouse is followed below.
    return place(element("button", { className: "thing", ariaLabel, onclick }), own.box);
  });
  const layer = block("pointing", buttons);
  followDrags(layer, things, selection, on);
  if (!selection) return layer;
  const bounds = boundsOf(selection);
  const mark = rectangle("selected", selection.to ? movedTo(bounds, selection.to) : bounds);
  Object.assign(mark, { tabIndex: 0, ariaLabel: "The selection. Arrow keys move it" });
  mark.onkeydown = (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    on.select(nudged(selection, ARROWS[event.key], event.shiftKey));
  };
  layer.append(mark);
  return layer;
}
