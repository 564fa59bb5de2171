// The large view: the panel itself, lifted into a dialog that fills the window.
import { block, button, element } from "./elements.js";

const { document } = globalThis;
const MAX_ZOOM = 32;

export class LargeView {
  // Screen pixels per picture pixel. Null fits the picture to the window.
  zoom = null;

  constructor(panel) {
    this.panel = panel;
    this.dialog = element("dialog", { className: "grape-moce-large", ariaLabel: "Large view" });
    this.dialog.onclose = () => {
      panel.home.append(panel.root);
      this.dialog.remove();
      this.zoom = null;
      panel.set({});
    };
    document.body.append(this.dialog);
    this.dialog.append(panel.root);
    this.dialog.showModal();
  }

  get isOpen() {
    return this.dialog.open;
  }

  // Zooms so that the point of the picture under `anchor`, or in the middle, stays where it is.
  zoomTo(zoom, attempt, anchor) {
    const viewer = this.panel.root.querySelector(".viewer");
    const [frame, view] = [viewer.firstChild, viewer.getBoundingClientRect()];
    const [x, y] = anchor ?? [view.left + view.width / 2, view.top + view.height / 2];
    const before = frame.getBoundingClientRect();
    this.zoom = zoom && Math.min(Math.max(zoom, 1 / MAX_ZOOM), MAX_ZOOM);
    this.applyZoom(frame, attempt);
    const after = frame.getBoundingClientRect();
    viewer.scrollBy(
      after.left + (x - before.left) * after.width / before.width - x,
      after.top + (y - before.top) * after.height / before.height - y,
    );
  }

  // Sizes the frame for the current zoom.
  applyZoom(frame, attempt) {
    frame.style.width = this.zoom ? `${attempt.width * this.zoom}px` : "";
  }

  // Returns the zoom buttons, and makes the wheel zoom the viewer.
  controls(viewer, attempt) {
    const currentZoom = () => viewer.firstChild.getBoundingClientRect().width / attempt.width;
    viewer.tabIndex = 0;
    viewer.onwheel = (event) => {
      event.preventDefault();
      this.zoomTo(currentZoom() * 2 ** (-event.deltaY / 300), attempt, [
        event.clientX,
        event.clientY,
      ]);
    };
    this.applyZoom(viewer.firstChild, attempt);
    return block(
      "actions",
      button("Zoom in", "Or turn the wheel", () => this.zoomTo(currentZoom() * 2, attempt)),
      button("Zoom out", "Or turn the wheel", () => this.zoomTo(currentZoom() / 2, attempt)),
      button("1:1", "One pixel for each of the picture's", () => this.zoomTo(1, attempt)),
      button("Fit", "", () => this.zoomTo(null, attempt)),
      button("Close", "Or press Escape", () => this.dialog.close()),
    );
  }
}
