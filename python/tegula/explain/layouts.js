// Draws which thread, or which bank of shared memory, holds each element of a tile. src/layout/layout.h has the algebra.
"use strict";

const OVERVIEW = 176, CELL = 22, LENS_ROWS = 8, LENS_COLUMNS = 16, LONGEST_ROW = 64;

const gather = (bases, index) => bases.reduce((place, basis, bit) => place | (basis & index ? 1 << bit : 0), 0);
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function inRegisters(tile) {
  const copies = 2 ** [...tile.lanes, ...tile.warps].filter(basis => basis === 0).length;
  const warp = index => gather(tile.warps, index), lane = index => gather(tile.lanes, index);
  return {
    group: index => 32 * warp(index) + lane(index),
    label: lane,
    colour: index => `hsl(${(205 + 137.5 * warp(index)) % 360} 58% ${86 - 7 * (lane(index) % 4) - 5 * (lane(index) >> 2 & 1)}%)`,
    place: index => `warp ${warp(index)}, lane ${lane(index)}, register ${gather(tile.regs, index)}`,
    summary: `Each thread holds ${plural(2 ** tile.regs.length, "element")}` +
      `${copies > 1 ? `, and ${copies} threads hold each` : ""}. A hue is a warp, and a number a lane.`,
  };
}

function inSharedMemory(tile) {
  const indices = [0], offsets = [];
  for (const basis of tile.offsets) for (const index of indices.slice()) indices.push(index ^ basis);
  indices.forEach((index, offset) => { offsets[index] = offset * tile.bytes; });
  const bank = index => offsets[index] >> 2 & 31;
  const isSwizzled = tile.offsets.some(basis => basis & basis - 1);
  return {
    group: bank,
    label: bank,
    colour: index => `hsl(${15 + 45 * (bank(index) >> 2)} 55% ${80 - 5 * (bank(index) & 1)}%)`,
    place: index => `byte ${offsets[index]}, bank ${bank(index)}`,
    summary: `In shared memory${isSwizzled ? ", swizzled" : ""}. A hue is 16 bytes of the banks, and a number a bank.`,
  };
}

// Calls `describe` with a sentence on the element under the pointer. Gives the two canvases and a summary.
function drawLayout(tile, describe) {
  const holder = tile.lanes.length ? inRegisters(tile) : inSharedMemory(tile), extents = tile.shape;
  const count = extents.reduce((a, b) => a * b), isVector = extents.includes(count);
  const columns = isVector ? Math.min(count, LONGEST_ROW) : extents.at(-1), rows = count / columns;
  const coordinates = index => extents.map((extent, axis) =>
    Math.floor(index / extents.slice(axis + 1).reduce((a, b) => a * b, 1)) % extent);
  const lensRows = Math.min(rows, LENS_ROWS), lensColumns = Math.min(columns, LENS_COLUMNS);
  const scale = Math.min(OVERVIEW / Math.max(rows, columns), CELL);

  const whole = document.createElement("canvas");
  Object.assign(whole, {width: columns, height: rows});
  for (let index = 0, pen = whole.getContext("2d"); index < count; ++index) {
    pen.fillStyle = holder.colour(index);
    pen.fillRect(index % columns, Math.floor(index / columns), 1, 1);
  }

  function canvasOf(width, height) {
    const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
    Object.assign(canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
    Object.assign(canvas.style, {width: `${width}px`, height: `${height}px`});
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, {imageSmoothingEnabled: false, font: "10px sans-serif", textAlign: "center", textBaseline: "middle"});
    return [canvas, pen];
  }
  const [overview, far] = canvasOf(Math.max(columns * scale, 1), Math.max(rows * scale, 1));
  const [lens, near] = canvasOf(lensColumns * CELL, lensRows * CELL);
  let top = 0, left = 0;

  function paint(chosen) {
    const isKin = index => chosen !== undefined && holder.group(index) === holder.group(chosen);
    far.clearRect(0, 0, OVERVIEW, OVERVIEW);
    far.drawImage(whole, 0, 0, columns * scale, rows * scale);
    far.fillStyle = far.strokeStyle = "#22252b";
    for (let index = 0; chosen !== undefined && index < count; ++index) {
      if (isKin(index)) far.fillRect(index % columns * scale, Math.floor(index / columns) * scale, scale, scale);
    }
    far.strokeRect(left * scale + .5, top * scale + .5, lensColumns * scale - 1, lensRows * scale - 1);
    near.clearRect(0, 0, lensColumns * CELL, lensRows * CELL);
    for (let row = 0; row < lensRows; ++row) {
      for (let column = 0; column < lensColumns; ++column) {
        const index = (top + row) * columns + left + column;
        near.fillStyle = isKin(index) ? "#22252b" : holder.colour(index);
        near.fillRect(column * CELL, row * CELL, CELL - 1, CELL - 1);
        near.fillStyle = isKin(index) ? "#fff" : "#22252b";
        near.fillText(holder.label(index), (column + .5) * CELL - .5, (row + .5) * CELL);
      }
    }
    describe(chosen === undefined ? "Point at an element." : `[${coordinates(chosen).join(", ")}] is in ${holder.place(chosen)}.`);
  }

  const cellAt = (offset, size, limit) => Math.max(0, Math.min(Math.floor(offset / size), limit - 1));
  overview.onpointermove = event => {
    const row = cellAt(event.offsetY, scale, rows), column = cellAt(event.offsetX, scale, columns);
    [top, left] = [row - row % lensRows, column - column % lensColumns];
    paint(row * columns + column);
  };
  lens.onpointermove = event =>
    paint((top + cellAt(event.offsetY, CELL, lensRows)) * columns + left + cellAt(event.offsetX, CELL, lensColumns));
  paint();
  return {canvases: rows > lensRows || columns > lensColumns ? [overview, lens] : [lens], summary: holder.summary};
}

