// The two canvases. Text from a trace never reaches them.

const GUTTER = 70;
const AXIS_PX = 20;
const ROWS = {
  step: { lane: "device", top: 22, height: 22 },
  device: { lane: "device", top: 48, height: 34 },
  host: { lane: "host", top: 86, height: 34 },
};

class Surface {
  constructor(canvas, [from, to]) {
    const style = getComputedStyle(canvas);
    [this.width, this.height, this.ink] = [canvas.clientWidth, canvas.clientHeight, style.color];
    this.highlight = style.getPropertyValue("--verify");
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.context, { font: `12.5px ${style.fontFamily}`, textBaseline: "middle" });
    this.pxPerS = Math.max(1, this.width - GUTTER) / (to - from);
    this.x = (seconds) => clamp(GUTTER + (seconds - from) * this.pxPerS, GUTTER, this.width);
  }

  fill(left, top, width, height, colour = this.ink, alpha = 1) {
    Object.assign(this.context, { fillStyle: colour, globalAlpha: alpha });
    this.context.fillRect(left, top, width, height);
  }

  band([from, to], top, height, colour, alpha, outlined) {
    const [left, right] = [this.x(from), this.x(to)];
    if (right <= GUTTER || left >= this.width) return;
    this.fill(left, top, Math.max(2, right - left), height, colour, alpha);
    if (!outlined) return;
    Object.assign(this.context, { strokeStyle: colour, globalAlpha: 1, lineWidth: 1.5 });
    this.context.strokeRect(left, top + 1, Math.max(2, right - left - 1), height - 2);
  }

  write(text, x, y, align, colour = this.ink, alpha = 0.8) {
    Object.assign(this.context, { fillStyle: colour, globalAlpha: alpha, textAlign: align });
    this.context.fillText(text, x, y);
  }

  // The first of `texts` that fits.
  label(texts, left, right, y, colour) {
    if (right - left < 20) return;
    const text = texts.find((one) => this.context.measureText(one).width + 6 < right - left);
    if (text) this.write(text, (left + right) / 2, y, "center", colour, 1);
  }
}

function tickStep(span, ticks) {
  const power = 10 ** Math.floor(Math.log10(span / ticks));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= span / ticks);
}

function formatSeconds(seconds, resolution) {
  const digits = clamp(-Math.floor(Math.log10(resolution) + 1e-9), 0, 6);
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `${(Math.abs(seconds) < resolution / 2 ? 0 : seconds).toLocaleString("en", options)} s`;
}

function drawAxis(surface, [from, to]) {
  const step = tickStep(to - from, Math.max(2, surface.width / 110));
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    const x = Math.round(surface.x(tick * step));
    const text = formatSeconds(tick * step, step);
    surface.fill(x, 4, 1, surface.height - 4, surface.ink, 0.14);
    if (x + 4 + surface.context.measureText(text).width < surface.width) surface.write(text, x + 4, 11, "left");
  }
}

function drawStep(surface, block, { top, height }, kinds) {
  const [left, right] = [surface.x(block.from), surface.x(block.to)];
  if (!block.readable) {
    const width = Math.max(1, Math.round(right) - Math.round(left));
    const dark = height * Math.min(1, block.prefillMs / (sum(block.phaseMs) || 1));
    surface.fill(Math.round(left), top, width, height, surface.ink, 0.1);
    surface.fill(Math.round(left), top + height - dark, width, dark, surface.ink, 0.24);
    return;
  }
  surface.fill(left, top, Math.max(0, right - left - 1), height, surface.ink, block.kind ? 0.3 : 0.1);
  const [number, kind] = [stepNumber(block.first), kinds[block.kind]];
  const texts = [`${number} ${kind}`, block.kind ? kind : number];
  surface.label(texts, left, right, top + height / 2, surface.ink);
}

function drawSlices(surface, block, { top, height }, phases) {
  let at = block.from;
  block.phaseMs.forEach((ms, index) => {
    const { name, colour, label_colour } = phases[index];
    const [left, right] = [surface.x(at), surface.x((at += ms / 1e3))];
    if (right <= left) return;
    surface.fill(left, top, right - left, height, colour);
    surface.label([`${name} ${formatTime(ms)}`, name], left, right, top + height / 2, label_colour);
  });
}

// Each phase's share of the column's time, stacked from the bottom; idle time stays blank.
function drawColumn(surface, block, { top, height }, phases) {
  const left = Math.round(surface.x(block.from));
  const width = Math.max(1, Math.round(surface.x(block.to)) - left);
  const wholeMs = Math.max((block.to - block.from) * 1e3, sum(block.phaseMs)) || 1;
  let y = top + height;
  block.phaseMs.forEach((ms, index) => {
    const tall = (height * ms) / wholeMs;
    if (tall > 0) surface.fill(left, (y -= tall), width, tall, phases[index].colour);
  });
}

// Returns the blocks of each lane, for the pointer to look in.
function drawLanes(canvas, data, view, range) {
  const surface = new Surface(canvas, view);
  const blocks = {};
  drawAxis(surface, view);
  for (const [name, row] of Object.entries(ROWS)) {
    blocks[row.lane] ??= visibleBlocks(data, row.lane, view, surface.pxPerS);
    surface.write(name, GUTTER - 8, row.top + row.height / 2, "right");
    for (const block of blocks[row.lane]) {
      if (name === "step") drawStep(surface, block, row, data.kinds);
      else (block.readable ? drawSlices : drawColumn)(surface, block, row, data.phases);
    }
  }
  // A host that runs ahead queues the selected step while the device is still on an earlier one.
  for (const row of Object.values(ROWS)) {
    surface.band(data.selected.spans_s[row.lane], row.top - 2, row.height + 4, surface.ink, 0, true);
  }
  if (range) surface.band(range, 0, surface.height, surface.ink, 0.14, true);
  return blocks;
}

function drawOverview(canvas, { overview }, extent, view, range) {
  const surface = new Surface(canvas, extent);
  const { start_s, end_s } = overview.lanes.device;
  const longest = Math.max(1e-3, ...overview.longest_decode_ms, ...overview.longest_prefill_ms);
  // Logarithmic, so that steps of 5 ms still show beside one that stalled for a second.
  const floor = Math.min(longest, ...overview.longest_decode_ms.filter(Boolean)) / 4;
  const tall = (ms) => (ms ? Math.max(1, ((surface.height - 4) * Math.log(ms / floor)) / Math.log(longest / floor)) : 0);
  start_s.forEach((start, index) => {
    const left = Math.round(surface.x(start));
    const width = Math.max(1, Math.round(surface.x(end_s[index])) - left);
    const [decode, prefill] = [overview.longest_decode_ms[index], overview.longest_prefill_ms[index]].map(tall);
    surface.fill(left, surface.height - decode, width, decode, surface.ink, 0.22);
    if (prefill > decode) surface.fill(left, surface.height - prefill, width, prefill - decode, surface.ink, 0.5);
  });
  surface.write("step time", GUTTER - 8, 13, "right");
  surface.write(`≤ ${formatMs(longest)}`, GUTTER - 8, 30, "right");
  if (range) surface.band(range, 0, surface.height, surface.ink, 0.14);
  surface.band(view, 0, surface.height, surface.highlight, 0.16, true);
}
