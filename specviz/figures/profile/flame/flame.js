// Only boxes of a pixel or more are in the page, so its size does not grow with the profile's.

const ROW_PX = 20;
const LEAST_LABEL_PX = 34;
const SLOWER = "var(--rejected)";
const FASTER = "var(--own)";
const NEUTRAL = "#a9afb9";
// Differences smaller than this share of a box's time are left grey.
const SAME = 0.1;

function formatAmount(amount) {
  return amount.toLocaleString("en", { maximumSignificantDigits: 3 });
}

// From -1, all time gone, to 1, all of it new.
function changeOf(box) {
  const change = (box.ours - box.theirs) / Math.max(box.ours, box.theirs);
  return Math.abs(change) >= SAME ? change : 0;
}

function swatch(text, colour) {
  const node = element("span", "", text);
  node.style.setProperty("--colour", colour);
  return node;
}

class Flame {
  constructor(root) {
    this.part = (selector) => root.querySelector(selector);
    this.stacks = this.part(".stacks");
    this.search = this.part(".search");
    this.part(".reset").addEventListener("click", () => {
      this.stacks.focus();
      this.zoom(this.boxes[0]);
    });
    this.search.addEventListener("input", () => this.find());
    this.search.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && this.matches.length) this.visitMatch();
    });
    this.stacks.addEventListener("click", ({ target }) => target.box && this.zoom(target.box));
    // Not pointerover: a resting pointer gets that at each redraw, and would talk over the keyboard.
    this.stacks.addEventListener("pointermove", ({ target }) => this.describe(target.box));
    this.stacks.addEventListener("pointerleave", () => this.describe());
    this.stacks.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => requestAnimationFrame(() => this.resize())).observe(root);
  }

  update(data) {
    if (data.key === this.data?.key) return;
    this.data = data;
    this.boxes = data.boxes.map((box) => ({ ...box, children: [] }));
    for (const box of this.boxes) {
      box.parent = this.boxes[box.parent];
      box.parent?.children.push(box);
    }
    this.zoomed = this.selected = this.boxes[0];
    const keys = data.unit
      ? [["▲ more time than the other run", SLOWER], ["▼ less", FASTER], ["within 10%", NEUTRAL]]
      : Object.entries(data.phases).map(([name, { share, colour }]) => [`${name} ${formatShare(share)}`, colour]);
    this.part(".legend").replaceChildren(...keys.map(([text, colour]) => swatch(text, colour)));
    this.part(".finding").textContent = data.finding;
    this.part(".source").textContent = data.source;
    this.find();
  }

  resize() {
    if (this.data && this.width !== this.part(".boxes").clientWidth) this.draw();
  }

  find() {
    const wanted = this.search.value.trim().toLowerCase();
    for (const box of this.boxes) {
      box.match = Boolean(wanted) && `${box.name} ${box.file}`.toLowerCase().includes(wanted);
      box.inMatch = box.parent?.match || box.parent?.inMatch;
    }
    // A match inside another is already counted.
    this.matches = this.boxes.filter((box) => box.match && !box.inMatch);
    this.matches.sort((a, b) => b.total_ms - a.total_ms);
    const ms = this.matches.reduce((sum, box) => sum + box.total_ms, 0);
    const found = `${formatShare(ms / this.boxes[0].total_ms)} of the time. Enter goes to each.`;
    this.part(".found").textContent = !wanted ? "" : this.matches.length ? found : "No match.";
    this.stacks.classList.toggle("searching", Boolean(wanted));
    this.draw();
  }

  visitMatch() {
    this.zoom(this.matches[(this.matches.indexOf(this.zoomed) + 1) % this.matches.length]);
  }

  zoom(box) {
    this.zoomed = this.selected = box;
    this.draw();
    this.select(box);
  }

  draw() {
    const area = this.part(".boxes");
    this.width = area.clientWidth;
    const scale = 1 / this.zoomed.total_ms;
    const shown = [this.zoomed];
    for (const box of shown) {
      shown.push(...box.children.filter((child) => child.total_ms * scale * this.width >= 1));
    }
    this.nodes = new Map();
    for (let box = this.zoomed.parent; box; box = box.parent) {
      this.place(box, 0, 1).classList.add("caller");
    }
    for (const box of shown) {
      this.place(box, (box.start_ms - this.zoomed.start_ms) * scale, box.total_ms * scale);
    }
    area.style.height = `${ROW_PX * (shown.at(-1).depth + 1)}px`;
    area.replaceChildren(...this.nodes.values());
    this.part(".reset").disabled = !this.zoomed.parent;
    this.nodes.get(this.selected)?.classList.add("selected");
    this.describe();
  }

  place(box, left, width) {
    const change = this.data.unit ? changeOf(box) : 0;
    const arrow = change > 0 ? "▲ " : change < 0 ? "▼ " : "";
    const label = width * this.width >= LEAST_LABEL_PX && arrow + box.name;
    const node = element("div", box.match ? "box match" : "box", label);
    node.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; top: ${ROW_PX * box.depth}px`;
    const colour = this.data.unit ? change && (change > 0 ? SLOWER : FASTER) : this.data.phases[box.phase]?.colour;
    node.style.setProperty("--colour", colour || NEUTRAL);
    if (change) node.style.setProperty("--strength", `${18 + 34 * Math.abs(change)}%`);
    node.box = box;
    this.nodes.set(box, node);
    return node;
  }

  select(box) {
    if (!box) return;
    // The keyboard reaches boxes that are too narrow to draw, or outside the zoom.
    if (!this.nodes.has(box)) return this.zoom(box);
    this.nodes.get(this.selected)?.classList.remove("selected");
    this.selected = box;
    this.nodes.get(box).classList.add("selected");
    const top = ROW_PX * box.depth;
    const lowest = top + 3 * ROW_PX - this.stacks.clientHeight;
    this.stacks.scrollTop = Math.min(top, Math.max(this.stacks.scrollTop, lowest));
    this.describe();
  }

  onKey(event) {
    const box = this.selected;
    const siblings = box.parent?.children ?? [];
    const action = {
      ArrowUp: () => this.select(box.parent),
      ArrowDown: () => this.select(box.children[0]),
      ArrowLeft: () => this.select(siblings[siblings.indexOf(box) - 1]),
      ArrowRight: () => this.select(siblings[siblings.indexOf(box) + 1]),
      Enter: () => this.zoom(box),
      Escape: () => this.zoom(this.boxes[0]),
      "/": () => this.search.focus(),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }

  describe(box = this.selected) {
    const share = formatShare(box.total_ms / this.boxes[0].total_ms);
    const phase = this.data.phases[box.phase] ? ` (${box.phase})` : "";
    const facts = [`${formatMs(box.total_ms)}, ${share} of all`];
    if (box.parent) facts.push(`${formatMs(box.self_ms)} in itself${phase}`);
    if (this.data.unit) {
      const theirs = box.theirs ? formatAmount(box.theirs) : "none";
      facts.push(`${formatAmount(box.ours)} ${this.data.unit}, against ${theirs} in the other run`);
    }
    const hint = "Click a box to zoom. By keyboard: arrows move, Enter zooms, Esc zooms out, / finds.";
    const place = box.parent ? box.file + (box.line ? `, mostly at line ${box.line}` : "") : hint;
    this.part(".details").replaceChildren(
      element("div", "", element("b", "", box.name), element("span", box.parent ? "place" : "hint", place)),
      element("div", "", facts.join(" · ")),
    );
  }
}
