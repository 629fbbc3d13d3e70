// Lays out a list of any length as a grid, with nodes only for the rows that are in sight.
const SPARE_ROWS = 2, GAP = 6;

export class Scroller {
  ids = [];
  nodes = new Map();
  columns = 1;

  // `make` gives an id's node, and `onDraw` is called whenever nodes have come or gone.
  constructor(window, sheet, make, onDraw) {
    Object.assign(this, { window, sheet, make, onDraw });
    window.addEventListener("scroll", () => this.draw(), { passive: true });
    new ResizeObserver(() => this.draw()).observe(window);
  }

  show(ids) {
    this.ids = ids;
    this.draw();
  }

  draw() {
    const width = this.sheet.clientWidth;
    if (!width) return;
    this.columns = Math.max(3, Math.floor(width / 140));
    this.step = (width + GAP) / this.columns;
    this.sheet.style.height = `${Math.ceil(this.ids.length / this.columns) * this.step}px`;
    const { scrollTop, clientHeight } = this.window;
    const first = Math.max(0, Math.floor(scrollTop / this.step) - SPARE_ROWS) * this.columns;
    const wanted = this.ids.slice(first, (Math.ceil((scrollTop + clientHeight) / this.step) + SPARE_ROWS) * this.columns);
    const earlier = this.nodes;
    this.nodes = new Map(wanted.map((id) => [id, earlier.get(id) ?? this.sheet.appendChild(this.make(id))]));
    for (const [id, node] of earlier) if (!this.nodes.has(id)) node.remove();
    wanted.forEach((id, offset) => {
      const [row, column] = [Math.floor((first + offset) / this.columns), (first + offset) % this.columns];
      Object.assign(this.nodes.get(id).style, { top: `${row * this.step}px`, left: `${column * this.step}px`, width: `${this.step - GAP}px` });
    });
    this.onDraw();
  }

  reveal(place) {
    const top = Math.floor(place / this.columns) * this.step, { scrollTop, clientHeight } = this.window;
    this.window.scrollTop = Math.min(top, Math.max(scrollTop, top + this.step + 2 * GAP - clientHeight));
    this.draw();
  }
}
