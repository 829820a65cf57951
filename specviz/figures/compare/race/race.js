// One clock for every lane. It starts when each run's request was sent.

const PLACES = ["1st", "2nd", "3rd", "4th", "5th", "6th"];

function arrivedBy(times, now) {
  return times.findLastIndex((time) => time <= now) + 1;
}

class Lane {
  constructor(data, place) {
    this.data = data;
    this.place = place;
    this.standing = element("span", "standing");
    this.bar = element("div");
    this.text = element("div", "answer");
    this.text.tabIndex = 0;
    const header = element("header", "", element("b", "", data.label), this.standing);
    this.node = element("section", "lane", header, element("div", "track", this.bar), this.text);
    this.node.style.setProperty("--method", data.colour);
    this.answer = new Answer(this.text, () => {});
    this.answer.update(data);
  }

  show(now) {
    const { token_s, round_s, end_s, steps, pieces, answer } = this.data;
    const tokens = arrivedBy(token_s, now);
    const share = tokens / Math.max(1, token_s.length);
    this.bar.style.width = `${100 * share}%`;
    const counted = `${tokens} token${tokens === 1 ? "" : "s"}`;
    const time = [this.place, formatMs(1000 * end_s)].filter(Boolean).join(" · ");
    const work = steps ? [element("span", "tokens", `${counted} in `), `${steps} steps`] : [counted];
    this.standing.replaceChildren(...(now >= end_s ? [`${time} · `, ...work] : [counted]));
    if (!pieces.length) {
      // Without rounds, only the share of the text that had arrived is known.
      const characters = [...(answer ?? "")];
      this.text.textContent = characters.slice(0, Math.round(share * characters.length)).join("");
      return;
    }
    const round = arrivedBy(round_s, now) - 1;
    if (round === this.round) return;
    this.round = round;
    this.answer.show(now >= end_s ? -1 : round, -1, round);
    if (round < 0) this.text.scrollTop = 0;
    this.answer.keepInView();
  }
}

class Race {
  constructor(root) {
    this.root = root;
    this.part = (selector) => root.querySelector(selector);
    this.scrub = this.part(".scrub");
    this.part(".play").addEventListener("click", () => (this.playing ? this.pause() : this.play()));
    this.scrub.addEventListener("input", () => {
      this.pause();
      this.show(Number(this.scrub.value));
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.align())).observe(root);
  }

  update(data) {
    if (data.key === this.data?.key) return;
    this.pause();
    this.data = data;
    const ends = data.lanes.map((lane) => lane.end_s);
    this.end = this.scrub.max = Math.max(...ends);
    const placeOf = (lane) => data.placed && PLACES[ends.filter((end) => end < lane.end_s).length];
    this.lanes = data.lanes.map((lane) => new Lane(lane, placeOf(lane)));
    this.part(".lanes").replaceChildren(...this.lanes.map((lane) => lane.node));
    this.part(".lanes").style.setProperty("--columns", ends.length % 3 && ends.length < 5 ? 2 : 3);
    this.part(".prompt").textContent = data.prompt;
    this.part(".source").textContent = data.source;
    this.width = null;
    this.align();
    this.show(this.end);
  }

  align() {
    if (!this.data || this.width === this.root.clientWidth) return;
    this.width = this.root.clientWidth;
    drawAlignment(this.part(".aligned"), this.data);
  }

  show(now) {
    this.now = this.scrub.value = Math.min(now, this.end);
    this.part(".counter").textContent = `${this.now.toFixed(2)} of ${this.end.toFixed(2)} s`;
    for (const lane of this.lanes) lane.show(this.now);
  }

  play() {
    if (this.now >= this.end) this.show(0);
    this.setPlaying(true);
    let before = performance.now();
    const tick = () => {
      const time = performance.now();
      this.show(this.now + ((time - before) / 1000) * Number(this.part(".speed").value));
      before = time;
      if (this.now >= this.end || !this.root.isConnected) this.pause();
      else this.frame = requestAnimationFrame(tick);
    };
    this.frame = requestAnimationFrame(tick);
  }

  pause() {
    cancelAnimationFrame(this.frame);
    this.setPlaying(false);
  }

  setPlaying(playing) {
    this.playing = playing;
    this.root.classList.toggle("playing", playing);
    this.part(".play").setAttribute("aria-label", playing ? "Pause" : "Play");
  }
}
