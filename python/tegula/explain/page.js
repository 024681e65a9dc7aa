// Builds the page from the data. Text only ever enters as text nodes.
const kernels = JSON.parse(document.getElementById("data").textContent);

// Each pattern's groups are a comment, a keyword, a value and a number.
const TOKEN_CLASSES = ["comment", "keyword", "value", "number"];
const PYTHON = /(#.*)|\b(def|for|in|if|elif|else|while|return|and|or|not|is|None|True|False)\b|("[^"]*"|'[^']*'|\btl\.\w+)|\b(\d[\w.]*)/g;
const STAGE = /(\/\/.*| : .*)|(?<=^\s+(?:%[^=]*= |@!?%?\w+ )?)([A-Za-z][\w.:]*)|(%[\w.]+|\bU?[RP]\d+\b)|\b(\d[\w.]*)/g;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) made.append(child);
  return made;
}

function highlighted(text, pattern) {
  const pieces = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    const className = TOKEN_CLASSES[match.slice(1).findIndex(group => group !== undefined)];
    pieces.push(text.slice(end, match.index), element("span", {className}, match[0]));
    end = match.index + match[0].length;
  }
  return [...pieces, text.slice(end)];
}

function choice(isPressed, onclick, ...children) {
  const button = element("button", {onclick}, ...children);
  button.setAttribute("aria-pressed", isPressed);
  return button;
}

function reveal(node, isCentred) {
  const pane = node.closest(".scroll"), above = node.offsetTop - pane.scrollTop;
  if (isCentred || above < 0 || above + node.offsetHeight > pane.clientHeight) pane.scrollTop = node.offsetTop - pane.clientHeight / 3;
}

class View {
  constructor(number) {
    this.number = number;
    this.kernel = kernels[number];
    this.lines = this.kernel.sections.flatMap(section => section.lines);
    this.slowLines = this.lines.filter(line => line.remarks.some(([, advice]) => advice));
    this.linked = new Set(Object.values(this.kernel.stages).flatMap(rows => rows.flatMap(([, ids]) => ids)));
    this.tabs = element("div", {className: "bar"});
    this.code = element("div", {className: "scroll"});
    this.layouts = element("section", {id: "layouts"});
    const hint = element("span", {className: "faint end"}, "Click a line, or press j and k");
    const source = element("section", {id: "source"}, element("div", {className: "bar"}, element("b", {}, "Source"), hint), this.source());
    const main = element("main", {}, source, element("section", {id: "stages"}, this.tabs, this.code), this.layouts);
    document.title = `${this.kernel.name} · tegula explain`;
    document.body.replaceChildren(this.header(), this.figures(), main);
    this.line = this.slowLines[0] ?? this.lines.find(line => line.remarks.length && line.tiles.length) ?? this.lines[0];
    this.showStage("sched");
    this.choose(this.line);
  }

  header() {
    const options = kernels.map((kernel, value) =>
      element("option", {value, selected: value === this.number}, `${value + 1}. ${kernel.name} ${kernel.subtitle}`));
    const picker = element("select", {ariaLabel: "Kernel", onchange: () => { view = new View(+picker.value); }}, options);
    const verdict = this.slowLines.length
      ? element("button", {className: "verdict", onclick: () => this.step(this.slowLines, 1)}, `${plural(this.slowLines.length, "slow line")} ›`)
      : element("span", {className: "verdict"}, "Nothing looks slow");
    const subtitle = element("span", {className: "faint"}, this.kernel.subtitle);
    return element("header", {}, element("h1", {}, this.kernel.name), subtitle, kernels.length > 1 ? picker : [], verdict);
  }

  figures() {
    return element("dl", {}, this.kernel.figures.map(([label, text]) => {
      const [, lead, rest] = text.match(/([^;:]*)[;:]?(.*)/s);
      const value = element("dd", {}, element("b", {}, lead), element("p", {className: "faint"}, rest));
      return element("div", {}, element("dt", {}, label), value);
    }));
  }

