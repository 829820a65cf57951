// What a page can show. `step` returns false where there is nothing further in that direction.

const DRAFT_SHOWN_MS = 450;

class PlayerAct {
  keys = "← → or a clicker: a round · ↑ ↓: a token · space: play";
  magnifies = true;

  constructor(node) {
    this.root = node.querySelector(".player");
    this.player = new Player(this.root);
  }

  show(data) { this.player.update(data); }
  restart() { this.player.first(); }
  toggle() { this.player.toggle(); }
  // A frame may get its size only after the first drawing.
  fit(scale, presenting) { this.player.answer.fitLines(presenting); }

  step(direction, { presenting }) {
    const { player, root } = this;
    const round = player.round + direction;
    if (round < 0 || round > player.lastRound) return false;
    clearTimeout(this.verdict);
    player.seek(round);
    const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    if (presenting && direction > 0 && !calm && player.data.rounds[round].slots.length > 1) {
      root.classList.add("drafting");
      this.verdict = setTimeout(() => root.classList.remove("drafting"), DRAFT_SHOWN_MS);
    }
    return true;
  }
}

class RaceAct {
  keys = "space or a clicker: start and pause · ← →: the next tokens to arrive";
  magnifies = true;

  constructor(node) {
    this.root = node.querySelector(".race");
    this.root.tabIndex = -1;
    this.race = new Race(this.root);
  }

  show(data) {
    this.race.update(data);
    const arrivals = data.lanes.flatMap((lane) => [...lane.token_s, lane.end_s]);
    this.moments = [...new Set([0, ...arrivals])].sort((a, b) => a - b);
  }

  restart() {
    this.race.pause();
    this.race.show(0);
  }

  toggle() { if (this.race.playing) this.race.pause(); else this.race.play(); }
  fit(scale, presenting) { for (const lane of this.race.lanes ?? []) lane.answer.fitLines(presenting); }

  step(direction, { clicker }) {
    const { race, moments } = this;
    const moment = direction > 0 ? moments.find((at) => at > race.now) : moments.findLast((at) => at < race.now);
    if (clicker && direction > 0 && race.playing) race.pause();
    else if (moment == null) return false;
    else if (clicker) direction > 0 ? race.play() : this.restart();
    else {
      race.pause();
      race.show(moment);
    }
    return true;
  }
}

class PlotAct {
  keys = "Hover for values";
  // Plotly misplaces its hover labels on a zoomed page, and allows for a transform. So `fit` scales.
  magnifies = false;

  constructor(node) {
    this.root = node.querySelector(".plot");
    this.root.tabIndex = -1;
  }

  show(data) {
    this.data = data;
    this.root.querySelector("figcaption").textContent = data.caption;
    this.root.style.setProperty("--natural", `${data.figure.layout.height}px`);
  }

  fit(scale) {
    const node = this.root.firstElementChild;
    const chart = node.firstElementChild ?? node.appendChild(document.createElement("div"));
    const ink = getComputedStyle(node).getPropertyValue("--faint");
    const { data, layout } = JSON.parse(JSON.stringify(this.data.figure).replaceAll(this.data.ink, ink));
    // A tall figure is magnified only as far as it fits.
    const by = Math.min(scale, Math.max(1, node.clientHeight / (0.8 * layout.height)));
    Object.assign(layout, { width: node.clientWidth / by, height: node.clientHeight / by });
    Object.assign(chart.style, { transform: `scale(${by})`, transformOrigin: "0 0", width: `${layout.width}px` });
    Plotly.react(chart, data, layout, { displayModeBar: false });
  }

  restart() {}
  toggle() {}
  step() { return false; }
}
