// The heatmap and the timeline. Each draws only the page of rounds that holds the selected one.

const LEFT = 66;
const RIGHT = 66;
const AXIS = 20;
const NARROWEST_COLUMN = 8;

function niceStep(span, ticks) {
  const rough = span / Math.max(1, ticks);
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

class Chart {
  constructor(figure, onSelect) {
    this.figure = figure;
    this.svg = figure.querySelector("svg");
    this.edges = [];
    this.svg.addEventListener("click", (event) => {
      const x = event.clientX - this.svg.getBoundingClientRect().left;
      const column = this.edges.findLastIndex((edge) => edge <= x);
      if (column >= 0 && column < this.edges.length - 1) onSelect(this.first + column);
    });
  }

  show(data, selected, stale, resized = this.width == null) {
    this.figure.hidden = !this.applies(data);
    if (this.figure.hidden) return;
    // Measuring forces a layout, which a mere change of round does not need.
    const width = resized || stale ? Math.max(120, this.svg.clientWidth - LEFT - RIGHT) : this.width;
    const perPage = Math.floor(width / NARROWEST_COLUMN);
    // The last page is full too, so a live answer slides along.
    const first = Math.max(0, Math.min(selected - (selected % perPage), data.rounds.length - perPage));
    if (stale || first !== this.first || width !== this.width) {
      Object.assign(this, { first, width });
      this.svg.replaceChildren();
      const columns = data.rounds.length > perPage ? perPage : null;
      this.height = this.draw(data, data.rounds.slice(first, first + perPage), columns);
      this.svg.setAttribute("height", this.height + AXIS + 4);
      this.cursor = this.add("rect", { class: "cursor", y: 2, height: this.height + 1, rx: 2 });
    }
    const [left, right] = this.edges.slice(selected - first);
    this.cursor.setAttribute("x", left - 1);
    this.cursor.setAttribute("width", Math.max(2, right - left + 1));
    this.cursor.dataset.round = selected;
  }

  add(tag, attributes, text) {
    return this.svg.appendChild(shape(tag, attributes, text));
  }

  label(x, y, text, anchor) {
    this.add("text", { x, y, "text-anchor": anchor, "dominant-baseline": "central" }, text);
  }
}

class Heatmap extends Chart {
  applies(data) {
    return Boolean(data.per_position?.length && data.rounds.length);
  }

  draw(data, rounds, columns) {
    const rows = data.per_position.length;
    const tall = rows > 8 ? 13 : 17;
    const wide = Math.min(data.live ? 36 : 96, this.width / (columns ?? rounds.length));
    const height = rows * tall + 2;
    this.edges = Array.from({ length: rounds.length + 1 }, (_, column) => LEFT + column * wide);
    data.per_position.forEach((share, row) => {
      const y = 4 + (row + 0.5) * tall;
      this.label(LEFT - 8, y, `draft ${row + 1}`, "end");
      this.label(this.edges.at(-1) + 8, y, share === null ? "not tried" : `${Math.round(100 * share)}% kept`, "start");
    });
    const every = Math.max(1, niceStep(60 / wide, 1));
    this.label(LEFT - 8, height + 14, "round", "end");
    rounds.forEach((round, column) => {
      const x = this.edges[column];
      for (let row = 0; row < rows; row++) this.cell(round, row, x, 4 + row * tall, wide - 1, tall - 1);
      const number = this.first + column + 1;
      if (number % every === 0) this.label(x + wide / 2, height + 14, number, "middle");
    });
    return height;
  }

  cell(round, row, x, y, width, height) {
    const slot = round.slots.find((one) => one.index === row && !OWN_STATES.includes(one.state));
    const state = slot?.state ?? "empty";
    this.add("rect", { class: round.overrun ? `${state} faint` : state, x, y, width, height, rx: 2 });
    if (state !== "rejected") return;
    const arm = Math.min(width, height) * 0.24;
    const [left, top, size] = [x + width / 2 - arm, y + height / 2 - arm, 2 * arm];
    this.add("path", { class: "cross", d: `M${left} ${top}l${size} ${size}m0 ${-size}l${-size} ${size}` });
  }
}

class Timeline extends Chart {
  applies(data) {
    return data.rounds.some((round) => round.total_ms > 0);
  }

  draw(data, rounds) {
    const tall = 17;
    const lanes = data.rounds.some((round) => round.draft_ms > 0) ? ["draft", "verify", "rest"] : ["verify", "rest"];
    const sum = (some, value) => some.reduce((total, round) => total + (value(round) ?? 0), 0);
    const before = sum(data.rounds.slice(0, this.first), (round) => round.total_ms);
    const total = sum(rounds, (round) => round.total_ms) || 1;
    const scale = this.width / total;
    const height = lanes.length * tall + 2;
    const spent = (round, lane) => (round[`${lane}_ms`] ?? 0) + (lane === "rest" ? round.sample_ms ?? 0 : 0);
    lanes.forEach((lane, row) => {
      const y = 4 + (row + 0.5) * tall;
      this.label(LEFT - 8, y, lane === "rest" ? "the rest" : lane, "end");
      const share = sum(rounds, (round) => spent(round, lane)) / total;
      this.label(LEFT + this.width + 8, y, `${Math.round(100 * share)}%`, "start");
    });
    this.axis(before, total, scale, height);
    this.edges = [LEFT];
    for (const round of rounds) {
      let x = this.edges.at(-1);
      this.edges.push(x + (round.total_ms ?? 0) * scale);
      lanes.forEach((lane, row) => {
        const width = spent(round, lane) * scale;
        const faint = round.prefill ? " faint" : "";
        if (width > 0) this.add("rect", { class: lane + faint, x, y: 4 + row * tall, width: Math.max(0.6, width - 0.6), height: tall - 2, rx: 1 });
        x += width;
      });
    }
    const part = rounds.length < data.rounds.length ? `Rounds ${this.first + 1} to ${this.first + rounds.length}` : `${rounds.length} rounds`;
    this.figure.querySelector("figcaption span").textContent =
      `${part} in ${formatMs(total)}. Each starts with the drafting that it verifies; pale ones hold a prefill.`;
    return height;
  }

  axis(start, total, scale, height) {
    const step = niceStep(total, this.width / 110);
    const inSeconds = step >= 100;
    for (let ms = Math.ceil(start / step) * step; ms <= start + total; ms += step) {
      const x = LEFT + (ms - start) * scale;
      this.add("line", { class: "grid", x1: x, x2: x, y1: 3, y2: height + 5 });
      const value = Number((inSeconds ? ms / 1000 : ms).toPrecision(6));
      this.label(x, height + 14, `${value} ${inSeconds ? "s" : "ms"}`, "middle");
    }
  }
}
