// An icicle of tensors, each with its `path`, `bytes` and `role`. It is drawn from the rows of their table, so the two agree.

const LABEL_PIXELS = 18;
const MEMBERS_NAMED = 40;
const COLUMN_PIXELS = 170;

// The boxes inside one that is `depth` names deep. Those too thin for a label share a box, which opens like any other.
function boxesIn(tensors, depth, leastBytes) {
  const groups = Map.groupBy(tensors.filter((tensor) => tensor.path.length > depth), (tensor) => tensor.path[depth]);
  const boxes = [...groups].map(([name, own]) => ({ name, tensors: own, bytes: sum(own, (one) => one.bytes), depth: depth + 1 }));
  boxes.sort((one, other) => other.bytes - one.bytes);
  const thin = boxes.filter((box) => box.bytes < leastBytes);
  if (thin.length < 2) return boxes;
  const shared = (own, name) => ({ name, tensors: own.flatMap((box) => box.tensors), bytes: sum(own, (box) => box.bytes), depth, members: own });
  const kept = boxes.slice(0, -thin.length);
  // Where many are alike, each shared box has a part of them, so that opening one leads further.
  const each = Math.ceil(thin.length / Math.max(Math.min(Math.floor(sum(thin, (box) => box.bytes) / leastBytes / 5), 4), kept.length ? 1 : 2));
  for (let from = 0; from < thin.length; from += each) {
    const own = thin.slice(from, from + each);
    kept.push(own.length > 1 ? shared(own, `(${own.length} smaller)`) : own[0]);
  }
  return kept;
}

// A box has the colour of its role. One with several has a strip of their shares.
function colourBox(made, box) {
  const roles = Map.groupBy(box.tensors, (tensor) => tensor.role);
  const shares = Object.entries(PALETTE.roles)
    .filter(([role]) => roles.has(role))
    .map(([role, colour]) => [themed(colour), (100 * sum(roles.get(role), (one) => one.bytes)) / box.bytes]);
  const [colour] = shares.find(([, share]) => share > 99) ?? [];
  if (colour) {
    const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
    Object.assign(made.style, { background: colour, color: 0.3 * red + 0.59 * green + 0.11 * blue > 125 ? "#111" : "#fff" });
  } else {
    let end = 0;
    const stops = shares.map(([own, share]) => `${own} 0 ${(end += share)}%`);
    made.style.background = `linear-gradient(${stops}) 0 0 / 7px 100% no-repeat, var(--mixed)`;
  }
}

// Draws `root`, a box as `boxesIn` gives them. `describe` spells a box's size, and `onOpen` takes the boxes down to a click.
function drawIcicle(area, root, describe, onOpen) {
  area.replaceChildren(element("span"));
  const levels = root.tensors.reduce((most, tensor) => Math.max(most, tensor.path.length - root.depth), 0);
  const columns = Math.max(Math.min(Math.floor(area.clientWidth / COLUMN_PIXELS), levels), 1);
  const leastBytes = (root.bytes * LABEL_PIXELS) / area.clientHeight;
  const made = [];
  const draw = (box, top, trail) => {
    const inner = box.members || trail.length === columns ? [] : boxesIn(box.tensors, box.depth, leastBytes);
    const [size, whole] = describe(box.bytes);
    const own = button("", () => onOpen(trail));
    if (box.bytes >= 0.7 * leastBytes) own.append(element("span", "", box.name), element("span", "bold", size));
    const members = box.members?.slice(0, MEMBERS_NAMED).map((member) => `${member.name} ${describe(member.bytes)[0]}`);
    // As many whole lines of them as there is room for.
    const lines = Math.floor(box.bytes / leastBytes) - 2;
    if (members && lines > 0) own.appendChild(element("small", "", members.join(" · "))).style.webkitLineClamp = lines;
    own.title = `${box.members ? box.name : box.tensors[0].path.slice(0, box.depth).join("/")}\n${whole}`;
    const left = (100 * (trail.length - 1)) / columns;
    const width = inner.length ? 100 / columns : 100 - left;
    Object.assign(own.style, { left: `${left}%`, width: `${width}%`, top: `${(100 * top) / root.bytes}%`, height: `${(100 * box.bytes) / root.bytes}%` });
    colourBox(own, box);
    made.push(own);
    stack(inner, top, trail);
  };
  const stack = (boxes, top, trail) => boxes.reduce((at, box) => (draw(box, at, [...trail, box]), at + box.bytes), top);
  const first = boxesIn(root.tensors, root.depth, leastBytes);
  if (root.bytes) stack(first.length ? first : [root], 0, []);
  area.replaceChildren(...made);
}
