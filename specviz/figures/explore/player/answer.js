// The answer, with each token coloured by its state and the lost drafts in place.

const STATE_COLOUR = {
  accepted: "accepted", rejected: "rejected", discarded: "discarded", unverified: "discarded",
  correction: "own", bonus: "own", plain: "own",
};

// A long answer is cut into blocks, so that the browser skips those that are out of sight.
// A block ends at a line break, where the cut cannot be seen, unless none comes.
const LONG_ANSWER = 600;
const SHORTEST_BLOCK = 60;
const LONGEST_BLOCK = 400;

class Answer {
  constructor(node, onPick) {
    this.node = node;
    this.reset();
    node.addEventListener("click", (event) => {
      const span = event.target.closest(".token");
      if (!span) return;
      const box = span.getBoundingClientRect();
      const along = Math.floor(((event.clientX - box.left) / box.width) * span.refs.length);
      onPick(...span.refs[Math.max(0, Math.min(along, span.refs.length - 1))]);
    });
  }

  reset() {
    this.node.replaceChildren();
    this.spans = [];
    this.marked = [];
    this.byRound = [];
  }

  // While an answer streams only its end changes, so the spans before that are kept.
  update(data) {
    if (!data.pieces.length) {
      this.reset();
      this.node.append(data.answer ?? element("span", "waiting", "Waiting for the first token…"));
      return;
    }
    if (!this.spans.length) this.node.replaceChildren();
    let same = 0;
    while (same < this.spans.length && this.stands(this.spans[same], data.pieces[same])) same++;
    for (const span of this.spans.splice(same).reverse()) this.drop(span);
    const long = data.pieces.length > LONG_ANSWER;
    for (const piece of data.pieces.slice(same)) this.add(this.draw(piece, data.rounds), long);
    this.node.classList.toggle("long", long);
    this.shown = null;
  }

  stands(span, piece) {
    if (span.piece === piece) return true;
    const signature = (one) => `${one.text}|${one.refs}|${one.lost}`;
    if (!piece || signature(span.piece) !== signature(piece)) return false;
    span.piece = piece;
    return true;
  }

  add(span, long) {
    const last = this.spans.at(-1);
    const atBreak = last && !last.piece.lost && last.piece.text.endsWith("\n");
    const full = !last || (long && last.inBlock >= LONGEST_BLOCK) || (atBreak && last.inBlock >= SHORTEST_BLOCK);
    const block = full ? this.node.appendChild(element("div", "passage")) : last.parentNode;
    span.inBlock = full ? 1 : last.inBlock + 1;
    this.spans.push(block.appendChild(span));
    for (const [round] of span.refs) {
      const spans = (this.byRound[round] ??= []);
      if (spans.at(-1) !== span) spans.push(span);
    }
  }

  drop(span) {
    for (const [round] of span.refs) {
      if (this.byRound[round].at(-1) === span) this.byRound[round].pop();
    }
    (span.inBlock === 1 ? span.parentNode : span).remove();
  }

  draw(piece, rounds) {
    const slots = piece.refs.map(([round, slot]) => rounds[round].slots[slot]);
    const leading = slots.find((slot) => slot.state !== "accepted") ?? slots[0];
    const span = element("span", tokenClass(leading), ...visibleText(piece.text, !piece.lost));
    Object.assign(span, { piece, refs: piece.refs });
    span.classList.toggle("lost", Boolean(piece.lost));
    if (slots.length > 1 && !piece.lost) {
      // One character of several tokens: a band of colour for each, in order.
      const bands = slots.map((slot, index) => {
        const fill = `color-mix(in srgb, var(--${STATE_COLOUR[slot.state]}) 26%, transparent)`;
        return `${fill} ${(100 * index) / slots.length}% ${(100 * (index + 1)) / slots.length}%`;
      });
      span.classList.add("joined");
      span.style.backgroundImage = `linear-gradient(to right, ${bands.join(", ")})`;
    }
    return span;
  }

  show(round, slot, shown) {
    const [from, to] = this.shown == null
      ? [0, this.byRound.length - 1]
      : [Math.min(this.shown, shown), Math.max(this.shown, shown)];
    for (let number = from; number <= to; number++) {
      for (const span of this.byRound[number] ?? []) {
        span.classList.toggle("future", span.refs.at(-1)[0] > shown);
      }
    }
    this.shown = shown;
    for (const span of this.marked) span.classList.remove("current", "picked");
    this.marked = this.byRound[round] ?? [];
    for (const span of this.marked) {
      span.classList.add("current");
      span.classList.toggle("picked", span.refs.some(([r, s]) => r === round && s === slot));
    }
  }

  // Scrolls this box alone: scrollIntoView would move the whole page as well.
  keepInView() {
    const span = this.marked.findLast((candidate) => candidate.getClientRects().length);
    if (!span) return;
    const { node } = this;
    const box = node.getBoundingClientRect();
    // Rectangles are in the window's pixels. On a magnified page, the box scrolls in its own.
    const top = ((span.getBoundingClientRect().top - box.top) * node.offsetHeight) / box.height;
    if (top >= 0 && top <= node.clientHeight - 48) return;
    const style = getComputedStyle(node);
    const line = parseFloat(style.lineHeight);
    const wanted = node.scrollTop + top - node.clientHeight * (style.getPropertyValue("--reading-line") || 0.5);
    node.scrollTop = line * Math.round(wanted / line);
  }

  // Shortens the box to a whole number of lines, so that its edges cut none. Or gives that back.
  fitLines(whole) {
    const { node } = this;
    node.style.marginBottom = "";
    if (whole) node.style.marginBottom = `${node.clientHeight % parseFloat(getComputedStyle(node).lineHeight)}px`;
    this.keepInView();
  }
}
