// Ties the parts to one selected round. Everything here runs in the browser alone.

const ROUND_MS = 900;
const DRAFTING_SHARE = 0.4;
const LEGEND = ["accepted", "rejected", "discarded", "unverified", "correction", "bonus", "plain", "cut", "invalid"];
const KEYS = {
  " ": "toggle", ArrowLeft: "back", ArrowRight: "forward", Home: "first", End: "last",
  ArrowUp: "previousToken", ArrowDown: "nextToken", "+": "faster", "=": "faster", "-": "slower",
};

class Player {
  constructor(root, onSelect = () => {}) {
    this.root = root;
    this.onSelect = onSelect;
    this.part = (selector) => root.querySelector(selector);
    this.scrub = this.part(".scrub");
    this.speed = this.part(".speed");
    this.answer = new Answer(this.part(".answer"), (round, slot) => this.pick(round, slot));
    this.charts = [
      new Heatmap(this.part(".heatmap"), (round) => this.pick(round)),
      new Timeline(this.part(".timeline"), (round) => this.pick(round)),
    ];
    this.listen();
  }

  listen() {
    this.part(".transport").addEventListener("click", (event) => {
      const action = event.target.closest("[data-action]")?.dataset.action;
      if (action) this[action]();
    });
    this.scrub.addEventListener("input", () => this.seek(Number(this.scrub.value)));
    this.part(".show-lost").addEventListener("change", (event) => {
      this.root.classList.toggle("hide-lost", !event.target.checked);
    });
    this.root.addEventListener("keydown", (event) => {
      const ownsKey = event.target.matches(event.key === " " ? "button, summary, select, [type=checkbox]" : "select");
      if (!KEYS[event.key] || ownsKey || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this[KEYS[event.key]]();
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.data && this.drawCharts(false, true))).observe(this.root);
  }

  get lastRound() {
    return Math.max(0, this.data.rounds.length - 1);
  }

  update(data) {
    const fresh = data.key !== this.data?.key;
    const jump = data.start_round != null && (fresh || data.start_round !== this.data.start_round) && data.start_round !== this.round;
    this.data = data;
    if (fresh) {
      this.pause();
      this.answer.reset();
      this.following = data.live;
      this.shown = Infinity;
      const refusals = data.rounds.filter((round) => round.slots.some((slot) => slot.state === "rejected"));
      this.select(data.rounds.indexOf(refusals.find((round) => round.accepted > 0) ?? refusals[0]));
    }
    if (jump && !data.live) this.select(data.start_round);
    else if (this.following) this.select(data.rounds.findLastIndex((round) => !round.overrun));
    else this.select(this.round, this.slot);
    this.part(".prompt summary").textContent = data.prompt;
    this.part(".rendered").textContent = data.rendered_prompt;
    this.part(".source").textContent = [`${data.caption}.`, data.demonstration].filter(Boolean).join(" ");
    this.scrub.max = this.lastRound;
    this.answer.update(data);
    this.drawLegend();
    this.draw(true, fresh || jump || this.following);
  }

  // Takes the end of a growing answer. False if the rounds before it are not here.
  extend(end) {
    const had = this.data;
    if (had?.key !== end.key || had.rounds.length < end.since) return false;
    const settled = had.pieces.findLastIndex((piece) => piece.refs.at(-1)[0] < end.since) + 1;
    const rounds = had.rounds.slice(0, end.since).concat(end.rounds);
    this.update({ ...end, rounds, pieces: had.pieces.slice(0, settled).concat(end.pieces) });
    return true;
  }

  drawLegend() {
    const present = new Set();
    for (const round of this.data.rounds) {
      for (const slot of round.slots) {
        present.add(slot.state);
        if (slot.cut) present.add("cut");
        if (slot.invalid) present.add("invalid");
      }
    }
    this.part(".legend").replaceChildren(...LEGEND.filter((state) => present.has(state)).map((state) => {
      const entry = element("span", `token ${state}`, state);
      entry.title = this.data.glossary[state];
      return entry;
    }));
  }

  drawCharts(stale, resized) {
    for (const chart of this.charts) chart.show(this.data, this.round, stale, resized);
  }

  draw(stale = false, scroll = true) {
    const count = this.data.rounds.length;
    this.part(".counter").textContent = count ? `Round ${this.round + 1} of ${count}` : "No rounds";
    this.scrub.value = this.round;
    this.answer.show(this.round, this.slot, Math.min(this.shown, this.lastRound));
    drawInspector(this.part(".inspector"), this.data, this.round, this.slot, (round, slot) => this.pick(round, slot));
    this.drawCharts(stale);
    if (scroll) this.answer.keepInView();
  }

  // With no token named, the one that ended the round is the one worth reading about.
  select(round, slot) {
    this.round = Math.max(0, Math.min(round, this.lastRound));
    const slots = this.data.rounds[this.round]?.slots ?? [];
    const rejected = slots.findIndex((one) => one.state === "rejected");
    this.slot = slots[slot] ? slot : rejected >= 0 ? rejected : slots.length - 1;
  }

  pick(round, slot) {
    this.pause();
    this.following = false;
    this.select(round, slot);
    this.shown = Math.max(this.shown, this.round);
    this.draw();
    this.root.focus({ preventScroll: true });
    this.onSelect(this.round);
  }

  goTo(round) {
    this.select(round);
    this.following = this.data.live && this.round === this.lastRound;
    this.shown = this.round === this.lastRound ? Infinity : this.round;
    this.draw();
  }

  seek(round) {
    this.pause();
    this.goTo(round);
    this.onSelect(this.round);
  }

  first() { this.seek(0); }
  last() { this.seek(this.lastRound); }
  back() { this.seek(this.round - 1); }
  forward() { this.seek(this.round + 1); }
  previousToken() { this.pick(this.round, Math.max(0, this.slot - 1)); }
  nextToken() { this.pick(this.round, Math.min(this.slot + 1, (this.data.rounds[this.round]?.slots.length ?? 1) - 1)); }
  faster() { this.speed.selectedIndex = Math.min(this.speed.selectedIndex + 1, this.speed.length - 2); }
  slower() { this.speed.selectedIndex = Math.max(this.speed.selectedIndex - 1, 0); }

  toggle() {
    if (!this.frame) return this.play();
    this.pause();
    this.onSelect(this.round);
  }

  durationOf(round) {
    const speed = Number(this.speed.value);
    return speed ? ROUND_MS / speed : Math.max(1, this.data.rounds[round].total_ms ?? ROUND_MS);
  }

  play() {
    if (!this.data.rounds.length) return;
    this.goTo(this.shown >= this.lastRound ? 0 : this.round);
    this.root.classList.add("playing");
    this.part(".play").setAttribute("aria-label", "Pause");
    const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    let roundStart = performance.now();
    const tick = (now) => {
      let round = this.round;
      while (now - roundStart >= this.durationOf(round)) {
        if (round === this.lastRound) return this.seek(round);
        roundStart += this.durationOf(round++);
      }
      if (round !== this.round) this.goTo(round);
      const duration = this.durationOf(round);
      const drafting = this.data.rounds[round].slots.length > 1 && now - roundStart < DRAFTING_SHARE * duration;
      this.root.classList.toggle("drafting", drafting && duration > 150 && !calm);
      this.frame = this.root.isConnected ? requestAnimationFrame(tick) : null;
    };
    this.frame = requestAnimationFrame(tick);
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    this.root.classList.remove("playing", "drafting");
    this.part(".play").setAttribute("aria-label", "Play");
  }
}
