// The view is the browser's own. The server is asked only for finer steps and for a step's facts.

const NARROWEST_S = 2e-5;
const SETTLE_MS = 60;

class Timeline {
  // Whoever mounts it adds `server`, with set(name, value) for view_s, step and range_s, and open(request, round).
  constructor(root) {
    this.part = (selector) => root.querySelector(selector);
    Object.assign(this, { root, range: null });
    [this.lanes, this.overview, this.tip, this.stepBox] = [".lanes", ".overview", ".tip", ".step"].map(this.part);
    listen(this);
    new ResizeObserver(() => this.redraw()).observe(this.lanes);
    root.addEventListener("transitionend", () => this.redraw());
    document.fonts.ready.then(() => this.redraw());
  }

  update(data) {
    const before = this.data;
    this.data = data;
    if (before?.engine !== data.engine) this.begin();
    if (!before) this.setView(...data.view_s);
    if (before?.selected.step !== data.selected.step) this.showSelected(Boolean(before));
    this.redraw();
  }

  begin() {
    this.extent = extentOf(this.data.overview);
    this.phases = usedPhases(this.data);
    this.part(".legend").replaceChildren(...legend(this.phases));
    this.part(".source").textContent = this.data.source;
    this.stepBox.max = this.data.steps;
    this.previewRange(this.data.range_s ?? null);
  }

  showSelected(reveal) {
    const step = this.data.selected;
    this.stepBox.value = step.step + 1;
    this.part(".step-facts").replaceChildren(...stepFacts(step, this.phases));
    this.part(".rounds").replaceChildren(...roundFacts(step, (one) => this.server.open(one.request, one.round)));
    const [from, to] = step.spans_s.device;
    const hidden = to > this.view[1] || from < this.view[0];
    if (reveal && hidden && step.step !== this.picked) this.pan((from + to) / 2 - this.middle);
  }

  get span() { return this.view[1] - this.view[0]; }
  get middle() { return (this.view[0] + this.view[1]) / 2; }
  get showsAll() { return this.span >= (this.extent[1] - this.extent[0]) * 0.9999; }

  setView(from, to) {
    const [least, most] = this.extent;
    const span = clamp(to - from, NARROWEST_S, most - least);
    const start = clamp((from + to - span) / 2, least, most - span);
    this.view = [start, start + span];
    this.redraw();
    clearTimeout(this.asking);
    this.asking = setTimeout(() => needsDetail(this.data, this.view) && this.server.set("view_s", this.view), SETTLE_MS);
  }

  zoom(factor, around) {
    const kept = Math.max(factor, NARROWEST_S / this.span);
    this.setView(...this.view.map((edge) => around + (edge - around) * kept));
  }

  pan(seconds) { this.setView(...this.view.map((edge) => edge + seconds)); }
  frame(from, to) { this.setView(from - (to - from) / 10, to + (to - from) / 10); }
  zoomIn() { this.zoom(1 / 2, this.middle); }
  zoomOut() { this.zoom(2, this.middle); }
  panLeft() { this.pan(-this.span / 5); }
  panRight() { this.pan(this.span / 5); }
  showAll() { this.setView(...this.extent); }
  previous() { this.select(this.data.selected.previous); }
  next() { this.select(this.data.selected.next); }
  markView() { this.setRange(this.view); }
  clearRange() { if (this.range) this.setRange(null); }
  openFirst() { this.part(".rounds button")?.click(); }

  fit() {
    const edges = Object.values(this.data.selected.spans_s).flat();
    this.frame(Math.min(...edges), Math.max(...edges));
  }

  select(step, picked) {
    this.picked = picked ? step : null;
    this.stepBox.value = step + 1;
    this.server.set("step", step);
  }

  previewRange(range) {
    this.range = range;
    const clear = this.part("[data-action=clearRange]");
    if (!range && clear.matches(":focus")) this.lanes.focus();
    clear.hidden = !range;
    this.redraw();
  }

  setRange(range) {
    this.previewRange(range && range[1] > range[0] ? range : null);
    this.server.set("range_s", this.range);
  }

  under({ x, y, seconds, sPerPx }) {
    const row = Object.values(ROWS).find(({ top, height }) => y >= top - 2 && y <= top + height + 2);
    const within = (slack) => this.blocks?.[row.lane].findLast(({ from, to }) => from - slack <= seconds && seconds <= to + slack);
    return { row, block: row && x >= GUTTER && (within(0) ?? within(2 * sPerPx)) };
  }

  pick(place) {
    const { block } = this.under(place);
    if (block?.count === 1) this.select(block.first, true);
    else if (block) this.frame(block.from, block.to);
  }

  showTip(place) {
    const { row, block } = place ? this.under(place) : {};
    this.tip.hidden = !block;
    if (!block) return;
    this.tip.replaceChildren(...tipFor(block, row, place.seconds, this.data));
    this.tip.style.left = `${clamp(place.x - 20, 0, this.lanes.clientWidth - this.tip.offsetWidth)}px`;
  }

  redraw() {
    this.frameAsked ||= requestAnimationFrame(() => {
      this.frameAsked = 0;
      if (this.view && this.lanes.clientWidth) this.draw();
    });
  }

  draw() {
    drawOverview(this.overview, this.data, this.extent, this.view, this.range);
    this.blocks = drawLanes(this.lanes, this.data, this.view, this.range);
    const shown = this.blocks.device;
    const steps = shown.length ? `steps ${stepNumber(shown[0].first)} to ${stepNumber(shown.at(-1).last)}` : "no step";
    const merged = shown.filter((block) => !block.readable).length > shown.length / 2;
    this.part(".view").textContent = `In view: ${steps}${merged ? ", as each phase's share of the time" : ""}.`;
  }
}