  source() {
    const nodeOf = line => {
      const indent = Math.max(Math.min(line.text.search(/\S/), 16), 0);
      const remarks = line.remarks.map(([text, advice]) => {
        const remark = element("div", {className: advice ? "remark slow" : "remark"}, text, advice ? element("p", {}, `→ ${advice}`) : []);
        remark.style.marginLeft = `${7.5 * indent}px`;
        return remark;
      });
      const properties = {className: this.isLinked(line) ? "line linked" : "line", onclick: () => this.isLinked(line) && this.choose(line)};
      const code = element("div", {className: "code"}, highlighted(line.text, PYTHON));
      Object.assign(code.style, {paddingLeft: `${indent + 4}ch`, textIndent: `-${indent + 4}ch`});
      return line.node = element("div", properties, element("i", {}, line.number), code, remarks);
    };
    return element("div", {className: "scroll"}, this.kernel.sections.flatMap(section =>
      [element("div", {className: "file"}, section.file), ...section.lines.map(nodeOf)]));
  }

  isLinked(line) { return this.linked.has(line.id) || line.remarks.length > 0; }

  showStage(name) {
    this.stage = name;
    this.rows = this.kernel.stages[name].map(([text, ids]) => {
      const line = this.lines[ids[0]];
      const properties = {className: line ? "row linked" : "row", onclick: () => line && this.choose(line, true)};
      return {ids, node: element("div", properties, element("i", {}, line?.number ?? ""), highlighted(text, STAGE))};
    });
    this.code.replaceChildren(element("div", {}, this.rows.map(row => row.node)));
    this.markRows(false);
  }

  markRows(keepsPlace) {
    const isOfLine = ids => ids.includes(this.line.id), marked = this.rows.filter(row => isOfLine(row.ids));
    for (const {ids, node} of this.rows) node.classList.toggle("chosen", isOfLine(ids));
    // A line's rows may lie in several runs; its last is mostly the one that does the work.
    const runs = marked.filter(row => !row.node.previousSibling?.classList.contains("chosen"));
    let run = runs.length - 1;
    if (runs.length && !keepsPlace) reveal(runs[run].node, true);
    const tabs = Object.entries(this.kernel.stages).map(([name, rows]) => choice(name === this.stage, () => this.showStage(name),
      `.${name}`, element("small", {title: "rows that come from this line"}, rows.filter(([, ids]) => isOfLine(ids)).length)));
    const next = element("button", {className: "end", onclick: () => reveal(runs[++run % runs.length].node, true)}, `Next of ${runs.length} places ›`);
    this.tabs.replaceChildren(...tabs, ...(runs.length > 1 ? [next] : []));
  }

  showTile(number) {
    const tiles = this.line.tiles, pointed = element("div", {className: "faint"});
    const {canvases, summary} = tiles.length ? drawLayout(tiles[number], text => { pointed.textContent = text; })
      : {canvases: [], summary: `Line ${this.line.number} has no tile of its own.`};
    const buttons = tiles.map((tile, i) =>
      choice(i === number, () => this.showTile(i), tile.type, element("small", {}, tile.lanes.length ? "registers" : "shared")));
    this.layouts.replaceChildren(element("div", {className: "bar"}, element("b", {}, "Layout\u2002"), buttons),
      element("div", {className: "pictures"}, canvases), element("div", {className: "caption"}, summary, pointed));
  }

  choose(line, keepsPlace = false) {
    this.line = line;
    for (const each of this.lines) each.node.classList.toggle("chosen", each === line);
    this.showTile(0);
    reveal(line.node, false);
    this.markRows(keepsPlace);
  }

  step(lines, direction) {
    const ordered = direction > 0 ? lines : [...lines].reverse();
    if (lines.length) this.choose(ordered.find(line => direction * (line.id - this.line.id) > 0) ?? ordered[0]);
  }
}

let view = new View(0);

document.onkeydown = event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.tagName === "SELECT") return;
  const direction = {j: 1, k: -1}[event.key], stage = Object.keys(view.kernel.stages)[event.key - 1];
  if (direction) view.step(view.lines.filter(line => view.isLinked(line)), direction);
  if (stage) view.showStage(stage);
};
