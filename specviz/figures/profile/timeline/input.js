// The wheel, the pointer and the keys, turned into calls on the timeline.

const DRAG_PX = 4;
const KEYS = {
  w: "zoomIn", "+": "zoomIn", "=": "zoomIn", s: "zoomOut", "-": "zoomOut", a: "panLeft", d: "panRight",
  arrowleft: "previous", arrowright: "next", f: "fit", 0: "showAll", m: "markView", escape: "clearRange",
  enter: "openFirst",
};

function placeOn(canvas, event, [from, to]) {
  const box = canvas.getBoundingClientRect();
  const [x, y] = [event.clientX - box.left, event.clientY - box.top];
  const sPerPx = (to - from) / (box.width - GUTTER);
  return { x, y, sPerPx, seconds: clamp(from + (x - GUTTER) * sPerPx, from, to) };
}

function listenToWheel(timeline) {
  timeline.lanes.addEventListener("wheel", (event) => {
    const { seconds, sPerPx } = placeOn(timeline.lanes, event, timeline.view);
    const unit = event.deltaMode ? 16 : 1;
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    // With nothing more to show, the wheel goes back to scrolling the page.
    if (!sideways && event.deltaY > 0 && timeline.showsAll && !event.ctrlKey) return;
    event.preventDefault();
    if (sideways) timeline.pan(event.deltaX * unit * sPerPx);
    else timeline.zoom(Math.exp(clamp(event.deltaY * unit, -300, 300) / 300), seconds);
  }, { passive: false });
}

function listenToLanes(timeline) {
  const canvas = timeline.lanes;
  let press = null;
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    const place = placeOn(canvas, event, timeline.view);
    press = { ...place, view: timeline.view, selects: event.shiftKey || place.y < AXIS_PX };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const place = placeOn(canvas, event, timeline.view);
    timeline.showTip(press ? null : place);
    if (!press || !(press.moved ||= Math.abs(place.x - press.x) > DRAG_PX)) return;
    if (press.selects) timeline.previewRange([press.seconds, place.seconds].sort((a, b) => a - b));
    else timeline.setView(...press.view.map((edge) => edge - (place.x - press.x) * press.sPerPx));
  };
  canvas.onpointerup = () => {
    if (press?.moved && press.selects) timeline.setRange(timeline.range);
    else if (press && !press.moved) timeline.pick(press);
    press = null;
  };
  canvas.onpointercancel = () => (press = null);
  canvas.onpointerleave = () => timeline.showTip(null);
}

function listenToOverview(timeline) {
  const canvas = timeline.overview;
  const follow = (event) => timeline.pan(placeOn(canvas, event, timeline.extent).seconds - timeline.middle);
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    follow(event);
  };
  canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && follow(event);
}

function listenToControls(timeline) {
  for (const button of timeline.root.querySelectorAll("[data-action]")) {
    button.onclick = () => timeline[button.dataset.action]();
  }
  timeline.stepBox.onchange = ({ target }) => {
    const step = Math.round(target.valueAsNumber);
    timeline.select(Number.isNaN(step) ? timeline.data.selected.step : clamp(step, 1, timeline.data.steps) - 1);
  };
  timeline.root.onkeydown = (event) => {
    const action = KEYS[event.key.toLowerCase()];
    const taken = event.target === timeline.stepBox || (event.key === "Enter" && event.target !== timeline.lanes);
    if (!action || taken || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    timeline[action]();
  };
}

function listen(timeline) {
  [listenToWheel, listenToLanes, listenToOverview, listenToControls].forEach((add) => add(timeline));
}
