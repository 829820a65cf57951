// What is in view, as blocks: a step that is wide enough to read, or several merged into a column.

const READABLE_PX = 9;
const STANDS_OUT_PX = 60;
const COLUMN_PX = 3;
const ENOUGH_ITEMS = 400;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const stepNumber = (row) => (row + 1).toLocaleString("en");
const formatTime = (ms) => (ms > 0 && ms < 0.1 ? `${ms.toFixed(3)} ms` : formatMs(ms));

// On a CPU the host's lane is the device's, and is sent once.
const laneOf = (strip, name) => strip.lanes[name] ?? strip.lanes.device;

function extentOf(strip) {
  const lanes = Object.values(strip.lanes);
  const from = Math.min(...lanes.flatMap((lane) => lane.start_s));
  return [from, Math.max(from + 1e-3, ...lanes.flatMap((lane) => lane.end_s))];
}

function blockAt(strip, lane, index) {
  return {
    first: strip.first[index],
    last: strip.last[index],
    count: strip.steps[index],
    kind: strip.kind[index],
    from: lane.start_s[index],
    to: lane.end_s[index],
    prefillMs: strip.prefill_ms[index],
    phaseMs: [...lane.phase_ms[index]],
  };
}

function absorb(block, next) {
  Object.assign(block, { last: next.last, to: next.to });
  block.count += next.count;
  block.prefillMs += next.prefillMs;
  next.phaseMs.forEach((ms, phase) => (block.phaseMs[phase] += ms));
}

function blocksInView(strip, name, [from, to], pxPerS) {
  const lane = laneOf(strip, name);
  const inView = [...strip.first.keys()].filter((index) => lane.end_s[index] >= from && lane.start_s[index] <= to);
  // One choice for the whole view, or steps near the limit would be drawn now one way, now the other.
  const busyPx = sum(inView.map((index) => lane.end_s[index] - lane.start_s[index])) * pxPerS;
  const leastPx = busyPx >= READABLE_PX * inView.length ? 1 : STANDS_OUT_PX;
  const blocks = [];
  for (const index of inView) {
    const block = blockAt(strip, lane, index);
    const open = blocks.at(-1);
    block.readable = block.count === 1 && (block.to - block.from) * pxPerS >= leastPx;
    const joins = open && !open.readable && !block.readable && (block.from - open.from) * pxPerS < COLUMN_PX;
    if (joins) absorb(open, block);
    else blocks.push(block);
  }
  return blocks;
}

// The fine strip where it reaches, and the coarse one elsewhere until a new one arrives.
function visibleBlocks({ overview, detail }, name, view, pxPerS) {
  const coarse = blocksInView(overview, name, view, pxPerS);
  if (!detail || detail.merged >= overview.merged) return coarse;
  const fine = blocksInView(detail, name, view, pxPerS);
  if (covers(detail, view)) return fine;
  const before = coarse.filter((block) => block.first < detail.first[0]);
  return [...before, ...fine, ...coarse.filter((block) => block.last > detail.last.at(-1))];
}

function covers(detail, [from, to]) {
  return detail.window_s[0] <= from && to <= detail.window_s[1];
}

function needsDetail({ overview, detail }, view) {
  const coarse = overview.lanes.device.start_s.filter((start) => start >= view[0] && start <= view[1]);
  if (!detail || coarse.length >= ENOUGH_ITEMS) return false;
  const zoomed = (detail.window_s[1] - detail.window_s[0]) / (view[1] - view[0]) > 4;
  return !covers(detail, view) || (detail.merged > 1 && zoomed);
}
